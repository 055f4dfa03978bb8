//! SQLite's variable-length integers: big-endian groups of 7 bits, in at most 9 bytes.

const MAX_SIZE: usize = 9;
const VALUE_MASK: u8 = 0x7f;
const CONTINUATION_BIT: u8 = 0x80;

#[inline(always)]
pub(super) fn get_varint_size(value: u64) -> usize {
    if value <= VALUE_MASK.into() { 1 } else { (value.ilog2() as usize / 7 + 1).min(MAX_SIZE) }
}

/// Encodes `value` into `output`, whose length must be [`get_varint_size`] of `value`, or 0.
#[inline]
pub(super) fn write_varint(output: &mut [u8], mut value: u64) {
    let is_max_size = output.len() == MAX_SIZE;
    let Some((last_byte, leading_bytes)) = output.split_last_mut() else { return };
    if is_max_size {
        // The ninth byte contains 8 bits.
        *last_byte = value as u8;
        value >>= 1;
    } else {
        *last_byte = value as u8 & VALUE_MASK;
    }
    for byte in leading_bytes.iter_mut().rev() {
        value >>= 7;
        *byte = value as u8 | CONTINUATION_BIT;
    }
}

pub(super) fn append_varint(output: &mut Vec<u8>, value: u64) {
    let start = output.len();
    output.resize(start + get_varint_size(value), 0);
    write_varint(&mut output[start..], value);
}

/// Returns the varint of `value` as a big-endian number, with its size; `None` above 4 bytes.
#[inline(always)]
pub(super) fn encode_short_varint(value: u64) -> Option<(u64, usize)> {
    let groups =
        value & 0x7f | value << 1 & 0x7f00 | value << 2 & 0x7f_0000 | value << 3 & 0x7f00_0000;
    match value {
        0..0x80 => Some((groups, 1)),
        0x80..0x4000 => Some((groups | 0x8000, 2)),
        0x4000..0x20_0000 => Some((groups | 0x80_8000, 3)),
        0x20_0000..0x1000_0000 => Some((groups | 0x8080_8000, 4)),
        _ => None,
    }
}

/// Removes a varint of less than 9 bytes, such as a size or a serial type, from the start of `input`.
#[inline]
pub(super) fn read_varint(input: &mut &[u8]) -> u64 {
    let mut value = 0;
    while let Some(&byte) = input.split_off_first() {
        value = value << 7 | u64::from(byte & VALUE_MASK);
        if byte & CONTINUATION_BIT == 0 {
            break;
        }
    }
    value
}
