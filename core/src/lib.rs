//! Decodes the records of the Ascend NPU profiler in place, without `std` or an allocator.
//!
//! Use this crate in a collector, or to decode bytes that are already in memory. To read a dump
//! from disk, use `ascprof-std`, which is built on it.
//!
//! | Layer | Modules |
//! | --- | --- |
//! | Framing and record layouts | [`frame`], [`record`] |
//! | Chip table, codes and clocks | [`chip`], [`code`], [`time`] |
//! | Tasks, iterations and metrics | [`task`], [`step`], [`pmu`] |
//! | Push interface over the layers above | [`collector`] |
//! | Storage and stage timers | [`storage`], [`timing`] |
//!
//! ```
//! use ascprof_core::record::track::{StepMark, Tag};
//! use ascprof_core::step::Steps;
//! use ascprof_core::storage::Fixed;
//! use ascprof_core::time::Ticks;
//!
//! let mut steps = Steps::<Fixed>::default();
//! let mut durations = [0; 2];
//! for (tag, time) in [(Tag::MODEL_START, 100), (Tag::ITERATION_END, 350), (Tag::ITERATION_END, 500)] {
//!     let mark = StepMark { tag, time: Ticks(time), model: 1, ..StepMark::default() };
//!     steps.push(&mark, |iteration, _spans| {
//!         durations[iteration.number as usize - 1] = iteration.duration();
//!     });
//! }
//! assert_eq!(durations, [250, 150]);
//! ```

#![no_std]
#![forbid(unsafe_code)]

pub mod chip;
pub mod code;
pub mod collector;
pub mod frame;
pub mod pmu;
pub mod record;
pub mod step;
pub mod storage;
pub mod task;
pub mod time;
#[cfg(target_has_atomic = "64")]
pub mod timing;
