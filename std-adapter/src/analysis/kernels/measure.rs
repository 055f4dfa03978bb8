//! Reduces the kernels of one device to mergeable measurements.

use ascprof_core::code::EngineType;
use serde::{Deserialize, Serialize};

use super::distribution::DurationDistribution;
use super::executions::{Execution, ExecutionTable, KeySymbols, get_key_symbols};
use super::op_type::OpClass;
use super::{KernelGroup, KernelKey, KernelProperties, KernelUsage};
use crate::analysis::AnalysisOptions;
use crate::analysis::fusion::{FusibleSequence, find_sequences};
use crate::analysis::roofline::{DevicePeaks, KernelTensors, KernelWork};
use crate::base::parallel::join;
use crate::base::span::{append_interval, subtract_intervals};
use crate::base::statistics::sum_durations;
use crate::base::strings::ABSENT;
use crate::base::{IndexMap, Strings};
use crate::dataset::{Activity, DeviceDataset, KernelDescription, Pipe};

/// The measurements of a device's kernels that belong to no single kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KernelContext {
    pub peaks: DevicePeaks,
    pub sequences: Vec<FusibleSequence>,
    /// The time in which only the AI CPU worked, if the input has start times.
    pub exposed_ai_cpu_ns: Option<i64>,
    /// Whether the options exclude executions.
    pub is_subset: bool,
}

/// The executions that have one key.
struct KeyEntry {
    key: KernelKey,
    is_selected: bool,
    usage: KernelUsage,
}

/// Returns the usage of each kernel and shape on `device`, in the order of first execution, and
/// their executions, whose `group_index` refers to that list.
pub(crate) fn measure_kernels(
    device: &dyn DeviceDataset,
    strings: &Strings,
    options: &AnalysisOptions,
) -> (Vec<(KernelKey, KernelUsage)>, KernelContext, Vec<Execution>) {
    let table = ExecutionTable::from_device(device, options.skip_count);
    let peaks = DevicePeaks::new(device.describe_hardware(), &table.groups, options);
    let mut entries = IndexMap::<KeySymbols, KeyEntry>::default();
    let mut entry_indices = Vec::with_capacity(table.groups.len());
    for (description, group) in &table.groups {
        let slot = entries.entry(get_key_symbols(description));
        entry_indices.push(slot.index());
        let entry = slot.or_insert_with(|| {
            let key = KernelKey::from_description(description, strings);
            let is_selected = options.matches_kernel(&key.name);
            KeyEntry { key, is_selected, usage: KernelUsage::default() }
        });
        entry.usage.add_sums(&measure_group(description, group, &entry.key, &peaks, strings));
    }
    let mut context = KernelContext {
        peaks,
        is_subset: options.kernel_pattern.is_some() || options.skip_count > 0,
        ..KernelContext::default()
    };
    let (distributions, ()) = join(
        || collect_distributions(&table, &entries, &entry_indices),
        || {
            if device.operations().is_none() {
                return;
            }
            let selected_keys: Vec<_> = entry_indices
                .iter()
                .map(|&index| entries[index].is_selected.then_some(&entries[index].key))
                .collect();
            context.sequences = find_sequences(&table.executions, &selected_keys);
            context.exposed_ai_cpu_ns = Some(measure_exposed_ai_cpu(device, &table));
        },
    );
    let mut kernels = Vec::with_capacity(entries.len());
    let mut kernel_indices = Vec::with_capacity(entries.len());
    for (entry, distribution) in entries.into_values().zip(distributions) {
        kernel_indices.push(entry.is_selected.then_some(kernels.len() as u32));
        if entry.is_selected {
            kernels.push((entry.key, KernelUsage { distribution, ..entry.usage }));
        }
    }
    let mut executions = table.executions;
    executions.retain_mut(|execution| {
        let kernel_index = kernel_indices[entry_indices[execution.group_index as usize]];
        execution.group_index = kernel_index.unwrap_or(0);
        kernel_index.is_some()
    });
    (kernels, context, executions)
}

