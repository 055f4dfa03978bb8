//! Decoded records, from finished dumps and from growing ones.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::task::Poll;
use std::time::Duration;

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::scenario::{GraphScenario, TrainingScenario};
use ascprof_benches::synth::{DumpConfig, IdEncoding, KernelSpec};
use ascprof_core::pmu::{Core, Metric, PmuCounters};
use ascprof_std::damage::Loss;
use ascprof_std::raw::{Kind, Reader, Record};
use serde_json::json;

const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

fn read_records(path: &Path, kind: Kind) -> Vec<Record> {
    Reader::open(path, kind).unwrap().map(Result::unwrap).collect()
}

fn drain_reader(reader: &mut Reader, records: &mut Vec<Record>) {
    while let Poll::Ready(Some(record)) = reader.poll().unwrap() {
        records.push(record);
    }
}

fn create_training_dump(setup: DumpConfig) -> Fixture {
    Fixture::write(|parent| {
        TrainingScenario { step_count: 2, layer_count: 2, ..TrainingScenario::default() }
            .write_dump(parent, setup)
    })
}

fn create_single_kernel_dump(platform: u8) -> Fixture {
    let counters = Some(PmuCounters { cycles: 800, counts: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] });
    let kernel = KernelSpec { counters, ..KernelSpec::cube("MatMul_1", "MatMul") };
    Fixture::new(create_exact_setup(platform), |dump| {
        _ = dump.add_kernel(&kernel, 2, 100_000..140_000)
    })
}

/// Lists the relative paths of the files of `dump`, metadata first.
fn list_files(dump: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(dump).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let mut files: Vec<PathBuf> =
        files.map(|entry| entry.path().strip_prefix(dump).unwrap().into()).collect();
    files.sort_by_key(|path| (path.components().count(), path.as_os_str().len(), path.clone()));
    files
}

fn append_to_file(path: &Path, bytes: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(bytes).unwrap();
}

fn create_graph_dump(platform: u8) -> Fixture {
    let graph = GraphScenario { step_count: 30, kernel_count: 60, ..GraphScenario::default() };
    Fixture::write(|parent| graph.write_dump(parent, DumpConfig::new(platform)))
}

/// A reader that follows a dump, and the records that it has returned.
struct Follower {
    kind: Kind,
    reader: Reader,
    records: Vec<Record>,
}

/// Copies a dump in chunks, and polls the followers after each chunk.
struct IncrementalCopy {
    source: PathBuf,
    destination: PathBuf,
    followers: [Follower; 3],
}

impl IncrementalCopy {
    /// Copies the files whose paths satisfy `predicate`. Returns each follower's record count.
    fn copy_files(&mut self, predicate: impl Fn(&str) -> bool, chunk_size: usize) -> [usize; 3] {
        for file in list_files(&self.source).iter().filter(|file| predicate(file.to_str().unwrap()))
        {
            for chunk in std::fs::read(self.source.join(file)).unwrap().chunks(chunk_size) {
                append_to_file(&self.destination.join(file), chunk);
                for follower in &mut self.followers {
                    drain_reader(&mut follower.reader, &mut follower.records);
                }
            }
        }
        self.followers.each_ref().map(|follower| follower.records.len())
    }
}

#[test]
fn kernels_match_linked_profile() {
    let expanded = DumpConfig { id_encoding: IdEncoding::Expanded, ..DumpConfig::new(5) };
    for fixture in [
        create_training_dump(expanded),
        create_training_dump(DumpConfig::new(15)),
        create_graph_dump(4),
        create_graph_dump(7),
    ] {
        let profile = fixture.profile();
        let view = profile.view();
        let expected: Vec<_> =
            view.kernels().filter(|kernel| kernel.counters().is_some()).collect();
        let mut actual = read_records(&fixture.path, Kind::Kernels);
        actual.sort_by_key(|record| record["start_ns"].as_i64());
        assert!(expected.len() > 20);
        assert_eq!(actual.len(), expected.len());
        for (record, kernel) in actual.iter().zip(expected) {
            let fields = ["name", "stream", "start_ns", "duration_ns"].map(|name| &record[name]);
            assert_eq!(
                json!(fields),
                json!([kernel.name(), kernel.stream(), kernel.times().start.0, kernel.duration()])
            );
            for (core, name) in [(Core::Cube, "cube"), (Core::Vector, "vector")] {
                let ratio = record[name]["mte2_ratio"].as_f64().unwrap_or(0.0);
                assert_eq!(ratio, kernel.metric(core, Metric::Mte2Ratio).unwrap_or(0.0));
            }
        }
    }
}

#[test]
fn follower_of_growing_dump_matches_offline_reader() {
    let source = create_training_dump(DumpConfig {
        slice_bytes: 3001,
        splits_records: true,
        ..DumpConfig::new(5)
    });
    let parent = tempfile::tempdir().unwrap();
    let followers = [Kind::Kernels, Kind::Counters, Kind::Steps].map(|kind| {
        let reader = Reader::follow(parent.path(), kind, LONG_TIMEOUT).unwrap();
        Follower { kind, reader, records: Vec::new() }
    });
    let destination = parent.path().join("PROF_live");
    let mut copy = IncrementalCopy { source: source.path.clone(), destination, followers };

    // The device logs are written before any metadata, and the names after all other data.
    assert_eq!(copy.copy_files(|file| file.contains("stars_soc"), 999), [0; 3]);
    let excluded = ["stars_soc", "hash_dic", "end_info"];
    let [kernel_count, counter_count, _] =
        copy.copy_files(|file| !excluded.iter().any(|name| file.contains(name)), 499);
    assert_eq!(kernel_count, 0);
    assert_ne!(counter_count, 0);
    let [kernel_count, ..] = copy.copy_files(|file| file.contains("hash_dic"), 37);
    assert_eq!(kernel_count, read_records(&source.path, Kind::Kernels).len());
    copy.copy_files(|file| file.contains("end_info"), 100);
    for Follower { kind, mut reader, mut records } in copy.followers {
        records.extend(reader.by_ref().map(Result::unwrap));
        assert_eq!(records, read_records(&source.path, kind));
        assert_eq!(reader.take_damage(), []);
    }
}

