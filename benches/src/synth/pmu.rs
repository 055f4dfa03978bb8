//! PMU records, and generation of plausible counter values.

use std::ops::Range;

use ascprof_core::chip::Scheduler;
use ascprof_core::code::ContextType;
use ascprof_core::pmu::{Core, PmuCounters, Scope};
use ascprof_core::record::stars::{DispatchInfo, StarsPmu, StarsPmuV6, dispatch_mode, stars_type};

use super::device::{SortedFile, build_context_dispatch};
use super::host::fill_slots;
use super::{DeviceWriter, SubmittedTask, TaskType};

impl DeviceWriter {
    /// Writes the sum over a kernel's blocks on its primary core type, which the type of `task`
    /// determines. On STARS, a mix kernel is recorded as its context 0.
    pub fn write_primary_pmu(
        &mut self,
        task: SubmittedTask,
        counters: &PmuCounters,
        time_range: Range<u64>,
    ) {
        self.write_pmu_record(task, Scope::Main, (0, 0), counters, time_range);
    }

    /// Writes the counters of one block of a mix kernel, on its secondary core type.
    pub fn write_block_pmu(
        &mut self,
        task: SubmittedTask,
        (block, sub_block): (u16, u16),
        counters: &PmuCounters,
        time_range: Range<u64>,
    ) {
        self.write_pmu_record(task, Scope::Block, (block, sub_block), counters, time_range);
    }

    /// Writes the sum over the blocks on the secondary core type. Only for chips with wide ids.
    pub fn write_secondary_pmu(
        &mut self,
        task: SubmittedTask,
        counters: &PmuCounters,
        time_range: Range<u64>,
    ) {
        self.write_pmu_record(task, Scope::Secondary, (0, 0), counters, time_range);
    }

    fn write_pmu_record(
        &mut self,
        task: SubmittedTask,
        scope: Scope,
        (block, sub_block): (u16, u16),
        counters: &PmuCounters,
        time_range: Range<u64>,
    ) {
        let (primary_core, secondary_core) = get_core_types(task.task_type);
        let core = if scope == Scope::Main { primary_core } else { secondary_core };
        let is_vector = u8::from(core == Core::Vector);
        let block = block.into();
        let sub_block = sub_block.into();
        let cycles = counters.cycles.into();
        let start = self.convert_to_ticks(time_range.start).into();
        let end = self.convert_to_ticks(time_range.end).into();
        let counts = counters.counts.into_iter().map(From::from);
        let func = match self.setup.chip.scheduler {
            _ if scope == Scope::Block => stars_type::BLOCK_PMU,
            Scheduler::StarsV6 => stars_type::PMU_V6,
            _ => stars_type::PMU,
        };
        let head = self.build_head(func, task);
        match self.setup.chip.scheduler {
            Scheduler::Stars if scope != Scope::Secondary => {
                let dispatch =
                    DispatchInfo { core: is_vector, ..self.build_dispatch(task.task_type) };
                let mut record = StarsPmu {
                    header: head,
                    dispatch,
                    sub_block_id: sub_block,
                    block_id: block,
                    cycles,
                    start_time: start,
                    end_time: end,
                    ..Default::default()
                };
                fill_slots(&mut record.event_counts, counts);
                self.write_sorted_record(SortedFile::Counters, time_range.end, &record);
            }
            Scheduler::StarsV6 => {
                let is_mix = get_mix_subtask(task.task_type).is_some();
                let flags = u8::from(scope == Scope::Main) | u8::from(is_mix) << 1;
                let mut record = StarsPmuV6 {
                    header: head,
                    cycles,
                    flags,
                    core_type: is_vector,
                    sub_block_id: sub_block,
                    block_id: block,
                    start_time: start,
                    end_time: end,
                    ..Default::default()
                };
                fill_slots(&mut record.event_counts, counts);
                self.write_sorted_record(SortedFile::Counters, time_range.end, &record);
            }
            Scheduler::Hwts | Scheduler::Firmware if scope == Scope::Main => {
                self.write_pre_stars_pmu(task, counters, time_range.end);
            }
            _ => self.report_unsupported(&format!("PMU records of scope {scope:?}")),
        }
    }

    fn build_dispatch(&self, kind: TaskType) -> DispatchInfo {
        let mode = match (get_mix_subtask(kind), get_core_types(kind).0) {
            _ if !self.setup.chip.has_split_cores => dispatch_mode::UNIFIED,
            (Some(subtask), _) => return build_context_dispatch(0, subtask),
            (None, Core::Cube) => dispatch_mode::CUBE,
            (None, Core::Vector) => dispatch_mode::VECTOR,
        };
        DispatchInfo { mode: mode << 5, ..Default::default() }
    }

    /// Generates counters for `block_count` blocks that occupy cores of the type `core` for 95% of
    /// `nanos`. The same `seed` gives the same ratios.
    pub fn generate_counters(
        &self,
        core: Core,
        block_count: u32,
        nanos: u64,
        seed: u64,
    ) -> PmuCounters {
        let wave_count =
            block_count.div_ceil(self.setup.hardware.core_count(core).max(1).into()).max(1);
        let block_cycles =
            nanos * 95 / 100 * u64::from(self.megahertz) / 1000 / u64::from(wave_count);
        let mut counters =
            PmuCounters { cycles: block_cycles * u64::from(block_count), ..Default::default() };
        let events = self.setup.metrics.as_ref().map_or(&[][..], |metrics| metrics.events(core));
        let counts = events.iter().map(|&code| {
            let per_mille = match code {
                // Instruction cache misses, and integer events that add to another event's ratio.
                0x35 | 0x55 | 0x102 | 0x4a | 0x417 => 1,
                _ => 100 + (seed.wrapping_mul(u64::from(code) * 2 + 1) >> 32) % 800,
            };
            counters.cycles * per_mille / 1000
        });
        fill_slots(&mut counters.counts, counts);
        counters
    }
}

/// Returns the primary and the secondary core type of a kernel.
pub(super) fn get_core_types(kind: TaskType) -> (Core, Core) {
    match kind {
        TaskType::VECTOR | TaskType::MIX_AIV => (Core::Vector, Core::Cube),
        _ => (Core::Cube, Core::Vector),
    }
}

/// Returns the context type of a mix kernel, and `None` for other tasks.
pub(super) fn get_mix_subtask(kind: TaskType) -> Option<ContextType> {
    match kind {
        TaskType::MIX_AIC => Some(ContextType::MIX_AIC),
        TaskType::MIX_AIV => Some(ContextType::MIX_AIV),
        _ => None,
    }
}
