//! Composes the [analyses](crate::analysis) into the summary of a dump or a job.
//!
//! [`Summary::of`] reduces a dataset to a small value that can be sent to another machine, and
//! [`JobSummary::merge`] combines one or more of them. [`Diff`] compares two jobs and
//! [`RunComparison`] any number. [`report`](crate::report) formats them for display.
//!
//! ```
//! use ascprof_std::Dump;
//! use ascprof_std::answer::{JobSummary, Summary};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
//! let profile = Dump::open(path)?.profile()?;
//! let job = JobSummary::merge(vec![Summary::of(&profile.view())]);
//! println!("most time goes to {:?}", job.op_types[0].name);
//! # Ok(())
//! # }
//! ```

mod diff;
mod job;
mod notes;
mod runs;
mod summary;

pub use self::diff::{Diff, MemoryChange, RankChange, RunComparison, TimeChange};
pub use self::job::{JobSummary, RankSummary};
pub use self::summary::Summary;
pub use crate::analysis::{AnalysisOptions, KernelPattern, OptionError, PeakRate};
