//! The record format: a header of serial types, followed by the values.

use std::cmp::Ordering;

use super::varint::{append_varint, get_varint_size, read_varint, write_varint};

const MAX_NUMBER_SIZE: usize = 8;

const NULL_TYPE: u8 = 0;
const REAL_TYPE: u8 = 7;
const ZERO_TYPE: u8 = 8;
const ONE_TYPE: u8 = 9;
/// The serial type of empty text. Each byte of text adds 2.
const EMPTY_TEXT_TYPE: u64 = 13;
/// The size in bytes of the values of each serial type up to [`ONE_TYPE`].
const VALUE_SIZES: [u8; 10] = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0];

/// A value with its storage class.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    /// UTF-8.
    Text(&'a [u8]),
}

/// The caller's representation of a [`Value`], which may refer to data in `C`.
pub(crate) trait Field<C> {
    /// A shortcut for the most frequent variant. `None` is always a valid result.
    fn as_integer(&self) -> Option<i64>;

    fn to_value<'a>(&'a self, context: &'a C) -> Value<'a>;
}

impl Field<()> for Value<'_> {
    #[inline(always)]
    fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = *self { Some(integer) } else { None }
    }

    #[inline(always)]
    fn to_value(&self, (): &()) -> Value<'_> {
        *self
    }
}

/// A value of fixed size in its stored form.
pub(super) struct EncodedNumber {
    serial_type: u8,
    size: usize,
    /// The first `size` bytes are significant.
    bytes: [u8; MAX_NUMBER_SIZE],
}

impl EncodedNumber {
    const NULL: Self = Self { serial_type: NULL_TYPE, size: 0, bytes: [0; MAX_NUMBER_SIZE] };

    /// Returns `None` for text.
    #[inline(always)]
    pub fn from_value(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Null => Some(Self::NULL),
            Value::Integer(integer) => Some(Self::from_integer(integer)),
            Value::Real(real) => Some(Self::from_real(real)),
            Value::Text(_) => None,
        }
    }

    /// The size within a column rarely changes, so branches are faster than counting leading zeros.
    #[inline(always)]
    pub fn from_integer(value: i64) -> Self {
        if is_representable(value, 2) {
            if value == 0 || value == 1 {
                Self { serial_type: ZERO_TYPE + value as u8, ..Self::NULL }
            } else if is_representable(value, 1) {
                Self::with_serial_type(value, 1)
            } else {
                Self::with_serial_type(value, 2)
            }
        } else if is_representable(value, 3) {
            Self::with_serial_type(value, 3)
        } else if is_representable(value, 4) {
            Self::with_serial_type(value, 4)
        } else if is_representable(value, 5) {
            Self::with_serial_type(value, 5)
        } else {
            Self::with_serial_type(value, 6)
        }
    }

    #[inline(always)]
    fn with_serial_type(value: i64, serial_type: u8) -> Self {
        let size = VALUE_SIZES[usize::from(serial_type)].into();
        Self { serial_type, size, bytes: (value << (64 - 8 * size)).to_be_bytes() }
    }

    #[inline(always)]
    fn from_real(value: f64) -> Self {
        Self { serial_type: REAL_TYPE, size: MAX_NUMBER_SIZE, bytes: value.to_be_bytes() }
    }
}

/// Whether `value` is within the range of the integers of `serial_type`.
#[inline(always)]
fn is_representable(value: i64, serial_type: u8) -> bool {
    let limit = 1 << (8 * VALUE_SIZES[usize::from(serial_type)] - 1);
    (-limit..limit).contains(&value)
}

/// Encoded records in one allocation.
#[derive(Default)]
pub(super) struct RecordList {
    /// The records, followed by initialized bytes that later records overwrite.
    bytes: Vec<u8>,
    end_offsets: Vec<usize>,
    /// The serial types and the body of the record that [`Self::push_value`] extends.
    pending_types: Vec<u8>,
    pending_body: Vec<u8>,
}

