//! Reads torch_npu's `operator_details.csv` and `memory_record.csv`.

use super::table::{ColumnNames, CsvRow, CsvTable};
use crate::base::{Result, StringId};
use crate::dataset::{AllocationRow, TorchTaskRow, is_dispatcher_operator};
use crate::import::load::RunLoader;
use crate::input::InputPath;

/// The value of `Component` in the rows of PyTorch's caching allocator.
pub(in crate::import) const TENSOR_COMPONENT: &str = "PTA";

/// The ops whose device time is the recording of an event or the wait for one, which is no work.
const EVENT_OPS: [&str; 2] = ["record_event", "wait_event"];

const BYTES_PER_MEBIBYTE: f64 = 1024.0 * 1024.0;

/// The rounding error of a host duration in `operator_details.csv`, summed over the children.
const DURATION_TOLERANCE_NS: i64 = 10;

pub(super) const OPERATOR_COLUMNS: [ColumnNames; 4] = [
    &["Name"],
    &["Host Self Duration(us)"],
    &["Host Total Duration(us)"],
    &["Device Self Duration(us)"],
];

const MEMORY_COLUMNS: [ColumnNames; 4] =
    [&["Component"], &["Timestamp(us)"], &["Total Allocated(MB)"], &["Total Reserved(MB)"]];

/// A row of `operator_details.csv` whose children have not all been read.
struct OpenOp {
    /// The host time of the children that follow.
    remaining_ns: i64,
    /// The nearest operator among itself and its ancestors.
    operator: Option<StringId>,
}

impl RunLoader {
    /// Reads a task for each op that has device time of its own.
    ///
    /// The file has no start times. An op precedes its children, whose host times add up to its
    /// total time minus its self time.
    pub(in crate::import) fn read_torch_operators(&mut self, path: &InputPath) -> Result<()> {
        let table = CsvTable::open(path, &OPERATOR_COLUMNS, &self.damage)?;
        let [name, host_self, host_total, device_self] =
            table.header.find_columns(OPERATOR_COLUMNS);
        let mut ancestors = Vec::<OpenOp>::new();
        table.read_rows(|row| {
            let text = row.get_text(name).unwrap_or_default();
            let total_ns = row.get_clamped_duration(host_total)?;
            let remaining_ns = total_ns - row.get_clamped_duration(host_self)?;
            let duration_ns = row.get_clamped_duration(device_self)?;
            let min_remaining_ns = (total_ns - DURATION_TOLERANCE_NS).max(DURATION_TOLERANCE_NS);
            while ancestors.pop_if(|op| op.remaining_ns < min_remaining_ns).is_some() {}

            let name = self.dataset.strings.intern(&text);
            let mut operator = is_dispatcher_operator(&text).then_some(name);
            if let Some(parent) = ancestors.last_mut() {
                parent.remaining_ns -= total_ns;
                operator = operator.or(parent.operator);
            }
            ancestors.push(OpenOp { remaining_ns, operator });
            if duration_ns > 0 && !EVENT_OPS.contains(&&*text) {
                let operator = operator.unwrap_or(name);
                self.dataset.torch_tasks.push(TorchTaskRow {
                    operator,
                    module: None,
                    start: None,
                    duration_ns,
                });
            }
            Some(())
        });
        Ok(())
    }

    /// Reads the rows of the caching allocator in `memory_record.csv`.
    pub(in crate::import) fn read_torch_memory(&mut self, path: &InputPath) -> Result<()> {
        let default_device_id = self.get_default_device_id(path);
        let table = CsvTable::open(path, &MEMORY_COLUMNS, &self.damage)?;
        let [component, time, allocated, reserved] = table.header.find_columns(MEMORY_COLUMNS);
        let device = table.header.find_column(&["Device Type"]);
        table.read_rows(|row| {
            if row.get_bytes(component)?.eq_ignore_ascii_case(TENSOR_COMPONENT.as_bytes()) {
                let device = row.get_text(device).unwrap_or_default();
                let device_id = device.rsplit(':').next().and_then(|id| id.parse().ok());
                self.dataset.allocations.push(AllocationRow {
                    time: row.get_time(time)?,
                    device_id: device_id.unwrap_or(default_device_id),
                    allocated_bytes: parse_mebibytes(row, allocated)?,
                    reserved_bytes: parse_mebibytes(row, reserved)?,
                });
            }
            Some(())
        });
        Ok(())
    }
}

fn parse_mebibytes(row: &CsvRow<'_>, column: Option<usize>) -> Option<i64> {
    Some((row.get_decimal(column)?.to_f64() * BYTES_PER_MEBIBYTE).round() as i64)
}
