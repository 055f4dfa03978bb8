//! Synthetic dumps for ascprof's tests and benchmarks.

pub mod archive;
pub mod synth;
