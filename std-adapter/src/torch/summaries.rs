//! torch_npu's CSV tables: those of PyTorch's records, and those derived from msprof's tables.

use std::sync::LazyLock;

use super::TorchRecords;
use super::durations::{RangeDeviceTime, RangeDurations};
use super::selection::TorchSelection;
use crate::base::id::Id;
use crate::dataset::STEP_PREFIX;
use crate::schema::summary::layouts::{npu_mem, npu_module_mem, op_summary};
use crate::select::LinkedView;
use crate::table::{Cell, Column, ColumnKind, Table, table};

const BYTES_PER_KILOBYTE: f64 = 1024.0;
const KILOBYTES_PER_MEGABYTE: f64 = 1024.0;

/// The columns of `op_summary` that `kernel_details` renames: the index and the new name.
const RENAMED_KERNEL_COLUMNS: [(usize, &str); 6] = [
    (op_summary::OP_NAME, "Name"),
    (op_summary::OP_TYPE, "Type"),
    (op_summary::TASK_TYPE, "Accelerator Core"),
    (op_summary::START_TIME, "Start Time(us)"),
    (op_summary::DURATION, "Duration(us)"),
    (op_summary::WAIT_TIME, "Wait Time(us)"),
];

/// The column names of `StepTimeRow::durations` in `step_trace_time`.
const STEP_DURATION_COLUMNS: [&str; 9] = [
    "Computing",
    "Communication(Not Overlapped)",
    "Overlapped",
    "Communication",
    "Free",
    "Stage",
    "Bubble",
    "Communication(Not Overlapped and Exclude Receive)",
    "Preparing",
];

