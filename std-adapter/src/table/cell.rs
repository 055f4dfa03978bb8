//! One value of a table or of an event's arguments.

use ascprof_core::time::Nanos;

use crate::base::Sym;

/// A value, and its representation in text formats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// An absent value, printed as `N/A`.
    Null,
    /// A cell that does not apply to its row, printed as an empty field.
    Blank,
    /// An integer.
    Integer(i64),
    /// A number, printed with all its digits.
    Real(f64),
    /// A number, printed with three decimals.
    Rounded(f64),
    /// A wall-clock time, printed in microseconds.
    Time(Nanos),
    /// Nanoseconds, printed as microseconds.
    Duration(i64),
    /// 64 bits that text formats print as an unsigned number, and the database stores as signed.
    Bits(u64),
    /// A string constant of this crate, which no format needs to escape.
    Word(&'static str),
    /// Arbitrary text.
    Text(&'a str),
    /// An interned string of the profile.
    Sym(Sym),
}

impl Cell<'_> {
    /// Creates a cell with the index of `id` in the database's `STRING_IDS`. `None` maps to `N/A`.
    #[inline]
    pub(crate) fn id(id: impl Into<Option<Sym>>) -> Self {
        Self::Integer(id.into().map_or(0, Sym::index) as i64)
    }

    /// Creates a cell with the `name` of a code, or with its `value` if it has no name.
    #[inline]
    pub(crate) fn code(name: Option<&'static str>, value: impl Into<i64>) -> Self {
        name.map_or(Self::Integer(value.into()), Self::Word)
    }
}

/// Rounds `value` to three decimals, as [`Cell::Rounded`] is printed.
pub(crate) fn round_3(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

macro_rules! impl_cell_conversions {
    ($($type:ty => |$value:ident| $cell:expr,)*) => {$(
        impl From<$type> for Cell<'_> {
            #[inline]
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )*};
}

impl_cell_conversions! {
    bool => |value| Self::Integer(value.into()),
    u8 => |value| Self::Integer(value.into()),
    u16 => |value| Self::Integer(value.into()),
    u32 => |value| Self::Integer(value.into()),
    i32 => |value| Self::Integer(value.into()),
    i64 => |value| Self::Integer(value),
    u64 => |value| i64::try_from(value).map_or(Self::Bits(value), Self::Integer),
    f64 => |value| if value.is_finite() { Self::Real(value) } else { Self::Null },
    Nanos => |value| Self::Time(value),
    Sym => |value| Self::Sym(value),
    &'static str => |value| Self::Word(value),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
