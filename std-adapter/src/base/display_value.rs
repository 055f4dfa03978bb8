//! Values with a unit, for tables and sentences.

use std::fmt;

use serde::Serialize;

use super::strings::ABSENT;

const BYTES_PER_MIB: f64 = (1 << 20) as f64;

/// A typed value. Its `Display` form chooses a unit, and it is serialized without one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum DisplayValue {
    /// An unknown value.
    #[default]
    Absent,
    /// Text, which may come from a dump and contain any character.
    Text(String),
    /// An integer.
    Count(u64),
    /// A duration in nanoseconds.
    Duration(i64),
    /// A fraction, displayed as a percentage.
    Share(f64),
    /// A relative change, displayed as a signed percentage.
    Growth(f64),
    /// A size in bytes, displayed in MiB.
    Bytes(i64),
    /// A rate or another real number.
    Real(f64),
}

impl DisplayValue {
    /// Converts `N/A` to [`Self::Absent`], and other text to [`Self::Text`].
    pub(crate) fn from_text(text: impl ToString) -> Self {
        let text = text.to_string();
        if text == ABSENT { Self::Absent } else { Self::Text(text) }
    }

    /// The sort key of a numeric value.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Absent | Self::Text(_) => None,
            Self::Count(count) => Some(count as f64),
            Self::Duration(duration_ns) => Some(duration_ns as f64),
            Self::Bytes(byte_count) => Some(byte_count as f64),
            Self::Share(number) | Self::Growth(number) | Self::Real(number) => Some(number),
        }
    }

    /// Formats the value in at most `max_width` characters. `…` replaces the middle of a longer
    /// text, since names and shapes often differ only at their ends.
    pub fn format_truncated(&self, max_width: usize) -> String {
        let text = self.to_string();
        let characters: Vec<char> = text.chars().collect();
        if characters.len() <= max_width {
            return text;
        }
        let prefix = &characters[..max_width / 2];
        let suffix = &characters[characters.len() - max_width.saturating_sub(1) / 2..];
        prefix.iter().chain(&['…']).chain(suffix).collect()
    }
}

impl fmt::Display for DisplayValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Absent => f.write_str("-"),
            Self::Text(ref text) => f.write_str(text),
            Self::Count(count) => write!(f, "{count}"),
            Self::Duration(duration_ns) => {
                let (unit_ns, unit_name) = select_time_unit(duration_ns);
                write!(f, "{:.2} {unit_name}", duration_ns as f64 / unit_ns)
            }
            Self::Share(fraction) => write!(f, "{:.1}%", 100.0 * fraction),
            Self::Growth(fraction) => write!(f, "{:+.1}%", 100.0 * fraction),
            Self::Bytes(byte_count) => write!(f, "{:.1} MiB", byte_count as f64 / BYTES_PER_MIB),
            Self::Real(number) => write!(f, "{number:.1}"),
        }
    }
}

/// Returns the length in nanoseconds and the name of the display unit for `duration_ns`.
pub(crate) fn select_time_unit(duration_ns: i64) -> (f64, &'static str) {
    match duration_ns.unsigned_abs() {
        0..1_000_000 => (1e3, "µs"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    }
}
