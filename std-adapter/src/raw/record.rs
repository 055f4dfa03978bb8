//! One decoded record.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// Named values in a fixed order. It serializes as a map. Indexing with an absent name returns null.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub(super) fields: Vec<(&'static str, Value)>,
}

/// Builds a [`Record`]. A leading `..record` supplies the first fields.
macro_rules! record {
    (..$prefix:expr, $($name:literal: $value:expr),* $(,)?) => {{
        let mut record: $crate::raw::Record = $prefix;
        record.fields.extend([$(($name, serde_json::Value::from($value))),*]);
        record
    }};
    ($($fields:tt)*) => { record!(..Default::default(), $($fields)*) };
}
pub(super) use record;

impl Record {
    /// The name and value of each field.
    pub fn fields(&self) -> &[(&'static str, Value)] {
        &self.fields
    }
}

impl std::ops::Index<&str> for Record {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        let field = self.fields.iter().find(|(field_name, _)| *field_name == name);
        field.map_or(&Value::Null, |(_, value)| value)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (name, value)))
    }
}
