//! The Perfetto trace, read back as its trace processor reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::common::{ExportedFiles, Fixture, create_exact_setup};
use ascprof_benches::synth::scenario::{
    GraphScenario, ParallelJobScenario, StepMarkScenario, TrainingScenario,
};
use ascprof_benches::synth::{DumpConfig, START_TIME, TaskType};
use ascprof_std::analysis::job::{CollectiveHistory, estimate_clock_corrections};
use ascprof_std::export::Progress;
use ascprof_std::export::perfetto::MergedTrace;
use ascprof_std::{Dump, Export, Format, Selection};
use prost::encoding::decode_varint;
use serde_json::{Value, json};

/// The fields of a message, read without the writer's schema.
#[derive(Clone, Copy)]
struct WireMessage<'a>(&'a [u8]);

impl<'a> WireMessage<'a> {
    /// Yields the value or length, and the payload, of each field with `tag`.
    fn iter_fields(self, tag: u64) -> impl Iterator<Item = (u64, Self)> {
        let mut rest = self.0;
        let fields = std::iter::from_fn(move || {
            let key = decode_varint(&mut rest).ok()?;
            let number = match key & 7 {
                1 => u64::from_le_bytes(rest.split_off(..8).unwrap().try_into().unwrap()),
                _ => decode_varint(&mut rest).unwrap(),
            };
            let len = if key & 7 == 2 { number as usize } else { 0 };
            Some((key >> 3, (number, Self(rest.split_off(..len).unwrap()))))
        });
        fields.filter_map(move |(field_tag, field)| (field_tag == tag).then_some(field))
    }

    fn get_number(self, tag: u64) -> Option<u64> {
        self.iter_fields(tag).next().map(|(number, _)| number)
    }

    fn iter_messages(self, tag: u64) -> impl Iterator<Item = Self> {
        self.iter_fields(tag).map(|(_, message)| message)
    }

    fn get_text(self, tag: u64) -> String {
        self.iter_messages(tag).map(|text| str::from_utf8(text.0).unwrap()).collect()
    }
}

#[derive(Clone, Debug, Default)]
struct DecodedEvent {
    kind: u64,
    track: u64,
    time: i64,
    duration: i64,
    name: String,
    args: BTreeMap<String, Value>,
    flows: Vec<u64>,
    value: Option<f64>,
}

#[derive(Default)]
struct DecodedTrace {
    /// The name of each track, after those of its ancestors.
    tracks: BTreeMap<u64, String>,
    slices: Vec<DecodedEvent>,
    samples: Vec<DecodedEvent>,
}

impl DecodedTrace {
    fn read(path: &Path) -> Self {
        let mut decompressed = Vec::new();
        for packet in WireMessage(&std::fs::read(path).unwrap()).iter_messages(1) {
            let compressed = packet.iter_messages(50).next().unwrap();
            flate2::read::ZlibDecoder::new(compressed.0).read_to_end(&mut decompressed).unwrap();
        }
        let mut trace = Self::default();
        let mut events = Vec::new();
        let mut time = 0;
        let mut interned = BTreeMap::new();
        for packet in WireMessage(&decompressed).iter_messages(1) {
            if let Some(track) = packet.iter_messages(60).next() {
                let parent = track.get_number(5).map_or("", |parent| &trace.tracks[&parent]);
                let name = format!("{parent}/{}", track.get_text(2));
                assert_eq!(trace.tracks.insert(track.get_number(1).unwrap(), name), None);
            }
            if let Some(data) = packet.iter_messages(12).next() {
                time = 0;
                interned.clear();
                for tag in [2, 3, 29] {
                    for entry in data.iter_messages(tag) {
                        interned.insert((tag, entry.get_number(1)), entry.get_text(2));
                    }
                }
            }
            if let Some(event) = packet.iter_messages(11).next() {
                time += packet.get_number(8).unwrap() as i64;
                events.push(DecodedEvent { time, ..DecodedEvent::read(event, &interned) });
            }
        }
        events.sort_by_key(|event| event.time);
        let mut open = BTreeMap::<u64, Vec<DecodedEvent>>::new();
        for event in events {
            assert!(trace.tracks.contains_key(&event.track));
            let stack = open.entry(event.track).or_default();
            match event.kind {
                1 => stack.push(event),
                2 => {
                    let begin = stack.pop().unwrap();
                    trace.slices.push(DecodedEvent { duration: event.time - begin.time, ..begin });
                }
                3 => trace.slices.push(event),
                _ => trace.samples.push(event),
            }
        }
        assert!(open.values().all(Vec::is_empty));
        trace
    }

