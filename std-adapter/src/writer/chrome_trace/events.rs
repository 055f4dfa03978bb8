//! Encodes the events of a Chrome trace.

use serde::Serialize;

use crate::base::IndexSet;
use crate::table::Cell;
use crate::timeline::{Event, EventKind, FlowPhase, Sink, Track};
use crate::writer::text::{CellFormatter, append_thousandths, append_unsigned, try_append_number};

#[derive(PartialEq, Eq, Hash, Serialize)]
struct MetadataEvent<'a> {
    name: &'static str,
    pid: u64,
    tid: u32,
    ph: &'static str,
    args: MetadataArgs<'a>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum MetadataArgs<'a> {
    Name(&'a str),
    Labels(String),
    SortIndex(u64),
}

/// Formats the distinct events that name and sort the processes and threads of `tracks`.
pub(super) fn format_metadata_events<'a>(tracks: impl Iterator<Item = &'a Track<'a>>) -> String {
    let mut events = IndexSet::default();
    for Track { process, threads, .. } in tracks {
        let mut entries = vec![
            ("process_name", 0, MetadataArgs::Name(&process.name)),
            ("process_labels", 0, MetadataArgs::Labels(process.label())),
            ("process_sort_index", 0, MetadataArgs::SortIndex(process.sort_index.into())),
        ];
        for thread in threads {
            entries.push(("thread_name", thread.id, MetadataArgs::Name(&thread.name)));
            entries.push((
                "thread_sort_index",
                thread.id,
                MetadataArgs::SortIndex(thread.sort_index),
            ));
        }
        for (name, tid, args) in entries {
            events.insert(MetadataEvent { name, pid: process.id, tid, ph: "M", args });
        }
    }
    let lines: serde_json::Result<Vec<_>> = events.iter().map(serde_json::to_string).collect();
    lines.expect("strings and integers always serialize").join(",\n")
}

/// Appends the events of one process to a buffer, each preceded by a comma and a newline.
pub(super) struct JsonEventEncoder<'a> {
    buffer: &'a mut Vec<u8>,
    formatter: &'a CellFormatter,
    /// The text between an event's name and its thread id.
    process_fragment: String,
}

impl<'a> JsonEventEncoder<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, formatter: &'a CellFormatter, process_id: u64) -> Self {
        Self { buffer, formatter, process_fragment: format!("\",\"pid\":{process_id},\"tid\":") }
    }
}

impl Sink for JsonEventEncoder<'_> {
    fn add_event(&mut self, event: &Event<'_>) {
        let Self { buffer, formatter, process_fragment } = self;
        buffer.extend_from_slice(b",\n{\"name\":\"");
        formatter.append_cells(buffer, event.name);
        buffer.extend_from_slice(process_fragment.as_bytes());
        append_unsigned(buffer, event.thread_id.into());
        // A time is a string, because readers parse numbers as doubles, which lack its 19 digits.
        buffer.extend_from_slice(b",\"ts\":\"");
        append_thousandths(buffer, event.time.0);
        match event.kind {
            EventKind::Slice(duration_ns) => {
                buffer.extend_from_slice(b"\",\"ph\":\"X\",\"dur\":");
                append_thousandths(buffer, duration_ns);
            }
            EventKind::Counter => buffer.extend_from_slice(b"\",\"ph\":\"C\""),
            EventKind::Flow(phase, flow_id) => {
                buffer.extend_from_slice(match phase {
                    FlowPhase::Start => b"\",\"ph\":\"s\",\"id\":\"",
                    FlowPhase::Step => b"\",\"ph\":\"t\",\"id\":\"",
                    FlowPhase::End => b"\",\"ph\":\"f\",\"bp\":\"e\",\"id\":\"",
                });
                formatter.append_cells(buffer, flow_id);
                buffer.push(b'"');
            }
        }
        if let Some(category) = event.category {
            buffer.extend_from_slice(b",\"cat\":\"");
            buffer.extend_from_slice(category.as_bytes());
            buffer.push(b'"');
        }
        if event.args.is_empty() {
            return buffer.push(b'}');
        }
        buffer.extend_from_slice(b",\"args\":{");
        for &(key, value) in event.args {
            buffer.push(b'"');
            formatter.append_cell(buffer, key);
            buffer.extend_from_slice(b"\":");
            if matches!(value, Cell::Time(_) | Cell::Bits(_)) || !try_append_number(buffer, value) {
                buffer.push(b'"');
                formatter.append_cell(buffer, value);
                buffer.push(b'"');
            }
            buffer.push(b',');
        }
        buffer.pop();
        buffer.extend_from_slice(b"}}");
    }
}
