//! A metadata file of keys and values.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde_json::Value;

use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::input::InputPath;

/// The size limit of a metadata file in bytes. Real files have a few kilobytes.
const MAX_FILE_SIZE: u64 = 4 << 20;

/// A parsed metadata file. Collectors write numbers both as JSON strings and as JSON numbers, so
/// each accessor accepts both.
#[derive(Clone, Debug, Default)]
pub(crate) struct MetadataDocument {
    path: InputPath,
    root: Value,
}

impl MetadataDocument {
    /// Reads a JSON file.
    pub fn read_json(path: InputPath) -> Result<Self> {
        let value = serde_json::from_str(&read_text(&path)?).with_path(&path)?;
        Ok(Self { path, root: value })
    }

    /// Reads a file of `key: value` lines.
    pub(super) fn read_key_values(path: InputPath) -> Result<Self> {
        let text = read_text(&path)?;
        let pairs = text.lines().filter_map(|line| line.split_once(':'));
        let value = pairs.map(|(key, value)| (key.trim(), value)).collect();
        Ok(Self { path, root: value })
    }

    /// Returns the value of `key` as text, or `None` if it is absent or empty.
    pub fn get_text(&self, key: &str) -> Option<Cow<'_, str>> {
        match self.root.get(key)? {
            Value::String(text) => Some(text.trim()).filter(|text| !text.is_empty()).map(Cow::from),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
            _ => None,
        }
    }

    /// Returns the value of `key` if it is a number in the range of `T`.
    pub fn get_number<T: FromStr>(&self, key: &str) -> Option<T> {
        let text = self.get_text(key)?;
        // Tools that rewrite JSON can append `.0` to an integer.
        text.strip_suffix(".0").unwrap_or(&text).parse().ok()
    }

    /// Converts the value of `key` from MHz to Hz. Returns `None` for 0.
    pub fn get_hertz(&self, key: &str) -> Option<NonZeroU64> {
        let megahertz: f64 = self.get_number(key)?;
        NonZeroU64::new((megahertz * 1e6).round() as u64)
    }

    /// Parses the value of `key` as comma-separated hexadecimal event codes, up to the first
    /// invalid one.
    pub fn get_event_codes(&self, key: &str) -> Vec<u16> {
        let list = self.get_text(key).unwrap_or_default().to_ascii_lowercase();
        list.split(',').map_while(parse_event_code).collect()
    }

    /// Returns the first element of the array `key`, or an empty document if there is none.
    pub fn get_first_element(&self, key: &str) -> Self {
        Self { path: self.path.clone(), root: self.root[key][0].clone() }
    }

    /// The root value.
    pub fn root(&self) -> &Value {
        &self.root
    }

    /// Returns the number that `get` extracts for `key`, or an error that names the file and `key`.
    pub(super) fn get_required<T>(
        &self,
        key: &str,
        get: impl FnOnce(&Self, &str) -> Option<T>,
    ) -> Result<T> {
        get(self, key)
            .ok_or_else(|| self.create_error(format!("`{key}` is missing or not a usable number")))
    }

    pub(super) fn create_error(&self, message: String) -> Error {
        Error::new(&self.path, message)
    }
}

fn read_text(path: &InputPath) -> Result<String> {
    let bytes = path.read_with_limit(MAX_FILE_SIZE)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn parse_event_code(text: &str) -> Option<u16> {
    u16::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}
