//! Reads a raw dump of the Ascend NPU profiler, links its records, and exports what msprof does.
//!
//! ```
//! use ascprof_std::{Dump, Export};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
//! # let out = tempfile::tempdir()?;
//! let profile = Dump::open(path)?.profile()?;
//! let view = profile.view();
//! for step in view.iterations() {
//!     println!("step {} took {} ns", step.number, step.duration());
//! }
//! let slowest = view.kernels().max_by_key(|kernel| kernel.duration()).expect("a kernel");
//! println!("slowest kernel: {}", slowest.name().unwrap_or("unnamed"));
//!
//! let files = Export::default().write(&view, out.path())?;
//! assert!(files.iter().any(|file| file.path.to_string_lossy().contains("op_summary")));
//! # Ok(())
//! # }
//! ```
//!
//! Data takes one way through the crate:
//!
//! | Step | Module | Result |
//! | --- | --- | --- |
//! | Find the files and read their metadata | [`dump`], [`source`] | [`Dump`] |
//! | Link API calls, device tasks and counters | [`model`] | [`Profile`] |
//! | Select a part of the run | [`select`] | [`View`] |
//! | Declare the outputs | [`table`], [`timeline`] | rows and events |
//! | Write them | [`export`] | files |
//! | Or read exported files | [`import`] | [`LoadedInput`] |
//! | Analyse the run | [`dataset`], [`analysis`], [`answer`], [`report`] | summaries and reports |
//!
//! Work is spread over the current [rayon](https://docs.rs/rayon) pool. The results do not depend
//! on its size.

pub mod analysis;
pub mod analyze;
pub mod answer;
mod auxiliary;
mod base;
pub mod dataset;
pub mod dataset_tables;
pub mod dump;
pub mod export;
pub mod import;
pub mod info;
mod input;
mod job;
mod link;
pub mod model;
mod profile;
#[cfg(feature = "sqlite")]
pub mod query;
pub mod raw;
pub mod report;
mod schema;
pub mod select;
pub mod source;
pub mod table;
pub mod timeline;
pub mod torch;
mod writer;

pub use ascprof_core as core;

pub use self::base::{DurationStats, Error, Result, StringId, Strings, damage, timing};
pub use self::dataset::Selection;
pub use self::dump::Dump;
pub use self::export::{Export, Format};
pub use self::job::{Job, JobInput, LoadedInput, MemoryLimit};
pub use self::profile::{Profile, View};
#[cfg(feature = "arrow")]
pub use self::writer::arrow;
pub use self::writer::encode_csv;
