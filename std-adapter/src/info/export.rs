//! The contents of an exported run.

use serde::Serialize;

use super::MAX_CHECKED_BYTES;
use crate::base::Result;
use crate::base::damage::Damage;
use crate::dataset::{DeviceDataset, OwnedDevice};
use crate::import::{ExportKind, ExportedRun};

/// An overview of an exported run. Times are nanoseconds since the Unix epoch.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ExportInfo {
    /// The run's directory or file.
    pub path: String,
    /// The files that belong to the run.
    pub exported_files: Vec<ExportedFileInfo>,
    /// The chip's name.
    pub chip: Option<String>,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// The name of the machine.
    pub hostname: Option<String>,
    /// The start time of the collection.
    pub start_ns: Option<i64>,
    /// The end time of the collection.
    pub end_ns: Option<i64>,
    /// The devices.
    pub devices: Vec<ExportedDeviceInfo>,
    /// A sentence for each result that the files cannot show.
    pub limitations: Vec<String>,
    /// The data that could not be read.
    pub damage: Vec<Damage>,
    /// Whether the files were read. If not, only `path`, `exported_files` and `rank` are set.
    pub checked: bool,
}

/// One file of an exported run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ExportedFileInfo {
    /// The file name.
    pub name: String,
    /// What it contains.
    pub kind: ExportKind,
    /// The size in bytes.
    pub size: u64,
}

/// The row counts of one device of an exported run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ExportedDeviceInfo {
    /// The device id.
    pub id: u16,
    /// The number of executions of kernels.
    pub kernel_count: usize,
    /// The number of executions of collectives.
    pub collective_count: usize,
    /// The number of steps.
    pub step_count: usize,
}

impl ExportedRun {
    /// Describes the run. If it is larger than 16 MiB, lists only its files and its rank.
    pub fn info(&self) -> Result<ExportInfo> {
        if self.get_total_size() <= MAX_CHECKED_BYTES {
            return self.read_checked_info();
        }
        Ok(self.describe_files())
    }

    /// Describes the run after reading it, which finds the same damage as a summary.
    pub fn read_checked_info(&self) -> Result<ExportInfo> {
        let (dataset, damage) = self.load()?;
        Ok(ExportInfo {
            devices: dataset.devices.iter().map(count_rows).collect(),
            chip: dataset.chip,
            rank: dataset.rank,
            hostname: dataset.process.host_name,
            start_ns: dataset.process.start_ns,
            end_ns: dataset.process.end_ns,
            limitations: dataset.limitations,
            damage,
            checked: true,
            ..self.describe_files()
        })
    }

    fn describe_files(&self) -> ExportInfo {
        let mut exported_files = Vec::new();
        for ((kind, path), size) in self.iter_files().zip(self.iter_file_sizes()) {
            let name = path.file_name().unwrap_or_default().display().to_string();
            exported_files.push(ExportedFileInfo { name, kind, size });
        }
        let path = self.path().display().to_string();
        ExportInfo { path, exported_files, rank: self.rank(), ..ExportInfo::default() }
    }
}

fn count_rows(device: &OwnedDevice) -> ExportedDeviceInfo {
    let reported_steps = device.reported_steps.iter().filter(|step| step.number.is_some());
    ExportedDeviceInfo {
        id: device.device_id,
        kernel_count: device.kernels().unwrap_or_default().iter().count(),
        collective_count: device.collectives.len(),
        step_count: device.steps.len().max(reported_steps.count()),
    }
}
