//! Parses decimal numbers as exporters and spreadsheets write them. Times never pass through `f64`.

/// The number of decimal places of a time in microseconds that are whole nanoseconds.
pub(in crate::import) const MICROSECOND_PLACES: i32 = 3;

/// The value `mantissa * 10^exponent`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::import) struct Decimal {
    mantissa: i64,
    exponent: i32,
}

impl Decimal {
    /// Parses `text`, which has no surrounding space. It may have an exponent, and separators
    /// between groups of three digits. Digits that do not fit the mantissa are dropped.
    #[inline]
    pub fn parse(text: &[u8], decimal_mark: u8) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let mut mantissa = 0i64;
        let mut exponent = 0i32;
        let mut is_fraction = false;
        let mut has_digit = false;
        for (index, &byte) in digits.iter().enumerate() {
            if byte.is_ascii_digit() {
                has_digit = true;
                if mantissa < i64::MAX / 10 {
                    mantissa = mantissa * 10 + i64::from(byte - b'0');
                    exponent = exponent.saturating_sub(is_fraction.into());
                } else {
                    exponent = exponent.saturating_add((!is_fraction).into());
                }
            } else if byte == decimal_mark && !is_fraction {
                is_fraction = true;
            } else if byte.eq_ignore_ascii_case(&b'e') {
                exponent = exponent.checked_add(lexical_core::parse(&digits[index + 1..]).ok()?)?;
                break;
            } else if is_fraction || !has_digit || !starts_digit_group(&digits[index..]) {
                return None;
            }
        }
        let sign = if digits.len() < text.len() { -1 } else { 1 };
        has_digit.then_some(Self { mantissa: sign * mantissa, exponent })
    }

    /// Returns the value times `10^places`, rounded to the nearest integer, unless it overflows.
    #[inline]
    pub fn to_scaled_integer(self, places: i32) -> Option<i64> {
        let exponent = self.exponent.checked_add(places)?;
        let power = 10i64.checked_pow(exponent.unsigned_abs());
        if exponent >= 0 {
            return self.mantissa.checked_mul(power?);
        }
        Some(power.map_or(0, |power| self.mantissa / power + self.mantissa % power / (power / 2)))
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        const DIVISORS: [f64; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];
        match DIVISORS.get(self.exponent.wrapping_neg() as usize) {
            Some(divisor) => self.mantissa as f64 / divisor,
            None => self.mantissa as f64 * 10f64.powi(self.exponent),
        }
    }
}

/// Whether `text` starts with a thousands separator and exactly three digits. A non-ASCII separator
/// is a space or an apostrophe of up to three bytes.
#[cold]
fn starts_digit_group(text: &[u8]) -> bool {
    let separator_length = match text[0] {
        b',' | b'.' | b' ' | b'\'' => 1,
        _ => text.iter().take(3).take_while(|byte| !byte.is_ascii()).count(),
    };
    let digit_count = text[separator_length..].iter().take_while(|b| b.is_ascii_digit()).count();
    separator_length > 0 && digit_count == 3
}

/// Returns the decimal mark of the number `text`, or `None` if either is possible, as in `1,234`.
pub(super) fn detect_decimal_mark(text: &[u8]) -> Option<u8> {
    match [b'.', b','].map(|mark| Decimal::parse(text, mark).is_some()) {
        [true, false] => Some(b'.'),
        [false, true] => Some(b','),
        [true, true] => {
            // Only a decimal mark can follow a leading zero, or more than three digits.
            let digit_count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let mark = *text.get(digit_count).filter(|mark| b".,".contains(mark))?;
            (digit_count > 3 || text[0] == b'0').then_some(mark)
        }
        [false, false] => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_microseconds_exactly() {
        for (text, decimal_mark, expected) in [
            ("1764246877073569.641", b'.', Some(1_764_246_877_073_569_641)),
            ("1764246877073569,641000", b',', Some(1_764_246_877_073_569_641)),
            ("139623.12967013082", b'.', Some(139_623_130)),
            ("1.76425E+15", b'.', Some(1_764_250_000_000_000_000)),
            ("1,892.92", b'.', Some(1_892_920)),
            ("1\u{202f}892,92", b',', Some(1_892_920)),
            ("-0.0015", b'.', Some(-2)),
            ("1e-30", b'.', Some(0)),
            ("1,5", b'.', None),
            ("1e30", b'.', None),
            ("N/A", b'.', None),
            ("", b'.', None),
        ] {
            let number = Decimal::parse(text.as_bytes(), decimal_mark);
            assert_eq!(number.and_then(|number| number.to_scaled_integer(3)), expected, "{text}");
        }
    }

    #[test]
    fn detects_decimal_mark_only_if_unambiguous() {
        let texts = ["1,234", "12", "1,5", "0,125", "1234.567", "1.234,5"];
        let marks = texts.map(|text| detect_decimal_mark(text.as_bytes()).map(char::from));
        assert_eq!(marks, [None, None, Some(','), Some(','), Some('.'), Some(',')]);
    }
}