impl TorchRecords {
    /// Returns torch_npu's tables, and those of `msprof_tables` that they do not replace.
    pub(crate) fn declare_summaries<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        selection: &'a TorchSelection,
        msprof_tables: impl Iterator<Item = Table<'a>>,
    ) -> Vec<Table<'a>> {
        let mut tables = Vec::new();
        for mut table in msprof_tables {
            match &*table.name {
                op_summary::TABLE_NAME => table = derive_kernel_details(view, selection, table),
                npu_module_mem::TABLE_NAME => table = derive_module_memory(table),
                npu_mem::TABLE_NAME => table = self.derive_application_memory(selection, table),
                "aicpu" => table.name = "data_preprocess".into(),
                // torch_npu's tables of these names include the graph engine's rows.
                "operator_memory" | "memory_record" => continue,
                _ => {}
            }
            tables.push(table);
        }
        tables.extend([
            self.declare_operator_details(view, selection),
            declare_step_trace_time(view, selection),
            self.declare_operator_memory(selection),
            self.declare_memory_record(selection),
        ]);
        tables
    }

    fn declare_operator_details<'a>(
        &'a self,
        view: &LinkedView<'_>,
        selection: &'a TorchSelection,
    ) -> Table<'a> {
        let ranges = &self.ranges;
        // Lazy, because a caller that reads only one table still declares all of them.
        let durations = LazyLock::new(|| RangeDurations::new(&ranges.entries, &selection.tasks));
        let is_step =
            ranges.create_name_filter(&view.linked.strings, |name| name.contains(STEP_PREFIX));
        table!("operator_details", range in &ranges.entries, at index, {
            let range_id = Id::new(index);
            if !selection.contains_range(range_id) || is_step(range) {
                return;
            }
            let attributes = ranges.get_attributes(range);
            let host_self_ns = range.duration_ns() - durations.get_child_duration_ns(range_id);
            let RangeDeviceTime { exclusive, inclusive } = durations.get_device_time(range_id);
        }
            "Name": Text = attributes.name,
            "Input Shapes": Text = to_cell_or_blank(attributes.shapes),
            "Call Stack": Text = to_cell_or_blank(attributes.stack),
            "Host Self Duration(us)": Duration = Cell::Duration(host_self_ns.max(0)),
            "Host Total Duration(us)": Duration = Cell::Duration(range.duration_ns()),
            "Device Self Duration(us)": Duration = Cell::Duration(exclusive.all_ns),
            "Device Total Duration(us)": Duration = Cell::Duration(inclusive.all_ns),
            "Device Self Duration With AICore(us)": Duration = Cell::Duration(exclusive.ai_core_ns),
            "Device Total Duration With AICore(us)": Duration = Cell::Duration(inclusive.ai_core_ns),
        )
    }

    fn declare_operator_memory<'a>(&'a self, selection: &'a TorchSelection) -> Table<'a> {
        let memory = &self.memory;
        table!("operator_memory", block in &memory.blocks, {
            let Some(lifetime) = memory.get_lifetime(selection, block) else { return };
            let allocation = lifetime.allocation_totals;
            let release = lifetime.release_totals;
            let duration = lifetime.create_duration_cell(lifetime.release_time);
            let active_duration = lifetime.create_duration_cell(lifetime.active_release_time);
        }
            "Name": Text = to_cell_or_blank(block.owner),
            "Size(KB)": Real = block.size as f64 / BYTES_PER_KILOBYTE,
            "Allocation Time(us)": Time = allocation.time,
            "Release Time(us)": Time = to_cell_or_blank(lifetime.release_time),
            "Active Release Time(us)": Time = to_cell_or_blank(lifetime.active_release_time),
            "Duration(us)": Duration = to_cell_or_blank(duration),
            "Active Duration(us)": Duration = to_cell_or_blank(active_duration),
            "Allocation Total Allocated(MB)": Real = to_megabytes(allocation.allocated_bytes),
            "Allocation Total Reserved(MB)": Real = to_megabytes(allocation.reserved_bytes),
            "Allocation Total Active(MB)": Real = to_megabytes(allocation.active_bytes),
            "Release Total Allocated(MB)": Real = to_megabytes(release.map(|totals| totals.allocated_bytes)),
            "Release Total Reserved(MB)": Real = to_megabytes(release.map(|totals| totals.reserved_bytes)),
            "Release Total Active(MB)": Real = to_megabytes(release.and_then(|totals| totals.active_bytes)),
            "Stream Ptr": Integer = to_cell_or_blank(allocation.stream_pointer),
            "Device Type": Text = memory.device_names[&allocation.device_id],
        )
    }

    fn declare_memory_record<'a>(&'a self, selection: &'a TorchSelection) -> Table<'a> {
        let memory = &self.memory;
        table!("memory_record", row_index < memory.row_count(), {
            let Some(totals) = memory.get_row_totals(selection, row_index) else { return };
        }
            "Component": Text = memory.component_names[totals.component as usize],
            "Timestamp(us)": Time = totals.time,
            "Total Allocated(MB)": Real = to_megabytes(totals.allocated_bytes),
            "Total Reserved(MB)": Real = to_megabytes(totals.reserved_bytes),
            "Total Active(MB)": Real = to_megabytes(totals.active_bytes),
            "Stream Ptr": Integer = to_cell_or_blank(totals.stream_pointer),
            "Device Type": Text = memory.device_names[&totals.device_id],
        )
    }

    /// Converts the rows of `npu_mem` for the memory that the driver assigned to the process into
    /// rows of `memory_record`.
    fn derive_application_memory<'a>(
        &'a self,
        selection: &'a TorchSelection,
        table: Table<'a>,
    ) -> Table<'a> {
        let Table { name, columns, .. } = self.declare_memory_record(selection);
        table.map_rows(name, columns, move |row, cells| {
            let owner = row[npu_mem::OWNER];
            let Cell::Static(npu_mem::APPLICATION_OWNER) = owner else { return };
            let Cell::Integer(device_id) = row[npu_mem::DEVICE_ID] else { return };
            let device_name = self.memory.device_names.get(&(device_id as u16)).copied();
            cells.extend([
                owner,
                row[npu_mem::TIMESTAMP],
                Cell::Blank,
                convert_kilobytes_to_megabytes(row[npu_mem::TOTAL_KILOBYTES]),
                Cell::Blank,
                Cell::Blank,
                device_name.into(),
            ]);
        })
    }
}

