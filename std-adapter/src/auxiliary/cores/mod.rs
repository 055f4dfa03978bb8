//! Core samples, the parts of tasks, AI CPU kernel stages, and copies timed by firmware.

pub(super) mod ai_cpu;
pub(super) mod blocks;
pub(super) mod detail_logs;
pub(super) mod memcpy;
pub(super) mod samples;
mod task_finder;
