//! Finds the repetition in a device's kernels: steps without marks, their groups and their layers.

mod groups;
mod layers;
mod sequence;
mod steps;
#[cfg(test)]
mod tests;

pub use self::groups::{RepeatedLayer, StepGroup};
pub(crate) use self::groups::{group_steps, merge_step_groups};
pub(crate) use self::steps::{infer_steps, split_at_pattern};