/// Returns the distribution of each of `entries`. `entry_indices` has the entry of each group.
fn collect_distributions(
    table: &ExecutionTable,
    entries: &IndexMap<KeySymbols, KeyEntry>,
    entry_indices: &[usize],
) -> Vec<Option<DurationDistribution>> {
    let mut durations_ns: Vec<_> =
        entries.values().map(|entry| Vec::with_capacity(entry.usage.time.count as usize)).collect();
    for execution in &table.executions {
        durations_ns[entry_indices[execution.group_index as usize]].push(execution.duration_ns);
    }
    durations_ns.into_iter().map(DurationDistribution::from_durations).collect()
}

fn measure_group(
    description: &KernelDescription,
    group: &KernelGroup,
    key: &KernelKey,
    peaks: &DevicePeaks,
    strings: &Strings,
) -> KernelUsage {
    let tensors = KernelTensors::new(description, &key.op_type, strings);
    let mut usage = KernelUsage {
        time: group.time,
        pipes_ns: group.pipes_ns,
        unmeasured_ns: group.unmeasured_ns,
        ..KernelUsage::default()
    };
    usage.properties.is_communication = group.is_communication;
    if group.is_communication || key.is_ai_cpu {
        return usage;
    }
    usage.work = KernelWork::new(&tensors, group, peaks);
    let wave = description.block_count.zip(peaks.count_cores(description.engine));
    let partial_wave = wave.filter(|&(block_count, core_count)| block_count % core_count != 0);
    let idle_share = partial_wave.map_or(0.0, compute_idle_core_share);
    usage.properties = KernelProperties {
        is_communication: false,
        may_use_cube: may_use_cube(description, group, key, peaks),
        unaligned_dimension: tensors.find_unaligned_dimension(),
        partial_wave,
        idle_core_ns: (group.time.total_ns as f64 * idle_share) as i64,
    };
    usage
}

/// Returns the fraction of all cores' time that is idle while blocks of equal length run in waves.
fn compute_idle_core_share((block_count, core_count): (u32, u32)) -> f64 {
    let slot_count = f64::from(block_count.div_ceil(core_count)) * f64::from(core_count);
    1.0 - f64::from(block_count) / slot_count
}

fn may_use_cube(
    description: &KernelDescription,
    group: &KernelGroup,
    key: &KernelKey,
    peaks: &DevicePeaks,
) -> bool {
    if let Some(class) = OpClass::from_op_type(&key.op_type) {
        return class.uses_cube();
    }
    if let Some((_, counters)) = &group.counter_sample {
        if let Some([cube_flop_count, _]) = counters.flop_counts {
            return cube_flop_count > 0.0;
        }
        if counters.pipe_busy_ns.is_some() {
            return group.pipes_ns[Pipe::Cube as usize] > 0;
        }
    }
    match description.engine {
        Some(EngineType::AI_CORE) => peaks.has_vector_cores(),
        Some(engine) => engine == EngineType::MIX_AIC,
        None => key.op_type == ABSENT,
    }
}

/// Returns the time in which an AI CPU kernel ran, and neither another kernel nor a collective.
fn measure_exposed_ai_cpu(device: &dyn DeviceDataset, table: &ExecutionTable) -> i64 {
    let ai_cpu_flags: Vec<_> = table.groups.keys().map(KernelDescription::is_ai_cpu).collect();
    if !ai_cpu_flags.contains(&true) {
        return 0;
    }
    let mut ai_cpu_ranges = Vec::new();
    let mut core_ranges = Vec::new();
    for execution in &table.executions {
        let is_ai_cpu = ai_cpu_flags[execution.group_index as usize];
        let ranges = if is_ai_cpu { &mut ai_cpu_ranges } else { &mut core_ranges };
        let end = execution.start.saturating_add(execution.duration_ns);
        append_interval(ranges, execution.start..end);
    }
    let without_cores = subtract_intervals(&ai_cpu_ranges, &core_ranges);
    let exposed =
        subtract_intervals(&without_cores, device.activity_ranges(Activity::Communication));
    sum_durations(exposed.iter().map(|range| range.end.duration_since(range.start)))
}
