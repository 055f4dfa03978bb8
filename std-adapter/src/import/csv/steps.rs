//! Reads `step_trace*.csv`, `step_trace_time.csv` and `msprof_tx*.csv`.

use ascprof_core::record::NO_ID;

use super::table::{ColumnNames, CsvTable};
use crate::base::Result;
use crate::dataset::{MarkRow, ReportedStepRow, StepRow};
use crate::import::load::RunLoader;
use crate::import::steps::create_step;
use crate::input::InputPath;

const DEVICE_ID: ColumnNames = &["Device_id"];

pub(super) const ITERATION_COLUMNS: [ColumnNames; 3] =
    [&["Iteration ID"], &["Iteration End(us)"], &["Iteration Time(us)"]];

pub(super) const STEP_TIME_COLUMNS: [ColumnNames; 5] =
    [&["Step"], &["Computing"], &["Communication"], &["Communication(Not Overlapped)"], &["Free"]];

const MARK_COLUMNS: [ColumnNames; 3] = [&["message"], &["Start_time(us)"], &["End_time(us)"]];

impl RunLoader {
    /// Reads `step_trace*.csv`. Its iterations replace PyTorch's steps, as in a raw dump, and those
    /// of a timeline, which lack the time of data loading.
    pub(in crate::import) fn read_iterations(&mut self, path: &InputPath) -> Result<()> {
        let default_device_id = self.get_default_device_id(path);
        let mut table = CsvTable::open(path, &ITERATION_COLUMNS, &self.damage)?;
        // A row has two more fields for each all-reduce of its iteration.
        table.is_ragged = true;
        let [number, end, duration] = table.header.find_columns(ITERATION_COLUMNS);
        let [device_id, model_id, forward_to_backward, refresh, data_loading] =
            table.header.find_columns([
                DEVICE_ID,
                &["Model ID"],
                &["FP to BP Time(us)"],
                &["Iteration Refresh(us)"],
                &["Data Aug Bound(us)"],
            ]);
        table.read_rows(|row| {
            let end = row.get_time(end)?;
            let time_range = end.saturating_add(-row.get_duration(duration)?)..end;
            let model_id = row.get_integer(model_id).unwrap_or(NO_ID.into());
            let step = StepRow {
                forward_to_backward_ns: row.get_duration(forward_to_backward),
                refresh_ns: row.get_duration(refresh),
                data_loading_ns: row.get_duration(data_loading),
                ..create_step(model_id, row.get_integer(number)?, time_range)
            };
            let device_id = row.get_integer(device_id).unwrap_or(default_device_id);
            let device = self.dataset.get_or_insert_device(device_id);
            if !self.iteration_device_ids.contains(&device_id) {
                self.iteration_device_ids.push(device_id);
                device.has_torch_steps = false;
                device.steps.clear();
            }
            device.steps.push(step);
            Some(())
        });
        Ok(())
    }

    /// Reads `step_trace_time.csv`.
    pub(in crate::import) fn read_step_times(&mut self, path: &InputPath) -> Result<()> {
        let default_device_id = self.get_default_device_id(path);
        let table = CsvTable::open(path, &STEP_TIME_COLUMNS, &self.damage)?;
        let [number, computing, communication, exposed, idle] =
            table.header.find_columns(STEP_TIME_COLUMNS);
        let device_id = table.header.find_column(DEVICE_ID);
        table.read_rows(|row| {
            let step = ReportedStepRow {
                number: row.get_integer(number),
                computing_ns: row.get_clamped_duration(computing)?,
                communication_ns: row.get_clamped_duration(communication)?,
                exposed_communication_ns: row.get_clamped_duration(exposed)?,
                idle_ns: row.get_clamped_duration(idle)?,
            };
            let device_id = row.get_integer(device_id).unwrap_or(default_device_id);
            self.dataset.get_or_insert_device(device_id).reported_steps.push(step);
            Some(())
        });
        Ok(())
    }

    /// Reads the ranges of `msprof_tx*.csv`.
    pub(in crate::import) fn read_marks(&mut self, path: &InputPath) -> Result<()> {
        let table = CsvTable::open(path, &MARK_COLUMNS, &self.damage)?;
        let [message, host_start, host_end] = table.header.find_columns(MARK_COLUMNS);
        let [device_id, start, end] = table.header.find_columns([
            DEVICE_ID,
            &["Device Start_time(us)"],
            &["Device End_time(us)"],
        ]);
        table.read_rows(|row| {
            let device_times = row.get_time(start).zip(row.get_time(end));
            let times = device_times.or(row.get_time(host_start).zip(row.get_time(host_end)));
            let Some((start, end)) = times.filter(|(start, end)| start < end) else {
                return Some(());
            };
            let name = self.dataset.strings.intern(&row.get_text(message).unwrap_or_default());
            let device_id = row.get_integer::<u16>(device_id).filter(|_| device_times.is_some());
            for device in &mut self.dataset.devices {
                if device_id.is_none_or(|id| id == device.device_id) {
                    device.marks.push(MarkRow { name, time_range: start..end });
                }
            }
            Some(())
        });
        Ok(())
    }
}