/// Converts `op_summary` to `kernel_details`, which starts with `Step Id` if there are steps.
fn derive_kernel_details<'a>(
    view: &'a LinkedView<'_>,
    selection: &'a TorchSelection,
    mut table: Table<'a>,
) -> Table<'a> {
    for (index, name) in RENAMED_KERNEL_COLUMNS {
        table.columns[index].name = name.into();
    }
    table.name = "kernel_details".into();
    if selection.steps.iter().flatten().all(|step| step.number.is_none()) {
        return table;
    }
    let name = table.name.clone();
    let mut columns = vec![Column::new("Step Id", ColumnKind::Integer)];
    columns.extend_from_slice(&table.columns);
    table.map_rows(name, columns, move |row, cells| {
        cells.push(to_cell_or_blank(find_step_number(view, selection, row)));
        cells.extend_from_slice(row);
    })
}

/// Returns the number of the step in which the `op_summary` row `row` starts.
#[inline]
fn find_step_number(
    view: &LinkedView<'_>,
    selection: &TorchSelection,
    row: &[Cell<'_>],
) -> Option<u64> {
    let Cell::Time(start_time) = row[op_summary::START_TIME] else { return None };
    let device_id = row[op_summary::DEVICE_ID];
    let device_index = view.devices.iter().position(|device| device_id == device.id().into())?;
    let step_index = selection.find_step_index(device_index, start_time)?;
    selection.steps[device_index][step_index].number
}

/// Converts the reserved size of `npu_module_mem` to megabytes.
fn derive_module_memory(table: Table<'_>) -> Table<'_> {
    let size_index = npu_module_mem::RESERVED_KILOBYTES;
    let mut columns = table.columns.clone();
    columns[size_index] = Column::new("Total Reserved(MB)", ColumnKind::Real);
    table.map_rows(npu_module_mem::TABLE_NAME, columns, move |row, cells| {
        let row_start = cells.len();
        cells.extend_from_slice(row);
        cells[row_start + size_index] = convert_kilobytes_to_megabytes(row[size_index]);
    })
}

fn declare_step_trace_time<'a>(view: &LinkedView<'_>, selection: &TorchSelection) -> Table<'a> {
    let rows = selection.compute_step_times(view);
    let mut columns = vec![
        Column::new("Device_id", ColumnKind::Integer),
        Column::new("Step", ColumnKind::Integer),
    ];
    columns.extend(STEP_DURATION_COLUMNS.map(|name| Column::new(name, ColumnKind::Duration)));
    Table::new("step_trace_time", columns, rows.len(), move |index, cells| {
        let row = &rows[index];
        cells.extend([row.device_id.into(), to_cell_or_blank(row.step_number)]);
        cells.extend(row.durations.map(Cell::Duration));
    })
}

#[inline]
fn to_cell_or_blank<'a>(value: Option<impl Into<Cell<'a>>>) -> Cell<'a> {
    value.map_or(Cell::Blank, Into::into)
}

#[inline]
fn to_megabytes(bytes: impl Into<Option<i64>>) -> Cell<'static> {
    const BYTES_PER_MEGABYTE: f64 = BYTES_PER_KILOBYTE * KILOBYTES_PER_MEGABYTE;
    to_cell_or_blank(bytes.into().map(|bytes| bytes as f64 / BYTES_PER_MEGABYTE))
}

fn convert_kilobytes_to_megabytes(cell: Cell<'_>) -> Cell<'_> {
    match cell {
        Cell::Integer(kilobytes) => Cell::Real(kilobytes as f64 / KILOBYTES_PER_MEGABYTE),
        _ => cell,
    }
}
