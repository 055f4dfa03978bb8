//! Tests of the dump writer, whose output is decoded with the core.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use ascprof_benches::synth::scenario::{GraphScenario, StepMarkScenario, TrainingScenario};
use ascprof_benches::synth::{DumpConfig, DumpWriter, IdEncoding, KernelSpec, TaskType};
use ascprof_core::chip::Chip;
use ascprof_core::record::stars::{LogRecord, StarsLog};
use ascprof_core::task::{IdPacking, TaskEdge, TaskLog};
use serde_json::Value;
use tempfile::tempdir;
use walkdir::WalkDir;
use zerocopy::FromBytes;

/// Reads every file under `root`, keyed by its relative path.
fn read_files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(root) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap());
        }
    }
    files
}

fn read_log_slices(dump: &Path) -> Vec<Vec<u8>> {
    let paths =
        (0..).map(|index| dump.join(format!("device_0/data/stars_soc.data.0.slice_{index}")));
    paths.map_while(|path| fs::read(path).ok()).collect()
}

fn read_logs(dump: &Path, packing: IdPacking) -> Vec<TaskLog> {
    let bytes = read_log_slices(dump).concat();
    <[StarsLog]>::ref_from_bytes(&bytes)
        .unwrap()
        .iter()
        .map(|log| log.decode_log(packing).unwrap())
        .collect()
}

fn generate_training_files(scenario: TrainingScenario) -> BTreeMap<PathBuf, Vec<u8>> {
    let parent = tempdir().unwrap();
    read_files(&scenario.write_dump(parent.path(), DumpConfig::new(5)).unwrap())
}

#[test]
fn writes_small_deterministic_default_dump() {
    let files = generate_training_files(TrainingScenario::default());
    assert!(files.values().map(Vec::len).sum::<usize>() < 150_000);
    assert_eq!(files, generate_training_files(TrainingScenario::default()));
    assert_ne!(
        files,
        generate_training_files(TrainingScenario { seed: 1, ..TrainingScenario::default() })
    );
}

#[test]
fn wraps_task_ids_in_every_encoding() {
    use IdPacking::{Expanded, Folded};
    for (ids, packing) in [
        (IdEncoding::Plain, Folded),
        (IdEncoding::Folded, Folded),
        (IdEncoding::Expanded, Expanded),
    ] {
        let parent = tempdir().unwrap();
        let mut dump = DumpWriter::create(
            parent.path(),
            DumpConfig { id_encoding: ids, ..DumpConfig::new(5) },
        )
        .unwrap();
        dump.device().set_next_task_id(700, 65_533);
        for start in [100_000, 200_000] {
            dump.add_kernel(&KernelSpec::cube("a", "A"), 700, start..start + 1_000);
            dump.add_task(TaskType::EVENT_WAIT, 700, start + 2_000..start + 3_000);
        }
        let logs = read_logs(&dump.finish().unwrap(), packing);
        let keys: Vec<_> =
            logs.iter().step_by(2).map(|log| (log.key.stream, log.key.task)).collect();
        assert_eq!(keys, [(700, 65_533), (700, 65_534), (700, 1), (700, 2)], "{ids:?}");
    }
}

fn generate_log_slices(slice_bytes: usize, ragged: bool) -> Vec<Vec<u8>> {
    let parent = tempdir().unwrap();
    let setup = DumpConfig { slice_bytes, splits_records: ragged, ..DumpConfig::new(5) };
    read_log_slices(&GraphScenario::default().write_dump(parent.path(), setup).unwrap())
}

#[test]
fn writes_same_bytes_for_any_slice_size() {
    let unsplit = generate_log_slices(1 << 20, false);
    let aligned = generate_log_slices(1000, false);
    let unaligned = generate_log_slices(1000, true);
    assert_eq!(unsplit.len(), 1);
    assert_eq!(aligned[0].len(), 1024);
    assert_eq!(unaligned[0].len(), 1000);
    assert_eq!(aligned.concat(), unsplit[0]);
    assert_eq!(unaligned.concat(), unsplit[0]);
}

/// Returns the start or end ticks of each collective of `rank`, relative to its first log.
fn generate_collective_times(rank: u32, edge: TaskEdge) -> Vec<u64> {
    let scenario =
        TrainingScenario { rank_count: 4, slow_rank: Some(2), ..TrainingScenario::default() };
    let parent = tempdir().unwrap();
    let setup = DumpConfig { rank: Some(rank), ..DumpConfig::new(5) };
    let logs = read_logs(&scenario.write_dump(parent.path(), setup).unwrap(), IdPacking::Folded);
    assert!(logs.is_sorted_by_key(|log| log.time));
    // An all-gather is one task on stream 8, and an all-reduce five on stream 12.
    let task_id_remainder = if edge == TaskEdge::End { 0 } else { 1 };
    let task_logs = logs.iter().filter(|log| log.edge == edge && log.key.context.is_none());
    let collective_logs = task_logs.filter(|log| match log.key.stream {
        8 => true,
        12 => log.key.task % 5 == task_id_remainder,
        _ => false,
    });
    collective_logs.map(|log| log.time.duration_since(logs[0].time)).collect()
}

#[test]
fn ends_collectives_simultaneously_on_all_ranks() {
    let end_times = generate_collective_times(0, TaskEdge::End);
    assert_eq!(end_times.len(), 12);
    for rank in 1..4 {
        assert_eq!(generate_collective_times(rank, TaskEdge::End), end_times, "rank {rank}");
    }
    let fast_starts = generate_collective_times(0, TaskEdge::Start);
    let slow_starts = generate_collective_times(2, TaskEdge::Start);
    assert!(fast_starts.iter().zip(&slow_starts).all(|(fast, slow)| fast < slow));
}

#[test]
fn writes_metadata_for_every_platform() {
    for chip in Chip::ALL {
        let mut setup = DumpConfig {
            device_ids: vec![3, 5],
            has_host_directory: false,
            has_done_markers: false,
            ..DumpConfig::new(chip.platform)
        };
        setup.info_overrides.extend([("hostname".into(), Value::Null), ("extra".into(), 1.into())]);
        let dump = read_files(
            &StepMarkScenario::default().write_dump(tempdir().unwrap().path(), setup).unwrap(),
        );
        let info: Value = serde_json::from_slice(&dump[Path::new("device_5/info.json.5")]).unwrap();
        assert_eq!(info["platform_version"], chip.platform.to_string());
        assert_eq!(info.get("hostname"), None);
        assert_eq!(info["extra"], 1);
        assert_eq!(dump[Path::new("device_3/data/ts_track.data.3.slice_0")].len(), 10 * 9 * 40);
        assert_eq!(dump.len(), 2 * 6 + 1, "only metadata and the marks");
    }
}

#[test]
fn refuses_to_overwrite_existing_dump() {
    let parent = tempdir().unwrap();
    let path = StepMarkScenario::default().write_dump(parent.path(), DumpConfig::new(5)).unwrap();
    let error =
        StepMarkScenario::default().write_dump(parent.path(), DumpConfig::new(5)).unwrap_err();
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
}
