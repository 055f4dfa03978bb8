//! Unit conversions, division and rounding that several readers share.

use ascprof_core::time::Nanos;

use crate::table::Cell;

/// The size of msprof's megabyte.
pub(super) const BYTES_PER_MB: f64 = 1_048_576.0;

/// Creates a cell for a numeric column, where [`Cell::from`] would make a `value` above
/// `i64::MAX` negative.
#[inline]
pub(super) fn create_unsigned_cell(value: u64) -> Cell<'static> {
    i64::try_from(value).map_or(Cell::Real(value as f64), Cell::Integer)
}

#[inline]
pub(super) fn convert_to_kilobytes(bytes: impl Into<i128>) -> f64 {
    bytes.into() as f64 / 1024.0
}

#[inline]
pub(super) fn get_elapsed_seconds(start: Nanos, end: Nanos) -> f64 {
    end.duration_since(start) as f64 / 1e9
}

/// Converts `micros` to nanoseconds, saturating at `i64::MAX`.
#[inline]
pub(super) fn convert_to_nanos(micros: u64) -> i64 {
    micros.saturating_mul(1000).try_into().unwrap_or(i64::MAX)
}

#[inline]
pub(super) fn add_nanos(origin: Nanos, nanos: u64) -> Nanos {
    origin.saturating_add(nanos.try_into().unwrap_or(i64::MAX))
}

#[inline]
pub(super) fn add_micros(origin: Nanos, micros: u64) -> Nanos {
    origin.saturating_add(convert_to_nanos(micros))
}

/// Returns the quotient, or 0 if `divisor` is not positive, as msprof does.
#[inline]
pub(super) fn divide_or_zero(dividend: f64, divisor: f64) -> f64 {
    if divisor > 0.0 { dividend / divisor } else { 0.0 }
}

#[inline]
pub(super) fn round_to_6_decimals(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

/// Adds each element of `values` to the element of `sums` with the same index.
#[inline]
pub(super) fn add_elementwise<const N: usize>(sums: &mut [f64; N], values: [f64; N]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