    /// The slices at the two ends of each flow, the earlier first.
    fn collect_flows(&self) -> Vec<[&DecodedEvent; 2]> {
        let mut flows = BTreeMap::<u64, Vec<_>>::new();
        for slice in &self.slices {
            for &id in &slice.flows {
                flows.entry(id).or_default().push(slice);
            }
        }
        for endpoints in flows.values_mut() {
            endpoints.sort_by_key(|endpoint| endpoint.time);
        }
        flows.into_values().map(|ends| ends.try_into().unwrap()).collect()
    }
}

impl DecodedEvent {
    fn read(event: WireMessage, interned: &InternedStrings) -> Self {
        Self {
            kind: event.get_number(9).unwrap(),
            track: event.get_number(11).unwrap(),
            name: event
                .get_number(10)
                .map_or(event.get_text(23), |id| interned[&(2, Some(id))].clone()),
            args: event.iter_messages(4).map(|arg| decode_annotation(arg, interned)).collect(),
            flows: event.iter_fields(47).map(|(id, _)| id).collect(),
            value: event.get_number(44).map(f64::from_bits),
            ..Self::default()
        }
    }
}

/// By field tag and id.
type InternedStrings = BTreeMap<(u64, Option<u64>), String>;

fn decode_annotation(annotation: WireMessage, interned: &InternedStrings) -> (String, Value) {
    let value = match [3, 4, 5].map(|tag| annotation.get_number(tag)) {
        [Some(unsigned), _, _] => json!(unsigned.to_string()),
        [_, Some(signed), _] => json!(signed as i64),
        [_, _, Some(bits)] => json!(f64::from_bits(bits)),
        _ => json!(interned[&(29, annotation.get_number(17))]),
    };
    (interned[&(3, annotation.get_number(1))].clone(), value)
}

fn filter_by_phase<'a>(events: &'a [Value], phase: &str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["ph"] == phase)
}

fn normalize_args<'a>(
    args: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Vec<(String, String)> {
    collect_sorted(args.map(|(key, value)| (key.clone(), normalize_value(value))))
}

fn normalize_value(value: &Value) -> String {
    match value.as_str() {
        // A time is a string of microseconds in the JSON, and nanoseconds in the trace.
        Some(text) if text.starts_with("1767") => text.replace('.', ""),
        // A JSON parser can differ in a double's last digit.
        _ if value.is_f64() => format!("{:.6}", value.as_f64().unwrap()),
        _ => value.to_string(),
    }
}

fn format_flow_key(event: &Value) -> String {
    format!("{} {}", event["cat"], event["id"])
}

fn get_rank_name<'a>(trace: &'a DecodedTrace, slice: &DecodedEvent) -> &'a str {
    trace.tracks[&slice.track].split('/').nth(1).unwrap()
}

/// Adds `ranks` in `order`, and returns the path of the merged trace.
fn merge_ranks(
    ranks: &[Fixture],
    order: [usize; 2],
    thread_count: usize,
    directory: &Path,
) -> PathBuf {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
    let merged = MergedTrace::new(directory.join("new"));
    for index in order {
        pool.install(|| merged.add(index, &ranks[index].profile().view(), &Progress::default()))
            .unwrap();
    }
    merged.finish().unwrap().remove(0).path
}

