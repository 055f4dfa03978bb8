//! Formats numbers for all text formats.

use crate::table::Cell;

/// The fractions `.000` to `.999`.
static FRACTIONS: [[u8; 4]; 1000] = {
    let mut table = [[0; 4]; 1000];
    let mut index = 0;
    while index < 1000 {
        table[index] = [
            b'.',
            b'0' + (index / 100) as u8,
            b'0' + (index / 10 % 10) as u8,
            b'0' + (index % 10) as u8,
        ];
        index += 1;
    }
    table
};

/// The smallest number with more than eight digits.
const EIGHT_DIGIT_LIMIT: u64 = 100_000_000;

/// Below this magnitude, a value in thousandths fits an `i64`.
const FIXED_POINT_LIMIT: f64 = 1e15;

/// Returns the eight decimal digits of `value`, one per byte, most significant in the lowest byte.
///
/// `itoa` formats into a buffer, and copying from it took a fifth of all formatting time. This
/// splits the digits within one register: into halves, then quarters, then eighths.
#[inline(always)]
fn split_digits(value: u64) -> u64 {
    let halves = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let quarters = hundreds | (halves - 100 * hundreds) << 16;
    let tens = ((quarters * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (quarters - 10 * tens) << 8
}

#[inline(always)]
fn to_ascii(digits: u64) -> [u8; 8] {
    (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

#[inline(always)]
pub fn append_unsigned(buffer: &mut Vec<u8>, value: u64) {
    match value {
        0..10 => buffer.push(b'0' + value as u8),
        10..EIGHT_DIGIT_LIMIT => append_short_integer(buffer, value),
        _ => append_long_integer(buffer, value),
    }
}

/// Appends a nonzero `value` of at most eight digits.
#[inline(always)]
fn append_short_integer(buffer: &mut Vec<u8>, value: u64) {
    let digits = split_digits(value);
    let leading_zero_count = digits.trailing_zeros() / 8;
    let text = to_ascii(digits >> (8 * leading_zero_count));
    append_prefix(buffer, &text, 8 - leading_zero_count as usize);
}

/// Appends a `value` of more than eight digits.
fn append_long_integer(buffer: &mut Vec<u8>, value: u64) {
    match value / EIGHT_DIGIT_LIMIT {
        high @ ..EIGHT_DIGIT_LIMIT => append_short_integer(buffer, high),
        high => append_long_integer(buffer, high),
    }
    buffer.extend_from_slice(&to_ascii(split_digits(value % EIGHT_DIGIT_LIMIT)));
}

/// Appends `-` if `value` is negative, and returns the magnitude.
#[inline(always)]
fn append_sign(buffer: &mut Vec<u8>, value: i64) -> u64 {
    if value < 0 {
        buffer.push(b'-');
    }
    value.unsigned_abs()
}

/// Appends `value / 1000` with three decimals.
#[inline]
pub fn append_thousandths(buffer: &mut Vec<u8>, value: i64) {
    let magnitude = append_sign(buffer, value);
    append_unsigned(buffer, magnitude / 1000);
    buffer.extend_from_slice(&FRACTIONS[(magnitude % 1000) as usize]);
}

/// Appends `cell` and returns `true` if it is a finite number.
#[inline(always)]
pub fn try_append_number(buffer: &mut Vec<u8>, cell: Cell<'_>) -> bool {
    match cell {
        Cell::Integer(value) => {
            let magnitude = append_sign(buffer, value);
            append_unsigned(buffer, magnitude);
        }
        Cell::Bits(value) => append_unsigned(buffer, value),
        Cell::Time(time) => append_thousandths(buffer, time.0),
        Cell::Duration(duration_ns) => append_thousandths(buffer, duration_ns),
        Cell::Rounded(value) if value.abs() < FIXED_POINT_LIMIT => {
            append_thousandths(buffer, (value * 1e3 + 0.5f64.copysign(value)) as i64)
        }
        Cell::Real(value) | Cell::Rounded(value) if value.is_finite() => {
            buffer.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
        }
        _ => return false,
    }
    true
}

/// Appends the first `length` bytes of `block`. A fixed-size copy and a truncation need no call to
/// `memcpy` and no branch.
#[inline(always)]
pub fn append_prefix<const N: usize>(buffer: &mut Vec<u8>, block: &[u8; N], length: usize) {
    let end_offset = buffer.len() + length;
    buffer.extend_from_slice(block);
    buffer.truncate(end_offset);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_integers_like_standard_library() {
        let mut values = vec![i64::MAX as u64, 1 << 63, u64::MAX];
        for exponent in 0..20 {
            let power = 10u64.pow(exponent);
            values.extend([power - 1, power, power + 1]);
        }
        for half in 0..10_000 {
            values.extend([half, half * 10_001]);
        }
        for value in values {
            let mut buffer = Vec::new();
            assert!(try_append_number(&mut buffer, Cell::Bits(value)));
            assert!(try_append_number(&mut buffer, Cell::Integer(value as i64)));
            assert_eq!(buffer, format!("{value}{}", value as i64).as_bytes());
        }
    }
}
