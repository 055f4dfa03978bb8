//! Column affinity, as specified in <https://sqlite.org/datatype3.html>.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OptionalExtension};

use super::record::{EncodedNumber, Field, RecordList, Value};

/// A `REAL` column stores a whole number as an integer if that takes at most 6 bytes.
const COMPACT_REAL_RANGE: std::ops::Range<i64> = -(1 << 47)..1 << 47;

/// Determines how the values of a column are converted before they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    /// `NUMERIC` or `INTEGER`, which store values identically.
    Numeric,
    Real,
    Text,
    /// `INTEGER PRIMARY KEY`. The value is the rowid, and the record contains NULL.
    Rowid,
}

impl Affinity {
    /// Returns `None` if `field` is text, or is stored as text.
    #[inline(always)]
    fn encode_number<C>(self, field: &impl Field<C>, context: &C) -> Option<EncodedNumber> {
        if self == Self::Numeric
            && let Some(integer) = field.as_integer()
        {
            return Some(EncodedNumber::from_integer(integer));
        }
        EncodedNumber::from_value(self.convert_number(field.to_value(context))?)
    }

    /// Returns the stored form of `value`, or `None` if it requires a [`ValueConverter`].
    #[inline(always)]
    fn convert_number(self, value: Value<'_>) -> Option<Value<'static>> {
        match (self, value) {
            (Self::Numeric, Value::Integer(integer)) => Some(Value::Integer(integer)),
            (Self::Numeric | Self::Real, Value::Real(real)) => Some(self.convert_real(real)),
            (Self::Rowid, _) | (_, Value::Null) => Some(Value::Null),
            (Self::Real, Value::Integer(integer)) => Some(self.convert_integer(integer)),
            (Self::Text, Value::Real(real)) if real.is_nan() => Some(Value::Null),
            (Self::Text, _) | (_, Value::Text(_)) => None,
        }
    }

    #[inline(always)]
    fn convert_real(self, real: f64) -> Value<'static> {
        if real == 0.0 {
            return Value::Integer(0);
        }
        if real.is_nan() {
            return Value::Null;
        }
        // The cast saturates, so SQLite excludes both limits.
        let integer = real as i64;
        let is_whole = integer as f64 == real && integer != i64::MIN && integer != i64::MAX;
        if is_whole { self.convert_integer(integer) } else { Value::Real(real) }
    }

    #[inline(always)]
    fn convert_integer(self, integer: i64) -> Value<'static> {
        if self == Self::Real && !COMPACT_REAL_RANGE.contains(&integer) {
            return Value::Real(integer as f64);
        }
        Value::Integer(integer)
    }
}

/// Applies affinities, including the conversions between numbers and text.
///
/// SQLite's conversions between reals and text are not correctly rounded, so SQLite itself performs them.
#[derive(Default)]
pub(super) struct ValueConverter {
    /// An in-memory database, opened on first use.
    connection: Option<Connection>,
    formatted_number: String,
}

impl ValueConverter {
    /// Converts `fields`, which are whole rows in row-major order, and appends them to `records`.
    pub fn encode_rows<C>(
        &mut self,
        records: &mut RecordList,
        affinities: &[Affinity],
        mut fields: &[impl Field<C>],
        context: &C,
    ) -> rusqlite::Result<()> {
        let column_count = affinities.len();
        loop {
            let rows = fields.chunks_exact(column_count).map(move |row| {
                let columns = row.iter().zip(affinities);
                columns.map(move |(field, affinity)| affinity.encode_number(field, context))
            });
            fields = &fields[records.push_numeric_rows(column_count, rows) * column_count..];
            let Some(row_with_text) = fields.split_off(..column_count) else { return Ok(()) };
            for (field, &affinity) in row_with_text.iter().zip(affinities) {
                records.push_value(self.convert_value(field.to_value(context), affinity)?);
            }
            records.finish_record();
        }
    }

    /// Returns the form in which a column with `affinity` stores `value`.
    pub fn convert_value<'a>(
        &'a mut self,
        value: Value<'a>,
        affinity: Affinity,
    ) -> rusqlite::Result<Value<'a>> {
        if let Some(converted) = affinity.convert_number(value) {
            return Ok(converted);
        }
        match value {
            Value::Integer(integer) => {
                itoa::Buffer::new().format(integer).clone_into(&mut self.formatted_number);
            }
            Value::Real(real) => self.formatted_number = self.format_real(real)?,
            Value::Text(text) if affinity != Affinity::Text => {
                let number = self.parse_number(text)?;
                return Ok(number
                    .and_then(|number| affinity.convert_number(number))
                    .unwrap_or(value));
            }
            Value::Text(_) | Value::Null => return Ok(value),
        }
        Ok(Value::Text(self.formatted_number.as_bytes()))
    }

    fn format_real(&mut self, real: f64) -> rusqlite::Result<String> {
        let mut statement = self.get_connection()?.prepare_cached("SELECT CAST(?1 AS TEXT)")?;
        statement.query_row([real], |row| row.get(0))
    }

    /// Returns `None` unless all of `text` is a numeric literal, apart from surrounding whitespace.
    fn parse_number(&mut self, text: &[u8]) -> rusqlite::Result<Option<Value<'static>>> {
        // The comparison applies numeric affinity to its right operand, whereas the cast accepts any prefix.
        const QUERY: &str = "SELECT CAST(?1 AS NUMERIC) WHERE CAST(?1 AS NUMERIC) = ?1";
        if !text.iter().any(u8::is_ascii_digit) {
            return Ok(None);
        }
        let mut statement = self.get_connection()?.prepare_cached(QUERY)?;
        let parameter = ToSqlOutput::Borrowed(ValueRef::Text(text));
        let number = statement.query_row([parameter], |row| match row.get_ref(0)? {
            ValueRef::Integer(integer) => Ok(Value::Integer(integer)),
            _ => row.get(0).map(Value::Real),
        });
        number.optional()
    }

    fn get_connection(&mut self) -> rusqlite::Result<&Connection> {
        let connection = self.connection.take().map_or_else(Connection::open_in_memory, Ok)?;
        Ok(self.connection.insert(connection))
    }
}
