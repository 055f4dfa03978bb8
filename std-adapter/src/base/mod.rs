//! Utilities for every layer: errors, damage, ids, strings, intervals, search and the parallel pipeline.

pub(crate) mod components;
pub mod damage;
pub(crate) mod display_value;
pub(crate) mod distinct;
pub(crate) mod error;
pub(crate) mod grow;
pub(crate) mod id;
pub(crate) mod nested_intervals;
pub(crate) mod parallel;
pub(crate) mod search;
pub(crate) mod span;
pub(crate) mod statistics;
pub(crate) mod strings;
pub(crate) mod temporary;
mod text;
pub mod timing;
pub(crate) mod wide_integer;
pub(crate) mod work;

pub use self::display_value::DisplayValue;
pub use self::error::{Error, Result};
pub use self::statistics::DurationStats;
pub use self::strings::{StringId, Strings};
pub(crate) use self::text::format_list;
pub use self::text::{escape_control_characters, is_bidirectional_control};

pub(crate) type Map<K, V> = foldhash::HashMap<K, V>;
pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub(crate) type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
