//! The sources of the graph engine.

pub(super) mod fusion;
pub(super) mod memory;
pub(super) mod parallel;
