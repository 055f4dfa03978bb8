//! Holds every event of a timeline in compressed form, as tracks that any writer can read.
//!
//! A writer reads its tracks more than once and in any order, which a gzip stream does not allow.
//! Decoding the packed events is also several times faster than parsing the JSON again.

use std::collections::BTreeMap;

use ascprof_core::time::Nanos;

use super::json::{EventCollector, JsonEvent, JsonToken, read_events};
use super::metadata::{ProcessMetadata, TimelineMetadata};
use super::packing::{EventPacker, PackedEvents, SUPPORTED_PHASES};
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::input::InputPath;
use crate::timeline::{Process, Thread, Track};

/// The events of a timeline or of one of its blocks.
#[derive(Default)]
pub(crate) struct PackedTimeline {
    metadata: TimelineMetadata,
    /// The process and thread ids that are text, as names for those that have no other.
    textual_ids: TimelineMetadata,
    /// By process id, in file order.
    blocks: BTreeMap<u64, Vec<PackedEvents>>,
    /// The time of the earliest event.
    pub start_time: Option<Nanos>,
}

#[derive(Default)]
struct PackingCollector {
    timeline: PackedTimeline,
    /// By process id.
    packers: BTreeMap<u64, EventPacker>,
}

impl EventCollector for PackingCollector {
    fn add_event(&mut self, event: &JsonEvent<'_>) -> bool {
        if event.phase == b'M' {
            self.timeline.metadata.add_event(event);
            return true;
        }
        if !SUPPORTED_PHASES.contains(&event.phase) {
            return false;
        }
        let process_id = event.process_id.to_id();
        if is_textual_id(event.process_id) || is_textual_id(event.thread_id) {
            let process = self.timeline.textual_ids.0.entry(process_id).or_default();
            process.name.get_or_insert_with(|| event.process_id.to_text().into());
            let thread_name = process.thread_names.entry(event.thread_id.to_id() as u32);
            thread_name.or_insert_with(|| event.thread_id.to_text().into());
        }
        self.timeline.include_time(event.time);
        self.packers.entry(process_id).or_default().add_event(event);
        true
    }

    fn finish_block(&mut self) {
        for (process_id, packer) in std::mem::take(&mut self.packers) {
            self.timeline.blocks.insert(process_id, vec![packer.finish()]);
        }
    }
}

fn is_textual_id(id: JsonToken<'_>) -> bool {
    id.is_string() && id.parse_number::<i64>().is_none()
}

impl PackedTimeline {
    /// Reads the timeline whose slices are `files`.
    pub fn read(files: &[InputPath], damage: &DamageCollector) -> Result<Self> {
        let mut timeline = Self::default();
        read_events(files, damage, |block: PackingCollector| timeline.append(block.timeline))?;
        let mut metadata = std::mem::take(&mut timeline.textual_ids);
        metadata.merge(timeline.metadata);
        Ok(Self { metadata, ..timeline })
    }

    fn append(&mut self, later: Self) {
        self.metadata.merge(later.metadata);
        self.textual_ids.merge(later.textual_ids);
        for (process_id, blocks) in later.blocks {
            self.blocks.entry(process_id).or_default().extend(blocks);
        }
        if let Some(time) = later.start_time {
            self.include_time(time);
        }
    }

    fn include_time(&mut self, time: Nanos) {
        self.start_time = Some(self.start_time.map_or(time, |earliest| earliest.min(time)));
    }

    /// Returns a track for each process that has events.
    pub fn declare_tracks(&self) -> Vec<Track<'_>> {
        let no_metadata = ProcessMetadata::default();
        let mut tracks = Vec::new();
        for (&id, blocks) in &self.blocks {
            let metadata = self.metadata.0.get(&id).unwrap_or(&no_metadata);
            let process = Process {
                id,
                name: metadata.name.clone().unwrap_or_else(|| format!("Process {id}")).into(),
                device: self.metadata.find_device_id(id),
                sort_index: metadata.sort_index.unwrap_or(u32::MAX),
            };
            let threads = list_threads(metadata);
            tracks.push(Track::from_batches(process, threads, blocks, PackedEvents::emit));
        }
        tracks
    }
}

fn list_threads(metadata: &ProcessMetadata) -> Vec<Thread> {
    let mut threads = Vec::new();
    for (&id, name) in &metadata.thread_names {
        let sort_index = metadata.thread_sort_indices.get(&id).copied().unwrap_or(id.into());
        threads.push(Thread { id, name: name.clone(), sort_index });
    }
    threads
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::damage::Loss;
    use crate::timeline::{Event, Sink};

    impl Sink for Vec<String> {
        fn add_event(&mut self, event: &Event<'_>) {
            let Event { thread_id, name, category, time, kind, args } = event;
            self.push(format!("{thread_id} {name:?} {category:?} {} {kind:?} {args:?}", time.0));
        }
    }

    #[test]
    fn preserves_events_and_track_names() {
        let text = r#"[
            {"ph":"X","name":"a\"b","cat":"op","pid":35,"tid":2,"ts":"1736408883688177.931",
             "dur":0.6005,"args":{"n":-1,"big":18446744073709551615,"r":0.5,"s":"7","v":[1]}},
            {"ph":"f","name":"HostToDevice12","id":"12","pid":35,"tid":2,"ts":1},
            {"ph":"C","name":"HBM","pid":35,"ts":2,"args":{"KB":3}},
            {"ph":"N","name":"unsupported","pid":35,"tid":2,"ts":3},
            {"ph":"B","name":"outer","pid":35,"tid":2,"ts":3},
            {"ph":"B","name":"inner","pid":35,"tid":2,"ts":4},
            {"ph":"E","name":"other thread","pid":35,"tid":1,"ts":5},
            {"ph":"E","pid":35,"tid":2,"ts":6,"args":{"n":1}},
            {"ph":"E","pid":35,"tid":2,"ts":9},
            {"ph":"M","name":"process_labels","pid":35,"args":{"labels":"NPU"}},
            {"ph":"M","name":"thread_name","pid":35,"tid":2,"args":{"name":"Stream 2"}}
        ]"#;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let damage = DamageCollector::default();
        let timeline = PackedTimeline::read(&[file.path().into()], &damage).unwrap();
        let [track] = &timeline.declare_tracks()[..] else { panic!("expected one track") };
        assert_eq!(track.process.device, Some(3));
        assert_eq!(track.threads, [Thread::new(2, "Stream 2")]);
        let mut events = Vec::new();
        track.batches().for_each(|batch| batch.emit(&mut events));
        let expected = [
            concat!(
                r#"2 [Text("a\"b")] Some("op") 1736408883688177931 Slice(601) "#,
                r#"[(Text("n"), Integer(-1)), (Text("big"), Bits(18446744073709551615)), "#,
                r#"(Text("r"), Real(0.5)), (Text("s"), Text("7")), (Text("v"), Text("[1]"))]"#,
            ),
            r#"2 [Text("HostToDevice"), Integer(12)] None 1000 Flow(End, [Integer(12)]) []"#,
            r#"0 [Text("HBM")] None 2000 Counter [(Text("KB"), Integer(3))]"#,
            r#"2 [Text("inner")] None 4000 Slice(2000) [(Text("n"), Integer(1))]"#,
            r#"2 [Text("outer")] None 3000 Slice(6000) []"#,
        ];
        assert_eq!(events, expected);
        let losses = damage.into_damage().into_iter().map(|damage| (damage.loss, damage.count));
        assert_eq!(Vec::from_iter(losses), [(Loss::UnknownRecords, 1), (Loss::UnpairedLogs, 1)]);
    }
}