impl RecordList {
    pub fn len(&self) -> usize {
        self.end_offsets.len()
    }

    pub fn clear(&mut self) {
        self.end_offsets.clear();
        self.pending_types.clear();
        self.pending_body.clear();
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.end_offsets[previous]);
        &self.bytes[start..self.end_offsets[index]]
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut start = 0;
        self.end_offsets
            .iter()
            .map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }

    /// Returns a copy without spare capacity, or `None` if the records exceed 4 GiB.
    pub fn to_packed(&self) -> Option<PackedRecords> {
        let size = u32::try_from(self.end_offsets.last().copied().unwrap_or(0)).ok()?;
        let end_offsets = self.end_offsets.iter().map(|&offset| offset as u32);
        let offsets = std::iter::once(0).chain(end_offsets).collect();
        Some(PackedRecords { bytes: self.bytes[..size as usize].into(), offsets })
    }

    /// Returns the offset of the next record, after making `size` bytes available there.
    fn reserve_bytes(&mut self, size: usize) -> usize {
        let start = self.end_offsets.last().copied().unwrap_or(0);
        if self.bytes.len() < start + size {
            self.bytes.resize(start + size, 0);
        }
        start
    }

    /// Appends `rows` in one pass, which is possible if every header field is a single byte.
    ///
    /// Stops at the first row in which a value is `None`. Returns the number of rows appended.
    #[inline(never)]
    pub fn push_numeric_rows(
        &mut self,
        column_count: usize,
        rows: impl ExactSizeIterator<Item = impl Iterator<Item = Option<EncodedNumber>>>,
    ) -> usize {
        let header_size = 1 + column_count;
        if get_varint_size(header_size as u64) > 1 {
            return 0;
        }
        let row_count = rows.len();
        let start = self.reserve_bytes(row_count * (header_size + column_count * MAX_NUMBER_SIZE));
        let capacity = self.bytes.len();
        let mut output = &mut self.bytes[start..];
        for (row_index, numbers) in rows.enumerate() {
            let header;
            (header, output) = output.split_at_mut(header_size);
            header[0] = header_size as u8;
            for (number, serial_type) in numbers.zip(&mut header[1..]) {
                let Some(number) = number else { return row_index };
                *serial_type = number.serial_type;
                output[..MAX_NUMBER_SIZE].copy_from_slice(&number.bytes);
                output = &mut output[number.size..];
            }
            self.end_offsets.push(capacity - output.len());
        }
        row_count
    }

    /// Adds `value` to the record that the next call of [`Self::finish_record`] appends.
    pub fn push_value(&mut self, value: Value<'_>) {
        if let Value::Text(text) = value {
            append_varint(&mut self.pending_types, EMPTY_TEXT_TYPE + 2 * text.len() as u64);
            self.pending_body.extend_from_slice(text);
        } else if let Some(number) = EncodedNumber::from_value(value) {
            self.pending_types.push(number.serial_type);
            self.pending_body.extend_from_slice(&number.bytes[..number.size]);
        }
    }

    pub fn finish_record(&mut self) {
        // The header size includes the varint that contains it.
        let types_size = self.pending_types.len();
        let mut varint_size = 1;
        while get_varint_size((varint_size + types_size) as u64) > varint_size {
            varint_size += 1;
        }
        let header_size = varint_size + types_size;
        let record_size = header_size + self.pending_body.len();
        let start = self.reserve_bytes(record_size);
        let record = &mut self.bytes[start..start + record_size];
        write_varint(&mut record[..varint_size], header_size as u64);
        record[varint_size..header_size].copy_from_slice(&self.pending_types);
        record[header_size..].copy_from_slice(&self.pending_body);
        self.end_offsets.push(start + record_size);
        self.pending_types.clear();
        self.pending_body.clear();
    }
}

/// An immutable [`RecordList`] that uses less memory.
#[derive(Default)]
pub(super) struct PackedRecords {
    bytes: Box<[u8]>,
    /// The start of each record, and the end of the last.
    offsets: Box<[u32]>,
}

