//! The sources about CPUs and processes. Most are text, and are exported as sums or means.

mod aggregate;
pub(super) mod data_queues;
mod events;
pub(super) mod perf;
pub(super) mod procfs;
pub(super) mod ts_cpu;

use ascprof_core::record::units::RawWord;

use super::ReaderContext;
use crate::base::Result;
use crate::dump::{ResultDirectory, SourceRecords};
use crate::table::Cell;

/// Creates the `Device_id` of a table that both the host and a device can have.
fn create_device_cell(device: Option<u16>) -> Cell<'static> {
    device.map_or(Cell::Static("host"), Cell::from)
}

/// Returns the core ids that `key` lists in the `DeviceInfo` of `info.json`.
fn parse_core_ids(directory: &ResultDirectory, key: &str) -> Vec<u32> {
    let device_info = directory.info.get_first_element("DeviceInfo");
    let list = device_info.get_text(key).unwrap_or_default();
    list.split(',').filter_map(|id| id.parse().ok()).collect()
}

/// Reads the source's files as 32-bit words, to detect which of two formats they have. The reader
/// of that format reports the damage.
fn read_words(context: &ReaderContext<'_>) -> Result<SourceRecords<RawWord>> {
    SourceRecords::read_for_detection(context.directory, context.source)
}
