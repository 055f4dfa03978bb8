//! One module for each analysis of a [`Dataset`](crate::dataset::Dataset).
//!
//! [`answer`](crate::answer) composes them into the summary of a job.

pub mod breakdown;
pub mod communication;
pub mod critical_path;
pub mod findings;
pub(crate) mod frequency;
pub(crate) mod fusion;
pub mod gaps;
pub mod host;
pub mod idle;
pub mod job;
pub mod kernels;
pub(crate) mod memory;
mod options;
pub mod repetition;
pub(crate) mod reported;
pub mod roofline;
pub mod selection;
pub mod steps;
pub mod torch;
pub mod totals;
pub(crate) mod workload;

pub use self::options::{AnalysisOptions, KernelPattern, OptionError, PeakRate};