#[test]
fn emits_kernel_without_name_after_timeout() {
    let fixture = create_single_kernel_dump(5);
    for file in ["host/end_info", "host/data/unaging.additional.hash_dic.slice_0"] {
        std::fs::remove_file(fixture.path.join(file)).unwrap();
    }
    let mut reader = Reader::follow(&fixture.path, Kind::Kernels, Duration::ZERO).unwrap();
    let mut records = Vec::new();
    drain_reader(&mut reader, &mut records);
    assert_eq!(records[0]["name"], json!(null));
    assert!(records[0]["name_hash"].is_string());
    assert_eq!(records[0]["duration_ns"], 40_000);
    assert!(reader.poll().unwrap().is_pending());
}

#[test]
fn decodes_counters_and_logs_of_each_scheduler() {
    for (platform, event, count) in
        [(0, "0xc", 5), (1, "0xc", 5), (5, "0x303", 6), (15, "0x714", 9)]
    {
        let fixture = create_single_kernel_dump(platform);
        let [counters] = &read_records(&fixture.path, Kind::Counters)[..] else {
            panic!("one record")
        };
        assert_eq!(json!([counters["cycles"], counters["counts"][event]]), json!([800, count]));
        let logs: Vec<_> = read_records(&fixture.path, Kind::Logs)
            .iter()
            .map(|log| json!([log["edge"], log["time_ns"]]))
            .collect();
        assert_eq!(
            json!(logs),
            json!([["start", 1767225600000100000i64], ["end", 1767225600000140000i64]])
        );
        assert_eq!(read_records(&fixture.path, Kind::Launches)[0]["stream"], 2);
    }
}

#[test]
fn decodes_old_runtime_tasks_as_launches() {
    let fixture =
        Fixture::new(DumpConfig { has_host_directory: false, ..create_exact_setup(1) }, |dump| {
            let mut record = [0u8; 64];
            record[..2].fill(0x5a);
            record[16..29].copy_from_slice(b"CREATE_STREAM");
            record[48] = 7; // The task id.
            record[50] = 2; // The stream id.
            dump.device().append_bytes("runtime.task_track", &record);
        });
    let launch = &read_records(&fixture.path, Kind::Launches)[0];
    assert_eq!(
        json!([launch["type"], launch["stream"], launch["task"]]),
        json!(["CREATE_STREAM", 2, 7])
    );
}

#[test]
fn reports_partial_last_record() {
    let fixture = create_single_kernel_dump(5);
    append_to_file(&fixture.path.join("device_0/data/stars_soc.data.0.slice_0"), &[0; 10]);
    for (kind, count) in [(Kind::Logs, 2), (Kind::Kernels, 1)] {
        let mut reader = Reader::open(&fixture.path, kind).unwrap();
        assert_eq!(reader.by_ref().count(), count);
        let damage = reader.take_damage();
        assert_eq!((damage[0].loss, damage[0].count), (Loss::SkippedBytes, 10));
    }
}

#[test]
fn drops_record_with_inserted_bytes() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for number in 1..=3 {
            dump.add_kernel(
                &KernelSpec::vector("Add_1", "Add"),
                2,
                100_000 * number..101_000 * number,
            );
        }
    });
    let file = fixture.path.join("device_0/data/stars_soc.data.0.slice_0");
    let mut bytes = std::fs::read(&file).unwrap();
    // Inside the timestamp of the second kernel's end.
    bytes.splice(202..202, [0x77; 100]);
    std::fs::write(file, bytes).unwrap();
    assert_eq!(read_records(&fixture.path, Kind::Logs).len(), 5);
    let mut reader = Reader::open(&fixture.path, Kind::Kernels).unwrap();
    let durations = reader.by_ref().map(|kernel| kernel.unwrap()["duration_ns"].clone());
    assert_eq!(durations.collect::<Vec<_>>(), [1000, 3000]);
    let losses: Vec<_> =
        reader.take_damage().iter().map(|entry| (entry.loss, entry.count)).collect();
    assert_eq!(losses, [(Loss::SkippedBytes, 164), (Loss::ExcessBytes, 100)]);
}

#[test]
fn reports_slice_that_vanishes_after_listing() {
    let setup = DumpConfig { slice_bytes: 128, ..DumpConfig::new(5) };
    let fixture = Fixture::new(setup, |dump| {
        for start in [100_000, 200_000, 300_000] {
            dump.add_kernel(&KernelSpec::vector("Add_1", "Add"), 2, start..start + 1000);
        }
    });
    let dump = ascprof_std::Dump::open(&fixture.path).unwrap();
    let mut reader = Reader::open(&fixture.path, Kind::Logs).unwrap();
    let last_slice = fixture.path.join("device_0/data/stars_soc.data.0.slice_2");
    std::fs::remove_file(&last_slice).unwrap();
    std::fs::remove_file(last_slice.with_added_extension("done")).unwrap();

    assert_eq!(reader.by_ref().map(Result::unwrap).count(), 4);
    for damage in [reader.take_damage(), dump.profile().unwrap().damage().to_vec()] {
        let losses: Vec<_> = damage.iter().map(|entry| (&entry.file, entry.loss)).collect();
        assert_eq!(losses, [(&last_slice, Loss::MissingSlices)]);
    }
}
