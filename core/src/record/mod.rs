//! The record layouts. Each is little-endian and packed, and is read in place.
//!
//! Fields are public and contain raw values, so a writer can use the same structs. Fields named
//! `reserved` are padding or values that this crate does not interpret.

/// Declares a record struct as `Name[size] { fields }`, and asserts its size at compile time.
macro_rules! layout {
    ($(#[$doc:meta])* $name:ident[$size:literal] { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[derive(zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(C)]
        #[allow(missing_docs, reason = "a field is documented where its name is not enough")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        const _: () = assert!(size_of::<$name>() == $size);

        impl Default for $name {
            fn default() -> Self {
                zerocopy::FromZeros::new_zeroed()
            }
        }
    };
}

/// Defines the timestamps of a [`Record`](crate::frame::Record) that occurs during the collection,
/// from an expression of the type `Option<[u64; 2]>`.
macro_rules! timestamps {
    (|$record:ident| $times:expr) => {
        const TIME_SCOPE: $crate::frame::TimeScope = $crate::frame::TimeScope::Collection;

        #[inline]
        fn timestamps(&self) -> Option<[$crate::time::Ticks; 2]> {
            let $record = self;
            let [first, last] = $times?;
            Some([$crate::time::Ticks(first), $crate::time::Ticks(last)])
        }
    };
}

pub mod aicpu;
pub mod capture;
pub mod graph;
pub mod hccl;
pub mod host;
pub mod hwts;
pub mod kfc;
pub mod l2;
pub mod nano;
pub mod power;
pub mod runtime;
pub mod sample;
pub mod stars;
pub mod system;
pub mod torch;
pub mod track;
pub mod units;

/// The sentinel value of a 32-bit id field that has no id.
pub const NO_ID: u32 = u32::MAX;

/// Returns the least and the greatest of `times`, apart from those that are 0, which are not set.
fn find_extremes(times: &[zerocopy::little_endian::U64]) -> Option<[u64; 2]> {
    let set_times = times.iter().map(|time| time.get()).filter(|&time| time != 0);
    Some([set_times.clone().min()?, set_times.max()?])
}
