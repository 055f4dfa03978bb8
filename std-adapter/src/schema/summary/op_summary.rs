//! `op_summary`: a row for each execution of a kernel or an HCCL operator.

use ascprof_core::pmu::{Core, Metric};

use crate::base::id::Id;
use crate::model::{CoreCounters, DeviceTask, PmuColumn, PmuLayout, PmuUnit};
use crate::select::{DeviceView, OperationId};
use crate::table::round_to_thousandths;
use crate::table::{Cell, Column, ColumnKind, Table, table};

pub(super) fn declare_table<'a>(view: &'a DeviceView<'_>) -> Table<'a> {
    let DeviceView { linked, device, .. } = *view;
    let table = table!("op_summary", operation in &view.operations, {
        let (task, collective, start, end) = match operation.id {
            OperationId::Kernel(id) => (Some(&device.tasks[id]), None, device.tasks[id].start, device.tasks[id].end),
            OperationId::HcclOperator(id) => {
                let hccl_operator = &device.hccl_operators[id];
                (None, Some((hccl_operator, linked.host.get_hccl_operator_info(hccl_operator.call))), hccl_operator.start, hccl_operator.end)
            }
        };
        let operator = task.and_then(|task| linked.get_operator(task));
        let inputs = operator.and_then(|operator| operator.inputs);
        let outputs = operator.and_then(|operator| operator.outputs);
        let start = device.clock.convert_timestamp(start);
        let end = device.clock.convert_timestamp(end);
    }
        "Device_id": Integer = device.id,
        "Model ID": Integer = task.map(|task| linked.get_model_id(task)).or(collective.map(|(_, info)| info.model_id)),
        "Task ID": Integer = task.map(|task| task.id),
        "Stream ID": Integer = task.map(|task| task.stream_id),
        "Op Name": Text = collective.map(|(hccl_operator, _)| hccl_operator.name).or(operator.and_then(|operator| operator.name)),
        "OP Type": Text = collective.and_then(|(_, info)| info.op_type).or(operator.and_then(|operator| operator.op_type)),
        "OP State": Text = operator.and_then(|operator| operator.state),
        "Task Type": Text = collective.map_or(operator.and_then(|operator| operator.engine_name).into(), |_| Cell::Static("COMMUNICATION")),
        "Task Start Time(us)": Time = start,
        "Task Duration(us)": Duration = Cell::Duration(end.duration_since(start)),
        "Task Wait Time(us)": Duration = Cell::Duration(operation.wait_ns),
        "Block Num": Integer = operator.map_or(0, |operator| operator.blocks),
        "Mix Block Num": Integer = task.map(|_| operator.map_or(0, |operator| operator.mix_blocks)),
        "HF32 Eligible": Text = operator.and_then(|operator| operator.hf32),
        "Input Shapes": Text = inputs.map(|tensors| tensors.shapes),
        "Input Data Types": Text = inputs.map(|tensors| tensors.data_types),
        "Input Formats": Text = inputs.map(|tensors| tensors.formats),
        "Output Shapes": Text = outputs.map(|tensors| tensors.shapes),
        "Output Data Types": Text = outputs.map(|tensors| tensors.data_types),
        "Output Formats": Text = outputs.map(|tensors| tensors.formats),
        "Context ID": Integer = task.and_then(|task| task.context),
    );
    let table = match &device.pmu {
        Some(pmu) => append_metric_columns(table, view, &pmu.layout),
        None => table,
    };
    append_block_dim_columns(table)
}

/// Returns the task of the operation at `index`, or `None` for an HCCL operator.
#[inline]
fn get_kernel_task<'a>(
    view: &DeviceView<'a>,
    index: usize,
) -> Option<(Id<DeviceTask>, &'a DeviceTask)> {
    match view.operations[index].id {
        OperationId::Kernel(id) => Some((id, &view.device.tasks[id])),
        OperationId::HcclOperator(_) => None,
    }
}

/// Repeats `Block Num` and `Mix Block Num` under the names that CANN up to 8.5 writes.
fn append_block_dim_columns(table: Table<'_>) -> Table<'_> {
    let Some(source_indices) = table.find_columns(["Block Num", "Mix Block Num"]) else {
        return table;
    };
    let column_count = table.columns.len();
    let columns = ["Block Dim", "Mix Block Dim"].map(|name| Column::new(name, ColumnKind::Integer));
    table.append_columns(columns, move |_, cells| {
        let row_start = cells.len() - column_count;
        for index in source_indices {
            cells.push(cells[row_start + index]);
        }
    })
}

fn append_metric_columns<'a>(
    table: Table<'a>,
    view: &'a DeviceView<'_>,
    layout: &'a PmuLayout,
) -> Table<'a> {
    let DeviceView { linked, device, .. } = *view;
    let metrics = MetricColumns::new(layout, device.frequency.nominal_hertz);
    let columns = metrics.declare_columns();
    let column_count = columns.len();
    table.append_columns(columns, move |index, cells| {
        let end = cells.len() + column_count;
        if let Some((id, task)) = get_kernel_task(view, index)
            && let Some(cores) = device.read_counters(id, linked.get_operator(task))
        {
            let times = device.get_interval(task);
            metrics.append_cells(&cores, times.end.duration_since(times.start), cells);
        }
        cells.resize(end, Cell::Null);
    })
}

