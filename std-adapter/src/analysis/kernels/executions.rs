//! Reads the kernel rows of a device once, and groups them by description.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::usage::add_pipe_times;
use crate::analysis::roofline::CounterSums;
use crate::base::parallel::run_ordered_on_ranges;
use crate::base::{DurationStats, IndexMap, Map, StringId};
use crate::dataset::{
    DeviceDataset, KernelCounters, KernelDescription, KernelRow, OperationKind, OperationRow, Pipe,
    RowSource,
};

/// One execution of a kernel. `stream_id` and `start` are 0 if the input has none.
#[derive(Clone, Copy)]
pub(crate) struct Execution {
    /// The index in [`ExecutionTable::groups`].
    pub group_index: u32,
    pub stream_id: u32,
    pub start: Nanos,
    pub duration_ns: i64,
}

/// The sums over the executions that have one description.
#[derive(Default)]
pub(crate) struct KernelGroup {
    pub time: DurationStats,
    pub pipes_ns: [i64; Pipe::ALL.len()],
    /// The duration of the executions that `pipes_ns` does not cover.
    pub unmeasured_ns: i64,
    pub is_communication: bool,
    pub counter_sums: CounterSums,
    /// The duration and the counters of the first execution that has counters.
    pub counter_sample: Option<(i64, KernelCounters)>,
}

impl KernelGroup {
    #[inline]
    fn add_row(&mut self, row: &KernelRow) {
        self.time.merge(DurationStats::from_duration(row.duration_ns));
        match row.counters.as_ref().and_then(|counters| counters.pipe_busy_ns) {
            Some(pipes_ns) => add_pipe_times(&mut self.pipes_ns, pipes_ns),
            None => self.unmeasured_ns = self.unmeasured_ns.saturating_add(row.duration_ns),
        }
        if let Some(counters) = &row.counters {
            self.counter_sums.add_execution(counters, row.duration_ns);
            self.counter_sample.get_or_insert((row.duration_ns, *counters));
        }
    }

    fn merge(&mut self, other: &Self) {
        self.time.merge(other.time);
        add_pipe_times(&mut self.pipes_ns, other.pipes_ns);
        self.unmeasured_ns = self.unmeasured_ns.saturating_add(other.unmeasured_ns);
        self.is_communication |= other.is_communication;
        self.counter_sums.merge(&other.counter_sums);
        self.counter_sample = self.counter_sample.or(other.counter_sample);
    }
}

/// The kernels of a device.
#[derive(Default)]
pub(super) struct ExecutionTable {
    pub groups: IndexMap<KernelDescription, KernelGroup>,
    /// By start time, if the input has start times.
    pub executions: Vec<Execution>,
}

impl ExecutionTable {
    /// Reads the kernels of `device`, without the first `skip_count` executions of each key.
    pub fn from_device(device: &dyn DeviceDataset, skip_count: u64) -> Self {
        let rows = device.kernels().unwrap_or_default();
        let operations = device.operations().unwrap_or_default();
        let skip_flags = flag_skipped_rows(&rows, skip_count);
        let mut table = Self::default();
        table.executions.reserve_exact(rows.index_count());
        // In a graph, nearly every row of a chunk has its own group, so few chunks may be in memory.
        run_ordered_on_ranges(
            rows.index_count(),
            |indices, chunk: &mut Self| {
                chunk.add_rows(&rows, &operations, &skip_flags, indices.clone())
            },
            |chunk| table.append_chunk(chunk),
        );
        table
    }

    fn add_rows(
        &mut self,
        rows: &RowSource<'_, KernelRow>,
        operations: &RowSource<'_, OperationRow>,
        skip_flags: &[bool],
        indices: Range<usize>,
    ) {
        for index in indices.filter(|&index| skip_flags.get(index) != Some(&true)) {
            let Some(row) = rows.get(index) else { continue };
            let entry = self.groups.entry(row.description);
            let mut execution = Execution {
                group_index: entry.index() as u32,
                stream_id: 0,
                start: Nanos(0),
                duration_ns: row.duration_ns,
            };
            let group = entry.or_default();
            group.add_row(&row);
            if let Some(operation) = operations.get(index) {
                group.is_communication |= operation.kind == OperationKind::CommunicationKernel;
                execution.stream_id = operation.stream_id.unwrap_or(0);
                execution.start = operation.start;
            }
            self.executions.push(execution);
        }
    }

    /// Moves the contents of `chunk`, whose rows follow those of `self`, into `self`.
    fn append_chunk(&mut self, chunk: &mut Self) {
        let mut group_indices = Vec::with_capacity(chunk.groups.len());
        for (description, group) in &chunk.groups {
            let entry = self.groups.entry(*description);
            group_indices.push(entry.index() as u32);
            entry.or_default().merge(group);
        }
        chunk.groups.clear();
        self.executions.extend(chunk.executions.drain(..).map(|execution| Execution {
            group_index: group_indices[execution.group_index as usize],
            ..execution
        }));
    }
}

/// The fields of a [`KernelKey`](super::KernelKey), before the strings are looked up.
pub(super) type KeySymbols = ([Option<StringId>; 4], bool);

pub(super) fn get_key_symbols(kernel: &KernelDescription) -> KeySymbols {
    let symbols = [kernel.name, kernel.op_type, kernel.input_shapes, kernel.input_data_types];
    (symbols, kernel.is_ai_cpu())
}

/// Returns whether each row is among the first `skip_count` of its key. Empty if none is.
fn flag_skipped_rows(rows: &RowSource<'_, KernelRow>, skip_count: u64) -> Vec<bool> {
    if skip_count == 0 {
        return Vec::new();
    }
    let mut run_counts = Map::<_, u64>::default();
    let mut flags = vec![false; rows.index_count()];
    for (index, is_skipped) in flags.iter_mut().enumerate() {
        let Some(row) = rows.get(index) else { continue };
        let run_count = run_counts.entry(get_key_symbols(&row.description)).or_default();
        *run_count += 1;
        *is_skipped = *run_count <= skip_count;
    }
    flags
}
