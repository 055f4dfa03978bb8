//! Undecoded JSON values, and their conversion to text, integers and times.

use std::borrow::Cow;

use crate::base::IndexSet;
use crate::import::csv::number::{Decimal, MICROSECOND_PLACES};

/// 2^64 divided by the golden ratio.
const HASH_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// The text of one valid JSON value, with the quotes of a string. It is empty if the value is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct JsonToken<'a>(pub &'a [u8]);

impl<'a> JsonToken<'a> {
    #[inline]
    pub fn is_present(self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub fn is_string(self) -> bool {
        self.0.starts_with(b"\"")
    }

    /// Returns the bytes without the quotes of a string. Escapes are not decoded.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self.0 {
            [b'"', contents @ .., b'"'] => contents,
            bytes => bytes,
        }
    }

    /// Decodes a string, or returns the JSON text of another value. Replaces invalid UTF-8.
    pub fn to_text(self) -> Cow<'a, str> {
        if self.is_string()
            && self.0.contains(&b'\\')
            && let Ok(text) = serde_json::from_slice(self.0)
        {
            return Cow::Owned(text);
        }
        String::from_utf8_lossy(self.as_bytes())
    }

    /// Parses a number, or a string that contains one.
    #[inline]
    pub fn parse_number<T: lexical_core::FromLexical>(self) -> Option<T> {
        lexical_core::parse(self.as_bytes()).ok()
    }

    /// Returns a process, thread or flow id. An id that is no 64-bit integer is hashed.
    #[inline]
    pub fn to_id(self) -> u64 {
        let integer = self.parse_number().or_else(|| self.parse_number().map(i64::cast_unsigned));
        integer.unwrap_or_else(|| {
            // msprof's flow ids are wider than 64 bits, and too many for a 32-bit hash.
            if let Some(wide_id) = self.parse_number::<u128>() {
                return wide_id as u64
                    ^ ((wide_id >> u64::BITS) as u64).wrapping_mul(HASH_MULTIPLIER);
            }
            let mut crc = flate2::Crc::new();
            crc.update(self.as_bytes());
            crc.sum().into()
        })
    }

    /// Converts decimal microseconds, in a number or a string, to the nearest nanosecond.
    #[inline]
    pub fn parse_microseconds(self) -> Option<i64> {
        Decimal::parse(self.as_bytes().trim_ascii(), b'.')?.to_scaled_integer(MICROSECOND_PLACES)
    }
}

/// The distinct tokens of one block, so that each is decoded once.
#[derive(Default)]
pub(crate) struct TokenTable(IndexSet<Box<[u8]>>);

impl TokenTable {
    /// Returns the index of `token`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, token: JsonToken<'_>) -> u32 {
        let index = self.0.get_index_of(token.0);
        index.unwrap_or_else(|| self.0.insert_full(token.0.into()).0) as u32
    }

    /// Decodes the tokens, in index order.
    pub fn iter_texts(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        self.0.iter().map(|bytes| JsonToken(bytes).to_text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_microseconds_exactly() {
        for (text, expected) in [
            ("\"1736408883688177.931\"", Some(1_736_408_883_688_177_931)),
            ("1736408883688177.931", Some(1_736_408_883_688_177_931)),
            ("1.736408883688177931e+15", Some(1_736_408_883_688_177_931)),
            ("\"12.5 \"", Some(12_500)),
            ("0.6005", Some(601)),
            ("0.60049", Some(600)),
            ("-2", Some(-2000)),
            ("2e-02", Some(20)),
            ("15e-4", Some(2)),
            ("1e-99", Some(0)),
            ("1e99", None),
            ("9223372036854776", None),
            ("\"N/A\"", None),
            ("NaN", None),
            ("", None),
        ] {
            assert_eq!(JsonToken(text.as_bytes()).parse_microseconds(), expected, "{text}");
        }
    }

    #[test]
    fn decodes_escapes_and_replaces_invalid_utf8() {
        assert_eq!(JsonToken(br#""a\r\n\u4e2d""#).to_text(), "a\r\n中");
        assert_eq!(JsonToken(b"\"a\xff\"").to_text(), "a\u{fffd}");
        assert_eq!(JsonToken(b"[1, 2]").to_text(), "[1, 2]");
    }
}
