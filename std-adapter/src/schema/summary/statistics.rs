//! The tables that sum durations by type: of API calls, operators and collectives.

use std::cmp::Reverse;
use std::hash::Hash;

use ascprof_core::code::EngineType;
use ascprof_core::time::CounterClock;

use crate::base::{DurationStats, IndexMap, StringId};
use crate::model::{ApiCall, DeviceModel};
use crate::select::{DeviceView, IdList, LinkedView};
use crate::table::{Cell, Table, table};

/// The distribution of a set of durations.
///
/// msprof rounds a sum only once, so every field counts ticks until a row is formatted.
#[derive(Clone, Copy)]
struct TickDistribution {
    stats: DurationStats<u64>,
    min_ticks: u64,
    sum_of_squares: f64,
}

impl Default for TickDistribution {
    fn default() -> Self {
        Self { stats: DurationStats::default(), min_ticks: u64::MAX, sum_of_squares: 0.0 }
    }
}

impl TickDistribution {
    #[inline]
    fn from_ticks(ticks: u64) -> Self {
        let stats = DurationStats::from_duration(ticks);
        Self { stats, min_ticks: ticks, sum_of_squares: (ticks as f64).powi(2) }
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.stats.merge(other.stats);
        self.min_ticks = self.min_ticks.min(other.min_ticks);
        self.sum_of_squares += other.sum_of_squares;
    }

    fn total_ticks(&self) -> u64 {
        self.stats.total_ns
    }

    /// Returns the total, minimum, mean and maximum duration.
    fn to_duration_cells(self, clock: &CounterClock) -> [Cell<'static>; 4] {
        let total_ns = clock.convert_duration_f64(self.total_ticks());
        let min_ns = clock.convert_duration_f64(self.min_ticks);
        let mean_ns = total_ns / self.stats.count as f64;
        let max_ns = clock.convert_duration_f64(self.stats.max_ns);
        [total_ns, min_ns, mean_ns, max_ns].map(|time_ns| Cell::Duration(time_ns.round() as i64))
    }

    /// Returns the variance in square microseconds.
    fn compute_variance(&self, clock: &CounterClock) -> f64 {
        let count = self.stats.count as f64;
        let mean_ticks = self.total_ticks() as f64 / count;
        let micros_per_tick = clock.convert_duration_f64(1) / 1e3;
        (self.sum_of_squares / count - mean_ticks.powi(2)).max(0.0) * micros_per_tick.powi(2)
    }

    fn compute_percentage(&self, grand_total_ticks: u64) -> f64 {
        if grand_total_ticks == 0 {
            return 0.0;
        }
        100.0 * self.total_ticks() as f64 / grand_total_ticks as f64
    }
}

/// Merges the `entries` that have the same key, and sorts them by descending total time.
fn group_by_key<K: Hash + Eq>(
    entries: impl Iterator<Item = (K, TickDistribution)>,
) -> Vec<(K, TickDistribution)> {
    let mut groups = IndexMap::<K, TickDistribution>::default();
    for (key, durations) in entries {
        groups.entry(key).or_default().merge(durations);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, durations)| Reverse(durations.total_ticks()));
    groups
}

fn sum_ticks<K>(groups: &[(K, TickDistribution)]) -> u64 {
    groups.iter().map(|(_, durations)| durations.total_ticks()).fold(0, u64::saturating_add)
}

/// Declares `api_statistic`, if any call is selected.
pub(super) fn declare_api_statistic<'a>(view: &'a LinkedView<'_>) -> Option<Table<'a>> {
    if !view.has_calls() {
        return None;
    }
    Some(Table::new_lazy(move |needs_rows: bool| {
        build_api_statistic(view, needs_rows.then(|| view.calls()))
    }))
}

fn build_api_statistic<'a>(
    view: &'a LinkedView<'_>,
    call_ids: Option<&IdList<ApiCall>>,
) -> Table<'a> {
    let calls = &view.linked.host.calls;
    let clock = &view.linked.dump.primary_directory().clock;
    let mut type_durations = vec![TickDistribution::default(); calls.types.len()];
    for call in call_ids.into_iter().flat_map(IdList::iter).map(|id| calls.get(id)) {
        let ticks = call.end.duration_since(call.start);
        type_durations[call.type_id.index()].merge(TickDistribution::from_ticks(ticks));
    }
    let keys = calls.types.iter().map(|call_type| (call_type.level, call_type.name));
    let entries = keys.zip(type_durations).filter(|(_, durations)| durations.stats.count > 0);
    let rows = group_by_key(entries);
    table!("api_statistic", ((level, name), durations) in rows, {
        let [total, min, mean, max] = durations.to_duration_cells(clock);
    }
        "Device_id": Text = "host",
        "Level": Text = Cell::from_code(level.name(), level.0),
        "API Name": Text = *name,
        "Time(us)": Duration = total,
        "Count": Integer = durations.stats.count,
        "Avg(us)": Duration = mean,
        "Min(us)": Duration = min,
        "Max(us)": Duration = max,
        "Variance": Real = Cell::Rounded(durations.compute_variance(clock)),
    )
}

