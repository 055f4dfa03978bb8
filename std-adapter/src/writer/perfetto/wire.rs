//! Appends protobuf fields to a buffer.
//!
//! `prost` appends one byte at a time, and computes the length of a nested message in a separate
//! pass. These functions assemble a field in a register and append it with one store.

use prost::encoding::WireType;

use crate::writer::text::append_prefix;

/// The number of value bits in a varint of eight bytes.
const WORD_VALUE_BITS: u32 = 56;
/// Below this value, a varint and a key of two bytes fit in eight bytes.
const SHORT_FIELD_LIMIT: u64 = 1 << 42;
const CONTINUATION_BITS: u64 = u64::from_le_bytes([0x80; 8]);

/// Moves each group of seven of the low [`WORD_VALUE_BITS`] bits of `value` to a separate byte.
#[inline(always)]
fn spread_bits(value: u64) -> u64 {
    let halves = value & 0x0fff_ffff | (value << 4) & 0x0fff_ffff_0000_0000;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves << 2) & 0x3fff_0000_3fff_0000;
    quarters & 0x007f_007f_007f_007f | (quarters << 1) & 0x7f00_7f00_7f00_7f00
}

/// Returns the little-endian bytes and the length of the varint of `value`, which must fit in
/// [`WORD_VALUE_BITS`] bits.
#[inline(always)]
fn encode_short_varint(value: u64) -> (u64, usize) {
    if value < 0x80 {
        return (value, 1);
    }
    let groups = spread_bits(value);
    let last_index = groups.ilog2() / 8;
    let continuation_bits = CONTINUATION_BITS & ((1 << (8 * last_index)) - 1);
    (groups | continuation_bits, last_index as usize + 1)
}

#[inline(always)]
pub fn append_varint(buffer: &mut Vec<u8>, mut value: u64) {
    if value >> WORD_VALUE_BITS != 0 {
        buffer.extend_from_slice(&(spread_bits(value) | CONTINUATION_BITS).to_le_bytes());
        value >>= WORD_VALUE_BITS;
    }
    let (word, length) = encode_short_varint(value);
    append_prefix(buffer, &word.to_le_bytes(), length);
}

#[inline(always)]
fn encode_key(tag: u8, wire_type: WireType) -> u64 {
    u64::from(tag) << 3 | wire_type as u64
}

#[inline(always)]
fn append_key_and_varint(buffer: &mut Vec<u8>, key: u64, value: u64) {
    if value < SHORT_FIELD_LIMIT {
        let (key_word, key_length) = encode_short_varint(key);
        let (value_word, value_length) = encode_short_varint(value);
        let word = key_word | value_word << (8 * key_length);
        append_prefix(buffer, &word.to_le_bytes(), key_length + value_length);
    } else {
        append_varint(buffer, key);
        append_varint(buffer, value);
    }
}

#[inline(always)]
pub fn append_varint_field(buffer: &mut Vec<u8>, tag: u8, value: u64) {
    append_key_and_varint(buffer, encode_key(tag, WireType::Varint), value);
}

#[inline(always)]
pub fn append_fixed64_field(buffer: &mut Vec<u8>, tag: u8, value: u64) {
    append_varint(buffer, encode_key(tag, WireType::SixtyFourBit));
    buffer.extend_from_slice(&value.to_le_bytes());
}

#[inline(always)]
pub fn append_bytes_field(buffer: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    append_key_and_varint(buffer, encode_key(tag, WireType::LengthDelimited), bytes.len() as u64);
    buffer.extend_from_slice(bytes);
}

/// Starts a message field. Returns the offset of its contents, to pass to [`end_message`].
#[inline(always)]
pub fn begin_message(buffer: &mut Vec<u8>, tag: u8) -> usize {
    append_key_and_varint(buffer, encode_key(tag, WireType::LengthDelimited), 0);
    buffer.len()
}

/// Writes the length of the message that extends from `start_offset` to the end of `buffer`.
#[inline(always)]
pub fn end_message(buffer: &mut Vec<u8>, start_offset: usize) {
    match buffer.len() - start_offset {
        length @ ..0x80 => buffer[start_offset - 1] = length as u8,
        _ => insert_long_length(buffer, start_offset),
    }
}

/// Replaces the byte before `start_offset` with the length of the message that follows it.
#[inline(never)]
fn insert_long_length(buffer: &mut Vec<u8>, start_offset: usize) {
    let end_offset = buffer.len();
    let (word, length) = encode_short_varint((end_offset - start_offset) as u64);
    buffer.resize(end_offset + length - 1, 0);
    buffer.copy_within(start_offset..end_offset, start_offset + length - 1);
    buffer[start_offset - 1..][..length].copy_from_slice(&word.to_le_bytes()[..length]);
}

#[cfg(test)]
mod tests {
    use prost::encoding;

    use super::*;

    #[test]
    fn encodes_integers_like_prost() {
        let powers = (0..64).map(|exponent| 1u64 << exponent);
        for value in powers.flat_map(|power| [power - 1, power, !power, u64::MAX / power / 3]) {
            for tag in [1, 15, 16, u8::MAX] {
                let mut actual = Vec::new();
                append_varint_field(&mut actual, tag, value);
                append_fixed64_field(&mut actual, tag, value);
                let mut expected = Vec::new();
                encoding::uint64::encode(tag.into(), &value, &mut expected);
                encoding::fixed64::encode(tag.into(), &value, &mut expected);
                assert_eq!(actual, expected);
            }
        }
    }

    #[test]
    fn encodes_lengths_like_prost() {
        for length in [0, 1, 127, 128, 16_383, 16_384] {
            let contents: Vec<u8> = (0..=u8::MAX).cycle().take(length).collect();
            let mut actual = Vec::new();
            append_bytes_field(&mut actual, 23, &contents);
            let start_offset = begin_message(&mut actual, 4);
            actual.extend_from_slice(&contents);
            end_message(&mut actual, start_offset);
            let mut expected = Vec::new();
            encoding::bytes::encode(23, &contents, &mut expected);
            encoding::bytes::encode(4, &contents, &mut expected);
            assert_eq!(actual, expected);
        }
    }
}
