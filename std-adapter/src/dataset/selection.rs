//! The conditions that select a part of a run.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use ascprof_core::time::Nanos;

/// A filter for a part of a run. Every condition that is set must hold.
///
/// A task or collective is selected if it starts in a selected time range. The same applies to an
/// API call, which is also selected if it is between the launches of the selected tasks.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Selection {
    /// Only the iterations of this model, and no tasks of other models.
    pub model: Option<u64>,
    /// Only the iterations with these numbers.
    pub steps: Option<RangeInclusive<u64>>,
    /// Only this time range, relative to the start of collection.
    pub window: Option<Range<Duration>>,
    /// Only the mstx ranges with this message: their device times if present, or else their host times.
    /// Without such ranges, the device work of the `record_function` ranges of this name.
    pub range: Option<String>,
    /// A regular expression for the name of the kernel that starts each step. It replaces the
    /// recorded and the inferred steps, except in exported tables.
    pub step_pattern: Option<String>,
    /// Only these devices; all if empty.
    pub devices: Vec<u16>,
    /// Only the dumps of these ranks; all if empty.
    pub ranks: Vec<u32>,
}

impl Selection {
    /// Whether a dump with `rank` and `devices` has a selected rank and a selected device.
    pub(crate) fn matches_dump(
        &self,
        rank: Option<u32>,
        mut devices: impl Iterator<Item = u16>,
    ) -> bool {
        let has_rank = self.ranks.is_empty() || rank.is_some_and(|rank| self.ranks.contains(&rank));
        has_rank && (self.devices.is_empty() || devices.any(|id| self.matches_device(id)))
    }

    pub(crate) fn matches_device(&self, device_id: u16) -> bool {
        self.devices.is_empty() || self.devices.contains(&device_id)
    }

    /// Returns [`Self::window`] in wall-clock time.
    pub(crate) fn locate_window(&self, collection_start: Nanos) -> Option<Range<Nanos>> {
        let Range { start, end } = self.window.as_ref()?;
        let [start, end] = [start, end].map(|offset| {
            collection_start.saturating_add(offset.as_nanos().try_into().unwrap_or(i64::MAX))
        });
        Some(start..end)
    }

    pub(crate) fn filters_time(&self) -> bool {
        self.filters_iterations() || self.window.is_some() || self.range.is_some()
    }

    pub(crate) fn filters_iterations(&self) -> bool {
        self.model.is_some() || self.steps.is_some()
    }

    pub(crate) fn matches_iteration(&self, model: u64, number: u64) -> bool {
        self.model.is_none_or(|selected_model| selected_model == model)
            && self.steps.as_ref().is_none_or(|steps| steps.contains(&number))
    }
}