fn create_training_dump(rank: u32) -> Fixture {
    let setup = DumpConfig { rank: Some(rank), ..DumpConfig::new(5) };
    Fixture::write(|parent| {
        TrainingScenario { step_count: 4, layer_count: 30, ..TrainingScenario::default() }
            .write_dump(parent, setup)
    })
}

fn export_trace(fixture: &Fixture) -> (ExportedFiles, DecodedTrace) {
    let mut export = Export::default();
    export.formats = &[Format::Timeline, Format::Perfetto];
    let exported = fixture.export_with(&export, &Selection::default());
    let trace = DecodedTrace::read(exported.file("msprof", "pftrace").unwrap());
    (exported, trace)
}

fn parse_timestamp(event: &Value) -> i64 {
    event["ts"].as_str().unwrap().replace('.', "").parse().unwrap()
}

fn collect_sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[test]
fn matches_json_events_at_one_tenth_of_size() {
    let (exported, trace) = export_trace(&create_training_dump(0));
    let events = exported.timeline("msprof");
    let expected = filter_by_phase(&events, "X").map(|event| {
        let duration = (event["dur"].as_f64().unwrap() * 1e3).round() as i64;
        let args = normalize_args(event["args"].as_object().into_iter().flatten());
        (parse_timestamp(event), duration, event["name"].as_str().unwrap(), args)
    });
    let actual = (trace.slices.iter())
        .map(|slice| (slice.time, slice.duration, &*slice.name, normalize_args(slice.args.iter())));
    assert!(trace.slices.len() > 10_000);
    assert_eq!(collect_sorted(actual), collect_sorted(expected));

    let expected = filter_by_phase(&events, "C")
        .map(|event| (parse_timestamp(event), event["args"]["MHz"].as_f64()));
    let actual = trace.samples.iter().map(|sample| (sample.time, sample.value));
    assert_eq!(Vec::from_iter(actual), Vec::from_iter(expected));
    let counter = &trace.tracks[&trace.samples[0].track];
    assert_eq!(counter, "/Rank 0/AI Core Freq (NPU 0)/AI Core Freq MHz");

    let [trace_size, json_size] = ["pftrace", "json"]
        .map(|extension| exported.file("msprof", extension).unwrap().metadata().unwrap().len());
    assert!(10 * trace_size <= json_size);
}

#[test]
fn creates_one_flow_for_each_flow_end() {
    let graph =
        Fixture::write(|parent| GraphScenario::default().write_dump(parent, DumpConfig::new(5)));
    for (exported, trace) in [create_training_dump(0), graph].iter().map(export_trace) {
        let events = exported.timeline("msprof");
        let start_times: BTreeMap<_, _> = filter_by_phase(&events, "s")
            .map(|source| (format_flow_key(source), parse_timestamp(source)))
            .collect();
        let expected = filter_by_phase(&events, "f").filter_map(|target| {
            Some([*start_times.get(&format_flow_key(target))?, parse_timestamp(target)])
        });
        let flows = trace
            .collect_flows()
            .into_iter()
            .filter(|[source, _]| !source.name.starts_with("Data_"));
        let actual = collect_sorted(flows.map(|ends| ends.map(|end| end.time)));
        assert!(!actual.is_empty());
        assert_eq!(actual, collect_sorted(expected));
    }
}

#[test]
fn flow_connects_each_refresh_to_next_forward_pass() {
    let (exported, trace) = export_trace(&Fixture::write(|parent| {
        StepMarkScenario::default().write_dump(parent, DumpConfig::new(5))
    }));
    let flows = trace.collect_flows();
    let flows = flows.iter().filter(|[source, _]| source.name.starts_with("Data_aug Bound"));
    assert!(
        flows
            .clone()
            .all(|[source, target]| source.name == target.name && source.time < target.time)
    );
    assert_eq!(flows.count() + 1, exported.events("Ascend Hardware", "t").len());
}

