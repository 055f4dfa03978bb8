//! Parses the whitespace-separated fields of a line in a single pass.

use lexical_core::FromLexical;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A cursor in a line. As an iterator, it yields the remaining fields.
#[derive(Clone)]
pub(crate) struct FieldParser<'a> {
    remaining: &'a [u8],
}

impl<'a> FieldParser<'a> {
    #[inline]
    pub fn new(line: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { remaining: line.as_ref() }
    }

    /// The remainder of the line.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.remaining
    }

    /// Parses the next `N` fields as integers.
    #[inline]
    pub fn parse_integers<T: FromLexical + Default, const N: usize>(&mut self) -> Option<[T; N]> {
        let mut integers = [T::default(); N];
        for integer in &mut integers {
            *integer = self.parse_field(Self::parse_number)?;
        }
        Some(integers)
    }

    /// Parses a time in nanoseconds, written as `seconds:nanoseconds` or as one integer.
    #[inline]
    pub fn parse_nanos(&mut self) -> Option<u64> {
        self.parse_field(|field| {
            let first: u64 = field.parse_number()?;
            let second = if field.skip_byte(b':') { field.parse_number() } else { None };
            while field.skip_byte(b':') {}
            match second {
                Some(nanos) => first.checked_mul(NANOS_PER_SECOND)?.checked_add(nanos),
                None => Some(first),
            }
        })
    }

    /// Parses a number that may have decimals and a percent sign.
    #[inline]
    pub fn parse_float(&mut self) -> Option<f64> {
        self.parse_field(|field| {
            // Most values are integers, which parse several times faster.
            let mut lookahead = field.clone();
            let number = match lookahead.parse_number::<u64>() {
                Some(integer) if matches!(lookahead.remaining, [] | [b' ' | b'%', ..]) => {
                    *field = lookahead;
                    integer as f64
                }
                _ => field.parse_number()?,
            };
            while field.skip_byte(b'%') {}
            Some(number)
        })
    }

    /// Applies `parse` to the next field. Returns `None` unless it consumes the whole field.
    #[inline(always)]
    fn parse_field<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.remaining = self.remaining.trim_ascii_start();
        parse(self).filter(|_| self.remaining.first().is_none_or(u8::is_ascii_whitespace))
    }

    // Without `always`, the compiler emits a call and keeps the cursor in memory.
    #[inline(always)]
    fn parse_number<T: FromLexical>(&mut self) -> Option<T> {
        let (number, length) = lexical_core::parse_partial(self.remaining).ok()?;
        let (digits, remaining) = self.remaining.split_at(length);
        self.remaining = remaining;
        (!matches!(digits, [] | [b'+' | b'-'])).then_some(number)
    }

    /// Consumes the next byte if it is `byte`, and returns whether it was.
    #[inline]
    fn skip_byte(&mut self, byte: u8) -> bool {
        let Some(remaining) = self.remaining.strip_prefix(&[byte]) else { return false };
        self.remaining = remaining;
        true
    }
}

impl<'a> Iterator for FieldParser<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.remaining.trim_ascii_start();
        let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
        let (field, remaining) = text.split_at(length);
        self.remaining = remaining;
        (!field.is_empty()).then_some(field)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::FieldParser;

    proptest! {
        #[test]
        fn parses_numbers_like_the_standard_library(
            field in "[+-]?0{0,24}[0-9]{0,21}[.ex]?[0-9]{0,2}",
            suffix in "( 12345678 9)?",
        ) {
            let line = format!(" \t{field}{suffix}");
            let field = line.split_ascii_whitespace().next().unwrap_or_default();
            let parser = FieldParser::new(&line);
            prop_assert_eq!(parser.clone().parse_integers(), field.parse::<u64>().ok().map(|n| [n]));
            prop_assert_eq!(parser.clone().parse_integers(), field.parse::<i64>().ok().map(|n| [n]));
            prop_assert_eq!(parser.clone().parse_float(), field.parse().ok());
        }
    }

    #[test]
    fn parses_time_with_one_or_two_components() {
        let cases = [("7:05 1", 7_000_000_005), ("7:05:", 7_000_000_005), ("7: 1", 7), ("7", 7)];
        for (text, expected) in cases {
            assert_eq!(FieldParser::new(text).parse_nanos(), Some(expected), "{text}");
        }
    }

    #[test]
    fn rejects_malformed_or_overflowing_time() {
        for text in ["7::5", "7:x", ":5", "18446744074:0"] {
            assert_eq!(FieldParser::new(text).parse_nanos(), None, "{text}");
        }
    }
}
