//! The measurements that support a finding.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::base::DisplayValue;

/// The measurements of one subject, such as a kernel, a call or a rank.
///
/// It is serialized as one object, with `name` and the key of each value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// The name of the subject.
    pub name: String,
    /// Each value with its key. The key of a duration ends in `_ns`.
    pub values: Vec<(&'static str, DisplayValue)>,
}

impl Evidence {
    pub(super) fn new(
        name: impl Into<String>,
        values: impl IntoIterator<Item = (&'static str, DisplayValue)>,
    ) -> Self {
        Self { name: name.into(), values: values.into_iter().collect() }
    }
}

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1 + self.values.len()))?;
        map.serialize_entry("name", &self.name)?;
        for (key, value) in &self.values {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}