/// The columns that are derived from PMU counters.
#[derive(Clone)]
struct MetricColumns<'a> {
    visible_columns: Vec<&'a PmuColumn>,
    /// The cells of a row in which no core ran. Usually one of the two core types is idle.
    idle_cells: Vec<Cell<'static>>,
    /// For each core type, the cells that are computed if it ran.
    computed_cells: [Vec<ComputedCell<'a>>; 2],
    /// The ratios of the load pipe, the cube unit and the vector unit, where one core has all three.
    pipes: Option<[&'a PmuColumn; 3]>,
    /// The total cycles per nanosecond of all cube cores, if their utilization was measured.
    cube_capacity: Option<f64>,
}

#[derive(Clone)]
struct ComputedCell<'a> {
    index: usize,
    column: &'a PmuColumn,
    unit: PmuUnit,
    /// Whether it is the ratio of a pipe, whose time is in the preceding cell.
    has_time_cell: bool,
}

impl<'a> MetricColumns<'a> {
    fn new(layout: &'a PmuLayout, hertz: u64) -> Self {
        let [load, cube, vector] =
            Metric::MEMORY_BOUND_OPERANDS.map(|metrics| layout.find_column(&metrics));
        let pipes = match (load, cube, vector) {
            (Some(load), Some(cube), Some(vector)) if !layout.has_split_cores => {
                Some([load, cube, vector])
            }
            _ => None,
        };
        let capacity = hertz as f64 / 1e9 * f64::from(layout.core_counts[Core::Cube as usize]);
        let all_columns = layout.columns.iter().chain(&layout.derived_columns);
        let visible_columns: Vec<_> =
            all_columns.filter(|column| column.heading.is_some()).collect();
        let mut idle_cells = vec![Cell::Null; visible_columns.len()];
        let mut computed_cells = [Vec::new(), Vec::new()];
        for (index, &column) in visible_columns.iter().enumerate() {
            if column.is_meaningless {
                continue;
            }
            let unit = column.unit();
            idle_cells[index] = create_metric_cell(column.evaluate(&Default::default()), unit);
            if !column.is_pipe_time() {
                let has_time_cell =
                    visible_columns[..index].last().is_some_and(|last| last.is_pipe_time());
                computed_cells[column.core as usize].push(ComputedCell {
                    index,
                    column,
                    unit,
                    has_time_cell,
                });
            }
        }
        Self {
            visible_columns,
            idle_cells,
            computed_cells,
            pipes,
            cube_capacity: layout
                .find_column(&[Metric::MacRatio, Metric::MacRatioExtra])
                .map(|_| capacity),
        }
    }

    fn declare_columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for column in &self.visible_columns {
            let Some(heading) = &column.heading else { continue };
            let kind = match column.unit() {
                PmuUnit::Time => ColumnKind::Duration,
                PmuUnit::Count => ColumnKind::Integer,
                PmuUnit::Real => ColumnKind::Real,
            };
            columns.push(Column::new(heading.clone(), kind));
        }
        if self.pipes.is_some() {
            columns.push(Column::new("memory_bound", ColumnKind::Real));
        }
        if self.cube_capacity.is_some() {
            columns.push(Column::new("cube_utilization(%)", ColumnKind::Real));
        }
        columns
    }

    #[inline]
    fn append_cells(&self, cores: &[CoreCounters; 2], duration: i64, cells: &mut Vec<Cell<'_>>) {
        let start_index = cells.len();
        cells.extend_from_slice(&self.idle_cells);
        let row = &mut cells[start_index..];
        for (core, computed_cells) in
            cores.iter().zip(&self.computed_cells).filter(|(core, _)| !core.is_idle())
        {
            for &ComputedCell { index, column, unit, has_time_cell } in computed_cells {
                let value = column.evaluate(cores);
                row[index] = create_metric_cell(value, unit);
                if has_time_cell {
                    row[index - 1] = create_metric_cell(value * core.nanos, PmuUnit::Time);
                }
            }
        }
        if let Some(pipes) = self.pipes {
            cells.push(compute_memory_bound(pipes.map(|pipe| pipe.evaluate(cores))));
        }
        if let Some(capacity) = self.cube_capacity {
            let used_cycles = cores[Core::Cube as usize].counters.cycles as f64;
            let available_cycles = capacity * duration as f64;
            // A core that holds both units also counts cycles in which only its vector unit works.
            let is_idle = self.pipes.is_some_and(|[_, cube, _]| cube.evaluate(cores) == 0.0);
            let utilization = if available_cycles > 0.0 && !is_idle {
                100.0 * used_cycles / available_cycles
            } else {
                0.0
            };
            cells.push(Cell::Rounded(utilization));
        }
    }
}

#[inline(always)]
fn create_metric_cell(value: f64, unit: PmuUnit) -> Cell<'static> {
    match unit {
        PmuUnit::Time => Cell::Duration((value + 0.5) as i64),
        PmuUnit::Count => Cell::Integer(value as i64),
        PmuUnit::Real => Cell::Rounded(value),
    }
}

/// Divides the load pipe's ratio by the larger of the cube and vector ratios. As in msprof, it
/// rounds `ratios` as they are printed, so that the cells of a row are consistent.
#[inline]
pub(crate) fn compute_memory_bound(ratios: [f64; 3]) -> Cell<'static> {
    let [load, cube, vector] = ratios.map(round_to_thousandths);
    let compute_ratio = cube.max(vector);
    if compute_ratio > 0.0 { Cell::Rounded(load / compute_ratio) } else { Cell::Null }
}