/// Declares `op_statistic`, if any kernel has an op type.
pub(super) fn declare_op_statistic<'a>(view: &'a DeviceView<'_>) -> Option<Table<'a>> {
    iter_kernel_durations(view).next()?;
    Some(Table::new_lazy(move |needs_rows| {
        build_op_statistic(view.device, iter_kernel_durations(view).take_while(|_| needs_rows))
    }))
}

/// Iterates over the op type, core type and duration of each computing kernel that has an op type.
fn iter_kernel_durations(
    view: &DeviceView<'_>,
) -> impl Iterator<Item = ((StringId, Option<StringId>), TickDistribution)> {
    view.kernels().filter_map(|kernel| {
        let operator = kernel
            .operator()
            .filter(|operator| operator.engine != Some(EngineType::COMMUNICATION))?;
        let key = (operator.op_type?, operator.engine_name);
        Some((key, TickDistribution::from_ticks(kernel.task().duration_ticks())))
    })
}

fn build_op_statistic(
    device: &DeviceModel,
    entries: impl Iterator<Item = ((StringId, Option<StringId>), TickDistribution)>,
) -> Table<'_> {
    let rows = group_by_key(entries);
    let grand_total_ticks = sum_ticks(&rows);
    table!("op_statistic", ((op_type, core_type), durations) in rows, {
        let [total, min, mean, max] = durations.to_duration_cells(&device.clock);
    }
        "Device_id": Integer = device.id,
        "OP Type": Text = *op_type,
        "Core Type": Text = *core_type,
        "Count": Integer = durations.stats.count,
        "Total Time(us)": Duration = total,
        "Min Time(us)": Duration = min,
        "Avg Time(us)": Duration = mean,
        "Max Time(us)": Duration = max,
        "Ratio(%)": Real = Cell::Rounded(durations.compute_percentage(grand_total_ticks)),
    )
}

/// Declares `communication_statistic`, if any collective has a type. Level 0 records no types.
pub(super) fn declare_communication_statistic<'a>(view: &'a DeviceView<'_>) -> Option<Table<'a>> {
    iter_collective_durations(view).find(|(op_type, _)| op_type.is_some())?;
    Some(Table::new_lazy(move |needs_rows| {
        let entries = iter_collective_durations(view).take_while(|_| needs_rows);
        build_communication_statistic(view.device, entries)
    }))
}

/// Iterates over the type and duration of each collective that is not part of a fused operator.
fn iter_collective_durations(
    view: &DeviceView<'_>,
) -> impl Iterator<Item = (Option<StringId>, TickDistribution)> {
    let collectives = view.hccl_operators.iter().map(|&id| &view.device.hccl_operators[id]);
    collectives.filter(|collective| !collective.is_fused).map(|collective| {
        let op_type = view.linked.host.get_hccl_operator_info(collective.call).op_type;
        (op_type, TickDistribution::from_ticks(collective.end.duration_since(collective.start)))
    })
}

fn build_communication_statistic(
    device: &DeviceModel,
    entries: impl Iterator<Item = (Option<StringId>, TickDistribution)>,
) -> Table<'_> {
    let rows = group_by_key(entries);
    let grand_total_ticks = sum_ticks(&rows);
    table!("communication_statistic", (op_type, durations) in rows, {
        let [total, min, mean, max] = durations.to_duration_cells(&device.clock);
    }
        "Device_id": Integer = device.id,
        "OP Type": Text = *op_type,
        "Count": Integer = durations.stats.count,
        "Total Time(us)": Duration = total,
        "Min Time(us)": Duration = min,
        "Avg Time(us)": Duration = mean,
        "Max Time(us)": Duration = max,
        "Ratio(%)": Real = Cell::Rounded(durations.compute_percentage(grand_total_ticks)),
    )
}
