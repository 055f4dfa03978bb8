//! The names and the order of a timeline's processes and threads.

use std::collections::BTreeMap;

use super::json::JsonEvent;

/// The number of low bits of msprof's process ids that hold the device id.
const DEVICE_ID_BITS: u32 = 5;

/// The contents of the metadata events, by process id.
#[derive(Debug, Default)]
pub(super) struct TimelineMetadata(pub BTreeMap<u64, ProcessMetadata>);

#[derive(Debug, Default)]
pub(super) struct ProcessMetadata {
    pub name: Option<String>,
    pub label: Option<String>,
    pub sort_index: Option<u32>,
    pub thread_names: BTreeMap<u32, String>,
    pub thread_sort_indices: BTreeMap<u32, u64>,
}

impl TimelineMetadata {
    pub fn add_event(&mut self, event: &JsonEvent<'_>) {
        let process = self.0.entry(event.process_id.to_id()).or_default();
        let thread_id = event.thread_id.to_id() as u32;
        let sort_index = event.get_arg("sort_index");
        match event.name.as_bytes() {
            b"process_name" => {
                // Processes are recognized by name, and an editor can insert no-break spaces.
                process.name = Some(event.get_arg("name").to_text().replace('\u{a0}', " "));
            }
            b"process_labels" => process.label = Some(event.get_arg("labels").to_text().into()),
            b"process_sort_index" => process.sort_index = sort_index.parse_number(),
            b"thread_name" => {
                process.thread_names.insert(thread_id, event.get_arg("name").to_text().into());
            }
            b"thread_sort_index" => {
                let entry = sort_index.parse_number().map(|index: u64| (thread_id, index));
                process.thread_sort_indices.extend(entry);
            }
            _ => {}
        }
    }

    /// Adds `later`, the metadata of a later block.
    pub fn merge(&mut self, later: Self) {
        for (process_id, later) in later.0 {
            let process = self.0.entry(process_id).or_default();
            process.name = later.name.or(process.name.take());
            process.label = later.label.or(process.label.take());
            process.sort_index = later.sort_index.or(process.sort_index);
            process.thread_names.extend(later.thread_names);
            process.thread_sort_indices.extend(later.thread_sort_indices);
        }
    }

    pub fn get_process_name(&self, process_id: u64) -> Option<&str> {
        self.0.get(&process_id)?.name.as_deref()
    }

    pub fn get_thread_name(&self, process_id: u64, thread_id: u32) -> Option<&str> {
        Some(self.0.get(&process_id)?.thread_names.get(&thread_id)?)
    }

    /// Returns the device of a process whose label is `NPU 3`, or `NPU` as in older releases.
    pub fn find_device_id(&self, process_id: u64) -> Option<u16> {
        let label = self.0.get(&process_id)?.label.as_ref()?;
        let number = label.strip_prefix("NPU").or(label.strip_prefix("DPU"))?;
        Some(number.trim().parse().unwrap_or(decode_device_id(process_id)))
    }

    /// Returns the device of a process that is known to belong to one.
    pub fn get_device_id(&self, process_id: u64) -> u16 {
        self.find_device_id(process_id).unwrap_or(decode_device_id(process_id))
    }
}

fn decode_device_id(process_id: u64) -> u16 {
    (process_id % (1 << DEVICE_ID_BITS)) as u16
}
