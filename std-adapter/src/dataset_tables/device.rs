//! The tables of the devices: `kernels`, `collectives` and `steps`.

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use crate::analysis::breakdown::TimeBreakdown;
use crate::analysis::kernels::op_type::parse_op_type;
use crate::analysis::steps::{list_models, measure_steps};
use crate::base::{StringId, Strings};
use crate::dataset::{
    Dataset, DeviceDataset, LaunchSource, Pipe, ReportedStepRow, RowSource, StepRow, StepSource,
};
use crate::table::{Cell, Table, table};

/// Concatenates the rows that `create_rows` returns for each device, each with its device id.
fn concatenate_devices<'a, R: 'a>(
    dataset: &'a dyn Dataset,
    create_rows: impl Fn(&'a dyn DeviceDataset) -> RowSource<'a, R>,
) -> RowSource<'a, (u16, R)> {
    let mut parts = Vec::new();
    let mut index_count = 0;
    for device in dataset.list_devices() {
        let rows = create_rows(device);
        let first_index = index_count;
        index_count += rows.index_count();
        parts.push((first_index, device.device_id(), rows));
    }
    RowSource::new(index_count, move |index| {
        let (first_index, device_id, rows) = parts.iter().rfind(|part| part.0 <= index)?;
        Some((*device_id, rows.get(index - first_index)?))
    })
}

/// The steps that `summary` reports for a device, by end time.
struct StepIndex(Vec<StepRow>);

impl StepIndex {
    fn new(device: &dyn DeviceDataset) -> Self {
        let model_id = list_models(device).pop();
        let steps = device.steps().unwrap_or_default();
        Self(steps.iter().filter(|step| Some(step.model_id) == model_id).collect())
    }

    fn find_step_number(&self, time: Nanos) -> Option<u64> {
        let step = self.0.get(self.0.partition_point(|step| step.time_range.end <= time))?;
        step.time_range.contains(&time).then_some(step.number)
    }
}

/// Returns a list of tensor properties without msprof's quotes, or null if it is empty.
fn format_tensor_list(strings: &Strings, id: Option<StringId>) -> Option<Cell<'_>> {
    let text = strings.get(id)?.trim_matches('"');
    (!text.is_empty()).then_some(Cell::Text(text))
}

pub(super) fn declare_kernels(dataset: &dyn Dataset) -> Table<'_> {
    let strings = dataset.strings();
    let rows = concatenate_devices(dataset, |device| {
        let kernels = device.kernels().unwrap_or_default();
        let operations = device.operations().unwrap_or_default();
        let steps = StepIndex::new(device);
        RowSource::new(kernels.index_count(), move |index| {
            let kernel = kernels.get(index)?;
            let operation = operations.get(index);
            let step = operation.as_ref().and_then(|row| steps.find_step_number(row.start));
            Some((kernel, operation, step))
        })
    });
    table! {
        "kernels", index < rows.index_count(), {
            let Some((device_id, (kernel, operation, step))) = rows.get(index) else { return };
            let operation = operation.as_ref();
            let description = kernel.description;
            let op_type = strings
                .get(description.op_type)
                .or_else(|| parse_op_type(strings.get(description.name)?));
            let launch_time = match operation.map(|row| row.launch) {
                Some(LaunchSource::ApiCall { time, .. }) => Some(time),
                _ => None,
            };
            let busy_ns = kernel.counters.and_then(|counters| counters.pipe_busy_ns);
        }
        "device": Integer = device_id,
        "name": Text = description.name,
        "op_type": Text = op_type.map(Cell::Text),
        "shapes": Text = format_tensor_list(strings, description.input_shapes),
        "start_ns": Time = operation.map(|row| row.start),
        "duration_ns": Integer = kernel.duration_ns,
        "step": Integer = step,
        "stream": Integer = operation.and_then(|row| row.stream_id),
        "launch_ns": Time = launch_time,
        "engine": Text = description.engine.and_then(|engine| engine.name()),
        "blocks": Integer = description.block_count,
        "data_types": Text = format_tensor_list(strings, description.input_data_types),
        "formats": Text = format_tensor_list(strings, description.input_formats),
        "output_shapes": Text = format_tensor_list(strings, description.output_shapes),
        "output_data_types": Text = format_tensor_list(strings, description.output_data_types),
        "output_formats": Text = format_tensor_list(strings, description.output_formats),
        "cube_ns": Integer = busy_ns.map(|times| times[Pipe::Cube as usize]),
        "vector_ns": Integer = busy_ns.map(|times| times[Pipe::Vector as usize]),
        "scalar_ns": Integer = busy_ns.map(|times| times[Pipe::Scalar as usize]),
        "mte1_ns": Integer = busy_ns.map(|times| times[Pipe::Mte1 as usize]),
        "mte2_ns": Integer = busy_ns.map(|times| times[Pipe::Mte2 as usize]),
        "mte3_ns": Integer = busy_ns.map(|times| times[Pipe::Mte3 as usize]),
        "fixpipe_ns": Integer = busy_ns.map(|times| times[Pipe::Fixpipe as usize]),
    }
}