impl PackedRecords {
    #[inline]
    pub fn get(&self, index: u32) -> &[u8] {
        let index = index as usize;
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }
}

/// Iterates over the values of a record from a [`RecordList`].
pub(super) struct RecordReader<'a> {
    serial_types: &'a [u8],
    body: &'a [u8],
}

impl<'a> RecordReader<'a> {
    #[inline]
    pub fn new(record: &'a [u8]) -> Self {
        let mut remainder = record;
        let header_size = read_varint(&mut remainder) as usize;
        let varint_size = record.len() - remainder.len();
        Self { serial_types: &record[varint_size..header_size], body: &record[header_size..] }
    }

    /// Returns the serial type and the bytes of the next value.
    #[inline]
    fn read_field(&mut self) -> Option<(u64, &'a [u8])> {
        if self.serial_types.is_empty() {
            return None;
        }
        let serial_type = read_varint(&mut self.serial_types);
        let size = match VALUE_SIZES.get(serial_type as usize) {
            Some(&size) => size.into(),
            None => ((serial_type - EMPTY_TEXT_TYPE) / 2) as usize,
        };
        Some((serial_type, self.body.split_off(..size)?))
    }
}

impl<'a> Iterator for RecordReader<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let (serial_type, bytes) = self.read_field()?;
        if serial_type >= EMPTY_TEXT_TYPE {
            return Some(Value::Text(bytes));
        }
        Some(match serial_type as u8 {
            NULL_TYPE => Value::Null,
            ZERO_TYPE => Value::Integer(0),
            ONE_TYPE => Value::Integer(1),
            REAL_TYPE => Value::Real(f64::from_bits(decode_integer(bytes).cast_unsigned())),
            _ => Value::Integer(decode_integer(bytes)),
        })
    }

    #[inline]
    fn nth(&mut self, skip_count: usize) -> Option<Value<'a>> {
        for _ in 0..skip_count {
            self.read_field()?;
        }
        self.next()
    }
}

/// Decodes a big-endian two's complement integer of 1 to 8 bytes.
#[inline]
fn decode_integer(bytes: &[u8]) -> i64 {
    if let Ok(array) = bytes.try_into() {
        return i64::from_be_bytes(array);
    }
    let mut value = i64::from(bytes[0].cast_signed());
    for &byte in &bytes[1..] {
        value = value << 8 | i64::from(byte);
    }
    value
}

/// Compares two records with the same number of values in the order of an index.
pub(super) fn compare_records(left: &[u8], right: &[u8]) -> Ordering {
    for (left_value, right_value) in RecordReader::new(left).zip(RecordReader::new(right)) {
        let ordering = compare_values(left_value, right_value);
        if ordering.is_ne() {
            return ordering;
        }
    }
    Ordering::Equal
}

/// NULL precedes numbers, which precede text. Stored reals are never NaN or -0.0.
fn compare_values(left: Value<'_>, right: Value<'_>) -> Ordering {
    match (left, right) {
        (Value::Null, Value::Null) => Ordering::Equal,
        (Value::Integer(left), Value::Integer(right)) => left.cmp(&right),
        (Value::Real(left), Value::Real(right)) => left.total_cmp(&right),
        (Value::Integer(left), Value::Real(right)) => compare_integer_to_real(left, right),
        (Value::Real(left), Value::Integer(right)) => {
            compare_integer_to_real(right, left).reverse()
        }
        (Value::Text(left), Value::Text(right)) => left.cmp(right),
        (Value::Null, _) | (_, Value::Text(_)) => Ordering::Less,
        (_, Value::Null) | (Value::Text(_), _) => Ordering::Greater,
    }
}

/// The comparison is exact even if `integer` has no `f64` representation.
fn compare_integer_to_real(integer: i64, real: f64) -> Ordering {
    (integer as f64).total_cmp(&real).then(i128::from(integer).cmp(&(real as i128)))
}