#[test]
fn preserves_times_of_overlapping_tasks() {
    let times = [10_000..30_000, 20_000..40_000, 25_000..50_000, 50_000..60_000];
    let (_, trace) = export_trace(&Fixture::new(create_exact_setup(5), |dump| {
        for interval in &times {
            dump.add_task(TaskType::COPY, 3, interval.clone());
        }
    }));
    let tasks = trace
        .slices
        .iter()
        .filter(|slice| trace.tracks[&slice.track].ends_with("(NPU 0)/Stream 3"));
    let actual = tasks.clone().map(|task| {
        let start_time = (task.time - START_TIME.0) as u64;
        start_time..start_time + task.duration as u64
    });
    assert_eq!(Vec::from_iter(actual), times);
    assert_eq!(BTreeSet::from_iter(tasks.map(|task| task.track)).len(), 3);
}

#[test]
fn merged_trace_separates_ranks_and_is_deterministic() {
    let ranks = [create_training_dump(0), create_training_dump(1)];
    let directory = tempfile::tempdir().unwrap();
    let expected_bytes = std::fs::read(merge_ranks(&ranks, [0, 1], 1, directory.path())).unwrap();
    let path = merge_ranks(&ranks, [1, 0], 5, directory.path());
    assert_eq!(std::fs::read(&path).unwrap(), expected_bytes);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 2, "the trace and its manifest");

    let trace = DecodedTrace::read(&path);
    assert!(
        trace
            .collect_flows()
            .iter()
            .all(|[source, target]| get_rank_name(&trace, source) == get_rank_name(&trace, target))
    );
    let second_rank_slices =
        trace.slices.iter().filter(|slice| get_rank_name(&trace, slice) == "Rank 1");
    assert_eq!(second_rank_slices.count(), export_trace(&ranks[1]).1.slices.len());
}

#[test]
fn aligns_clocks_of_merged_ranks() {
    let directory = tempfile::tempdir().unwrap();
    let scenario = ParallelJobScenario {
        tensor_rank_count: 8,
        data_rank_count: 2,
        ..ParallelJobScenario::from_seed(0)
    };
    let dumps = scenario.write_dumps(directory.path(), &DumpConfig::new(5)).unwrap();
    assert!(dumps[8].clock_offset_nanos.abs() > 1_000_000);
    let profiles: Vec<_> =
        dumps.iter().map(|dump| Dump::open(&dump.path).unwrap().profile().unwrap()).collect();
    let histories: Vec<_> =
        profiles.iter().map(|profile| CollectiveHistory::from_dataset(&profile.view())).collect();
    let corrections = estimate_clock_corrections(&histories);
    // The ranks on the first host are within the scatter of collective ends.
    assert_eq!(corrections[..8], [0; 8]);
    // A rank that occurs twice indicates two runs.
    assert_eq!(estimate_clock_corrections(&[0, 8, 8].map(|rank| histories[rank].clone())), [0; 3]);

    let merged = MergedTrace::new(directory.path().join("out")).with_clock_offsets(corrections);
    for (index, profile) in profiles.iter().enumerate() {
        merged.add(index, &profile.view(), &Progress::default()).unwrap();
    }
    let trace = DecodedTrace::read(&merged.finish().unwrap()[0].path);
    let mut last_ends = BTreeMap::new();
    for slice in trace.slices.iter().filter(|slice| slice.name.starts_with("hcom_allReduce_")) {
        let end = last_ends.entry(get_rank_name(&trace, slice)).or_insert(0);
        *end = (slice.time + slice.duration).max(*end);
    }
    for rank in 0..8 {
        let [first_end, second_end] =
            [rank, rank + 8].map(|rank| last_ends[&*format!("Rank {rank}")]);
        assert!(first_end.abs_diff(second_end) < 100_000, "{first_end} and {second_end}");
    }
}