/// A collective from its own row, or else from the vendor's `communication.json`.
struct CollectiveEntry {
    name: StringId,
    op_type: Option<StringId>,
    group: Option<u64>,
    start: Nanos,
    duration_ns: i64,
    step: Option<u64>,
    size_bytes: Option<u64>,
    rank_count: Option<u32>,
    is_fused: Option<bool>,
}

fn create_collective_entries(device: &dyn DeviceDataset) -> RowSource<'_, CollectiveEntry> {
    if let Some(rows) = device.collectives().filter(|rows| rows.index_count() > 0) {
        let steps = StepIndex::new(device);
        return RowSource::new(rows.index_count(), move |index| {
            let row = rows.get(index)?;
            Some(CollectiveEntry {
                name: row.name,
                op_type: Some(row.op_type),
                group: row.group,
                start: row.time_range.start,
                duration_ns: row.duration_ns,
                step: steps.find_step_number(row.time_range.start),
                size_bytes: row.size_bytes,
                rank_count: row.rank_count,
                is_fused: Some(row.is_fused),
            })
        });
    }
    let rows = device.reported_collectives().unwrap_or_default();
    RowSource::new(rows.index_count(), move |index| {
        let row = rows.get(index)?;
        Some(CollectiveEntry {
            name: row.name,
            op_type: None,
            group: row.group,
            start: row.start,
            duration_ns: row.cost.times.elapsed.round() as i64,
            step: row.step,
            size_bytes: None,
            rank_count: None,
            is_fused: None,
        })
    })
}

pub(super) fn declare_collectives(dataset: &dyn Dataset) -> Table<'_> {
    let rows = concatenate_devices(dataset, create_collective_entries);
    table! {
        "collectives", index < rows.index_count(), {
            let Some((device_id, collective)) = rows.get(index) else { return };
        }
        "device": Integer = device_id,
        "name": Text = collective.name,
        "op_type": Text = collective.op_type,
        "group_id": Integer = collective.group,
        "start_ns": Time = collective.start,
        "duration_ns": Integer = collective.duration_ns,
        "step": Integer = collective.step,
        "size_bytes": Integer = collective.size_bytes,
        "rank_count": Integer = collective.rank_count,
        "is_fused": Integer = collective.is_fused,
    }
}

/// A step with its time range, or else a row of the vendor's `step_trace_time.csv`.
#[derive(Clone)]
struct StepEntry {
    number: u64,
    model_id: Option<u64>,
    source: StepSource,
    start: Option<Nanos>,
    duration_ns: i64,
    breakdown: Option<TimeBreakdown>,
}

impl StepEntry {
    fn from_reported(row: ReportedStepRow) -> Option<Self> {
        let ReportedStepRow { computing_ns, exposed_communication_ns, idle_ns, .. } = row;
        let breakdown = TimeBreakdown { computing_ns, exposed_communication_ns, idle_ns };
        Some(Self {
            number: row.number?,
            model_id: None,
            source: StepSource::Torch,
            start: None,
            duration_ns: breakdown.total_ns(),
            breakdown: Some(breakdown),
        })
    }
}

fn create_step_entries(device: &dyn DeviceDataset) -> RowSource<'_, StepEntry> {
    let steps = device.steps().unwrap_or_default();
    let mut entries = Vec::new();
    for model_id in list_models(device) {
        let model_steps = steps.iter().filter(|step| step.model_id == model_id);
        for (step, timing) in model_steps.zip(measure_steps(device, model_id)) {
            entries.push(StepEntry {
                number: step.number,
                model_id: Some(model_id).filter(|&id| id != u64::from(NO_ID)),
                source: device.step_source(),
                start: Some(step.time_range.start),
                duration_ns: timing.duration_ns,
                breakdown: timing.split,
            });
        }
    }
    if entries.is_empty() {
        let reported_steps = device.reported_steps().unwrap_or_default();
        entries.extend(reported_steps.iter().filter_map(StepEntry::from_reported));
    }
    RowSource::new(entries.len(), move |index| Some(entries[index].clone()))
}

pub(super) fn declare_steps(dataset: &dyn Dataset) -> Table<'_> {
    let rows = concatenate_devices(dataset, create_step_entries);
    table! {
        "steps", index < rows.index_count(), {
            let Some((device_id, step)) = rows.get(index) else { return };
            let source = match step.source {
                StepSource::Marks => "marks",
                StepSource::Torch => "torch",
                StepSource::Inferred => "inferred",
            };
        }
        "device": Integer = device_id,
        "step": Integer = step.number,
        "model_id": Integer = step.model_id,
        "source": Text = source,
        "start_ns": Time = step.start,
        "duration_ns": Integer = step.duration_ns,
        "computing_ns": Integer = step.breakdown.map(|time| time.computing_ns),
        "exposed_communication_ns": Integer = step.breakdown.map(|time| time.exposed_communication_ns),
        "idle_ns": Integer = step.breakdown.map(|time| time.idle_ns),
    }
}
