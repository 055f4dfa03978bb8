//! The queues that deliver input batches to a model.

use ascprof_core::record::units::RawWord;
use ascprof_core::record::units::cpu::{AiCpuDequeueRecord, DequeueBody, DpDequeueRecord};
use ascprof_core::time::Nanos;

use super::read_words;
use crate::auxiliary::text::{FieldParser, LineReader, for_each_entry};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId, Strings};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};

/// The removal of a batch from the data preparation queue.
struct DequeueEvent {
    time: Nanos,
    action: StringId,
    source: StringId,
    /// The number of batches that remain in the queue.
    queue_size: u64,
}

struct DequeueProvider {
    device: Option<u16>,
    events: Vec<DequeueEvent>,
}

/// Converts `nanos` from the host's monotonic clock, which is how msprof interprets these times.
fn convert_to_wall_time(context: &ReaderContext<'_>, nanos: u64) -> Nanos {
    context.linked.dump.primary_directory().boot_time.saturating_add(nanos as i64)
}

fn intern_nul_padded(strings: &mut Strings, padded: &[u8]) -> StringId {
    let bytes = padded.split(|&byte| byte == 0).next().unwrap_or_default();
    strings.intern(&String::from_utf8_lossy(bytes))
}

/// Decodes `records`, each of which is a timestamp and a dequeue.
fn decode_dequeues<'r>(
    context: &mut ReaderContext<'_>,
    records: impl Iterator<Item = (u64, &'r DequeueBody)>,
) -> Vec<DequeueEvent> {
    let events = records.map(|(nanos, dequeue)| DequeueEvent {
        time: convert_to_wall_time(context, nanos),
        action: intern_nul_padded(&mut context.linked.strings, &dequeue.action),
        source: intern_nul_padded(&mut context.linked.strings, &dequeue.source),
        queue_size: dequeue.queue_size.get(),
    });
    events.collect()
}

pub(crate) fn read_dequeues(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = SourceRecords::<AiCpuDequeueRecord>::read(
        context.directory,
        context.source,
        context.damage,
    )?;
    let dequeues = records
        .iter()
        .filter(|record| record.header.origin.type_id == AiCpuDequeueRecord::KIND)
        .map(|record| (record.header.time.get(), &record.dequeue));
    let events = decode_dequeues(context, dequeues);
    Ok(Box::new(DequeueProvider { device: context.directory.device_id, events }))
}

pub(crate) fn read_legacy_dequeues(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    const WORDS_PER_RECORD: usize = size_of::<DpDequeueRecord>() / size_of::<RawWord>();
    let is_binary = read_words(context)?
        .iter()
        .take(WORDS_PER_RECORD)
        .any(|word| word.value == DpDequeueRecord::TAGGED_MAGIC);
    let events = if is_binary {
        let records = context.read_records::<DpDequeueRecord>()?;
        decode_dequeues(context, records.iter().map(|record| (record.time.get(), &record.dequeue)))
    } else {
        parse_dequeue_messages(context)?
    };
    Ok(Box::new(DequeueProvider { device: context.directory.device_id, events }))
}

/// Parses messages of the form `[time] action, source:name, index:1, size:3`, and skips those with
/// other actions.
fn parse_dequeue_messages(context: &mut ReaderContext<'_>) -> Result<Vec<DequeueEvent>> {
    const DEQUEUE_ACTION: &str = "Last queue dequeue";
    let mut events = Vec::new();
    for file in context.directory.iter_source_files(context.source) {
        for_each_entry(file, "\0", context.damage, |entry| {
            let (time, message) = entry.strip_prefix('[')?.split_once(']')?;
            if let Some((action, fields)) = message.split_once(',')
                && action.contains(DEQUEUE_ACTION)
            {
                let mut values = fields
                    .split(',')
                    .filter_map(|field| Some(field.rsplit_once(':')?.1.trim_ascii()));
                let source = values.next()?;
                events.push(DequeueEvent {
                    time: convert_to_wall_time(context, time.trim_ascii().parse().ok()?),
                    queue_size: values.next_back()?.parse().ok()?,
                    action: context.linked.strings.intern(action.trim_ascii()),
                    source: context.linked.strings.intern(source),
                });
            }
            Some(())
        })?;
    }
    Ok(events)
}

impl OutputProvider for DequeueProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("dp", event in &self.events, {
            if !view.contains_time(self.device, event.time) {
                return;
            }
        }
            "Device_id": Integer = self.device,
            "Timestamp(us)": Time = event.time,
            "Action": Text = event.action,
            "Source": Text = event.source,
            "Cached Buffer Size": Integer = event.queue_size,
        )]
    }
}

/// One file of measurements of the host's queue.
struct HostQueueFile {
    device_label: String,
    /// Whether the data sink mode sends batches to the device.
    is_sink_mode: bool,
    lines: LineReader,
    line_offsets: Vec<u32>,
}

#[inline]
fn parse_measurement(mut fields: FieldParser<'_>) -> Option<[i64; 4]> {
    fields.parse_integers()
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

pub(crate) fn read_host_queue(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let mut files = Vec::new();
    for file in context.directory.iter_source_files(context.source) {
        let lines = LineReader::new(context.read_file_records(file)?);
        let mut line_offsets = Vec::new();
        lines.scan_lines(context.damage, is_blank, parse_measurement, |offset, _| {
            line_offsets.push(offset as u32);
        })?;
        files.push(HostQueueFile {
            device_label: context.directory.device_id.map_or("host".into(), |id| id.to_string()),
            is_sink_mode: file.kind.ends_with("device_queue"),
            lines,
            line_offsets,
        });
    }
    Ok(Box::new(files))
}

impl OutputProvider for Vec<HostQueueFile> {
    fn declare_database_tables<'a>(&'a self, _: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        self.iter().map(HostQueueFile::create_table).collect()
    }
}

impl HostQueueFile {
    fn create_table(&self) -> Table<'_> {
        table!("HostQueue", &offset in &self.line_offsets, {
            let measurement = self.lines.parse_line(offset as usize, parse_measurement);
            let Some([measurement_type, extra_info, step, value]) = measurement else { return };
        }
            "device_id": Text = Cell::Text(&self.device_label),
            "type": Integer = measurement_type,
            "extra_info": Integer = extra_info,
            "index_id": Integer = step,
            "value": Integer = value,
            "mode": Integer = self.is_sink_mode,
        )
    }
}
