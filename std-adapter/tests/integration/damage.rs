//! Each kind of damage: the recovered data and the reported losses.

use std::fs;

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::{self, DumpConfig, KernelSpec, TaskType};
use ascprof_core::pmu::PmuCounters;
use ascprof_core::task::TaskEdge;
use ascprof_std::Dump;
use ascprof_std::damage::Loss::{self, *};
use ascprof_std::raw::{Kind, Reader};

const ADD: KernelSpec<'_> = KernelSpec::vector("Add_1", "Add");
const LOGS: &str = "device_0/data/stars_soc.data.0.slice_";
const HASHES: &str = "host/data/unaging.additional.hash_dic.slice_0";
const TYPES: &str = "host/data/unaging.additional.type_info_dic.slice_0";

/// Kernel `n`, from 1, lasts `n` microseconds.
fn add_six_kernels(dump: &mut synth::DumpWriter) {
    for number in 1..=6 {
        dump.add_kernel(&ADD, 2, 100_000 * number..101_000 * number);
    }
}

fn edit_file(fixture: &Fixture, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(fixture.path.join(name)).unwrap();
    change(&mut bytes);
    fs::write(fixture.path.join(name), bytes).unwrap();
}

fn remove_file(fixture: &Fixture, name: &str) {
    fs::remove_file(fixture.path.join(name)).unwrap();
}

fn age_out_slice(fixture: &Fixture, slice: &str) {
    remove_file(fixture, slice);
    remove_file(fixture, &format!("{slice}.done"));
}

/// Asserts the duration of each kernel in microseconds, and each loss with its offset and count.
#[track_caller]
fn assert_recovered(
    fixture: &Fixture,
    expected_durations: &[i64],
    expected_damage: &[(Loss, u64, u64)],
) {
    let profile = fixture.profile();
    let damage: Vec<_> =
        profile.damage().iter().map(|damage| (damage.loss, damage.offset, damage.count)).collect();
    assert_eq!(damage, expected_damage);
    let durations: Vec<_> =
        profile.view().kernels().map(|kernel| kernel.duration() / 1000).collect();
    assert_eq!(durations, expected_durations);
}

fn create_sliced_dump(done_markers: bool) -> Fixture {
    Fixture::new(
        DumpConfig { slice_bytes: 256, has_done_markers: done_markers, ..create_exact_setup(5) },
        add_six_kernels,
    )
}

/// Creates six kernels, and a log at `time` that has no partner.
fn create_dump_with_unpaired_log(edge: TaskEdge, time: u64) -> Fixture {
    Fixture::new(create_exact_setup(5), |dump| {
        add_six_kernels(dump);
        let (task, _) = dump.device().allocate_task(TaskType::VECTOR, 2);
        dump.device().write_task_log(task, edge, time);
    })
}

/// Adds one launch that runs six times. Replay `n`, from 1, lasts `n` microseconds.
fn add_six_replays(dump: &mut synth::DumpWriter) {
    let task = dump.launch_kernel(&ADD, 2, 50_000);
    for number in 1..=6 {
        dump.run_kernel(&ADD, task, 100_000 * number..101_000 * number);
    }
}

#[test]
fn drops_only_last_record_when_file_is_truncated() {
    let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| bytes.truncate(10 * 64 + 54));
    assert_recovered(
        &fixture,
        &[1, 2, 3, 4, 5],
        &[(SkippedBytes, 640, 54), (MissingBytes, 694, 74)],
    );
}

#[test]
fn drops_record_with_inserted_bytes() {
    let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
    // Inside the timestamp of the second kernel's end.
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| drop(bytes.splice(202..202, [0x77; 100])));
    assert_recovered(
        &fixture,
        &[1, 3, 4, 5, 6],
        &[(SkippedBytes, 192, 164), (UnpairedLogs, 128, 1), (ExcessBytes, 768, 100)],
    );
}

#[test]
fn keeps_successor_of_record_with_deleted_bytes() {
    let fixture = Fixture::new(
        DumpConfig { has_done_markers: false, ..create_exact_setup(5) },
        add_six_kernels,
    );
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| drop(bytes.drain(202..212)));
    assert_recovered(
        &fixture,
        &[1, 3, 4, 5, 6],
        &[(SkippedBytes, 192, 54), (UnpairedLogs, 128, 1)],
    );
}

#[test]
fn reports_sequence_break_when_whole_records_are_deleted() {
    for (platform, logs) in [(5, LOGS), (1, "device_0/data/hwts.data.0.slice_")] {
        let fixture = Fixture::new(
            DumpConfig { has_done_markers: false, ..create_exact_setup(platform) },
            add_six_kernels,
        );
        edit_file(&fixture, &format!("{logs}0"), |bytes| drop(bytes.drain(4 * 64..6 * 64)));
        assert_recovered(&fixture, &[1, 2, 4, 5, 6], &[(SequenceBreaks, 256, 1)]);
    }
}

#[test]
fn accepts_reordered_records_and_sequence_reset() {
    let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
    edit_file(&fixture, "device_0/data/ffts_profile.data.0.slice_0", |bytes| {
        // The fifth and sixth get the sequence numbers 0 and 1.
        for record in bytes.chunks_mut(128).skip(4) {
            record[1] &= !1;
        }
    });
    assert_recovered(&fixture, &[1, 2, 3, 4, 5, 6], &[]);

    let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| bytes[256..384].rotate_left(64));
    assert_recovered(&fixture, &[1, 2, 3, 4, 5, 6], &[]);
}

#[test]
fn rejects_marked_noise_by_sequence_counter() {
    let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
    // The noise parses as consecutive start logs.
    let noise = [&[0x77; 10][..], &[0, 0, 0xd3, 0x6b].repeat(60)].concat();
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| drop(bytes.splice(256..256, noise)));
    assert_recovered(
        &fixture,
        &[1, 3, 4, 5, 6],
        &[(SkippedBytes, 192, 314), (UnpairedLogs, 128, 1), (ExcessBytes, 768, 250)],
    );
}

#[test]
fn drops_only_adjacent_records_at_batch_boundary() {
    const KERNEL_COUNT: u64 = 7000;
    let fixture = Fixture::new(DumpConfig { metrics: None, ..create_exact_setup(5) }, |dump| {
        for number in 1..=KERNEL_COUNT {
            dump.add_kernel(&ADD, 2, 100_000 * number..100_000 * number + 1000);
        }
    });
    let intact = fs::read(fixture.path.join(format!("{LOGS}0"))).unwrap();
    // Files are validated in batches of 4,096 logs. The third batch starts at index 8,192.
    for log_index in [8190, 8192, 8194] {
        edit_file(&fixture, &format!("{LOGS}0"), |bytes| {
            bytes.clone_from(&intact);
            bytes[64 * log_index..][..64].fill(0xff);
        });
        let offset = 64 * log_index as u64;
        let expected_damage = [(SkippedBytes, offset - 64, 128), (UnpairedLogs, offset - 128, 2)];
        assert_recovered(&fixture, &[1; KERNEL_COUNT as usize - 2], &expected_damage);
    }
}

#[test]
fn reports_missing_and_empty_slices() {
    let fixture = create_sliced_dump(true);
    age_out_slice(&fixture, &format!("{LOGS}0"));
    assert_recovered(&fixture, &[3, 4, 5, 6], &[(MissingSlices, 0, 1)]);

    let fixture = create_sliced_dump(true);
    remove_file(&fixture, &format!("{LOGS}2"));
    assert_recovered(&fixture, &[1, 2, 3, 4], &[(MissingSlices, 0, 1)]);

    for (done_markers, loss) in [(true, (MissingBytes, 0, 256)), (false, (MissingSlices, 0, 1))] {
        let fixture = create_sliced_dump(done_markers);
        edit_file(&fixture, &format!("{LOGS}1"), Vec::clear);
        assert_recovered(&fixture, &[1, 2, 5, 6], &[loss]);
    }

    let fixture = create_sliced_dump(false);
    fs::write(fixture.path.join(format!("{LOGS}3")), "").unwrap();
    assert_recovered(&fixture, &[1, 2, 3, 4, 5, 6], &[]);
}

#[test]
fn aligns_unmarked_records_to_end_when_first_slice_aged_out() {
    let mut setup = DumpConfig { slice_bytes: 100, splits_records: true, ..create_exact_setup(5) };
    setup
        .sample_overrides
        .insert("l2CacheTaskProfilingEvents".into(), "0xfc,0xfb,0x90,0x91,0x9c".into());
    let fixture = Fixture::new(setup, |dump| {
        for number in 1..=5 {
            let task = dump.add_kernel(&ADD, 2, 100_000 * number..101_000 * number);
            dump.device().write_l2_counters(task, &[100, 50, 20, 10, 5]);
        }
    });
    let intact = fixture.export().read_csv("l2_cache");
    age_out_slice(&fixture, "device_0/data/l2_cache.data.0.slice_0");
    assert_eq!(intact.len(), 5);
    assert_eq!(fixture.export().read_csv("l2_cache"), intact[2..]);
    assert_recovered(&fixture, &[1, 2, 3, 4, 5], &[(SkippedBytes, 0, 44), (MissingSlices, 0, 1)]);
}

#[test]
fn reports_unpaired_log_except_at_stream_boundary() {
    let durations = [1, 2, 3, 4, 5, 6];
    assert_recovered(&create_dump_with_unpaired_log(TaskEdge::End, 50_000), &durations, &[]);
    assert_recovered(&create_dump_with_unpaired_log(TaskEdge::Start, 700_000), &durations, &[]);
    for edge in [TaskEdge::Start, TaskEdge::End] {
        assert_recovered(
            &create_dump_with_unpaired_log(edge, 250_000),
            &durations,
            &[(UnpairedLogs, 768, 1)],
        );
    }
}

#[test]
fn does_not_pair_replays_across_missing_slices() {
    let fixture = Fixture::new(
        DumpConfig { slice_bytes: 192, metrics: None, ..create_exact_setup(5) },
        add_six_replays,
    );
    // The remaining logs skip from the start of the second replay to the end of the fifth.
    age_out_slice(&fixture, &format!("{LOGS}1"));
    age_out_slice(&fixture, &format!("{LOGS}2"));
    assert_recovered(&fixture, &[1, 6], &[(UnpairedLogs, 128, 2), (MissingSlices, 0, 2)]);
}

#[test]
fn does_not_pair_replays_across_sequence_break() {
    let fixture = Fixture::new(
        DumpConfig { has_done_markers: false, metrics: None, ..create_exact_setup(5) },
        add_six_replays,
    );
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| drop(bytes.drain(3 * 64..5 * 64)));
    assert_recovered(&fixture, &[1, 4, 5, 6], &[(UnpairedLogs, 128, 2), (SequenceBreaks, 192, 1)]);
}

#[test]
fn reports_impossible_cycles_and_keeps_kernel() {
    for platform in [1, 5] {
        let fixture = Fixture::new(create_exact_setup(platform), |dump| {
            for (start, cycles) in [(100_000, 8_000), (200_000, 7_600_000_000_000)] {
                let counters = Some(PmuCounters { cycles, ..PmuCounters::default() });
                let kernel = KernelSpec { counters, ..KernelSpec::cube("MatMul_1", "MatMul") };
                dump.add_kernel(&kernel, 2, start..start + 5_000);
            }
        });
        assert_recovered(&fixture, &[5, 5], &[(ImpossibleCycles, 128, 1)]);
    }
}

#[test]
fn names_kernels_by_hash_when_dictionaries_are_missing() {
    let fixture = Fixture::new(
        DumpConfig { has_done_markers: false, ..create_exact_setup(5) },
        add_six_kernels,
    );
    for name in [HASHES, TYPES, "host/end_info", "device_0/end_info.0"] {
        remove_file(&fixture, name);
    }
    let end = (MissingEnd, 0, 1);
    let dictionary = (MissingDictionary, 0, 1);
    assert_recovered(&fixture, &[1, 2, 3, 4, 5, 6], &[end, dictionary, dictionary, end]);
    assert!(fixture.export().column("op_summary", "Op Name")[0].parse::<u64>().is_ok());
}

#[test]
fn export_and_records_reject_truncated_dictionary_entry() {
    let fixture = Fixture::new(
        DumpConfig { has_done_markers: false, ..create_exact_setup(5) },
        add_six_kernels,
    );
    let text = fs::read_to_string(fixture.path.join(HASHES)).unwrap();
    let line = text.lines().find(|line| line.ends_with(":Add_1")).unwrap();
    let truncated = line.strip_suffix("_1").unwrap();
    fs::write(fixture.path.join(HASHES), format!("noise\n{truncated}")).unwrap();
    assert_recovered(
        &fixture,
        &[1, 2, 3, 4, 5, 6],
        &[(SkippedBytes, 0, 6 + truncated.len() as u64)],
    );
    let mut reader = Reader::open(&fixture.path, Kind::Kernels).unwrap();
    assert_eq!(
        reader.by_ref().filter(|kernel| kernel.as_ref().unwrap()["name"].is_null()).count(),
        6
    );
    let skipped_counts: Vec<_> = reader.take_damage().iter().map(|damage| damage.count).collect();
    assert_eq!(skipped_counts, [6 + truncated.len() as u64]);
    assert_eq!(fixture.export().column("op_summary", "Op Name")[0], truncated.replace(":Add", ""));
}

#[test]
fn counts_damage_once_in_file_shared_by_sources() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.device().append_bytes("aicpu.data", &[7u8; 300])
    });
    assert_recovered(&fixture, &[], &[(SkippedBytes, 0, 300)]);
}

#[test]
fn counts_damage_once_in_firmware_messages_that_are_read_repeatedly() {
    let fixture = Fixture::new(create_exact_setup(0), |dump| {
        add_six_kernels(dump);
        dump.device().append_bytes("ts_track.data", &[0x77u8; 10]);
    });
    assert_recovered(&fixture, &[1, 2, 3, 4, 5, 6], &[(SkippedBytes, 0, 10)]);
}

#[test]
#[cfg(unix)]
fn rejects_files_above_size_limits() {
    let cases = [
        (format!("{LOGS}0"), 1 << 37, "record count exceeds the limit of 1073741824"),
        ("host/sample.json".into(), 1 << 33, "file size exceeds the limit of 4194304 bytes"),
    ];
    for (name, size, cause) in cases {
        let fixture = Fixture::new(create_exact_setup(5), add_six_kernels);
        let sparse = fixture.path.join(name);
        fs::File::create(&sparse).unwrap().set_len(size).unwrap();
        let error = Dump::open(&fixture.path).and_then(|dump| dump.profile().map(drop));
        assert_eq!(error.unwrap_err().to_string(), format!("{}: {cause}", sparse.display()));
    }
}

#[test]
fn info_reads_records_of_large_dump_only_when_checked() {
    let training =
        TrainingScenario { step_count: 10, layer_count: 100, ..TrainingScenario::default() };
    let fixture = Fixture::write(|parent| training.write_dump(parent, DumpConfig::new(5)));
    edit_file(&fixture, &format!("{LOGS}0"), |bytes| bytes[640..1280].fill(0xff));
    remove_file(&fixture, "host/end_info");
    let dump = Dump::open(&fixture.path).unwrap();
    let quick = dump.info().unwrap();
    let checked = dump.read_checked_info().unwrap();
    assert_eq!((quick.checked, checked.checked), (false, true));
    assert_eq!(quick.damage.iter().map(|damage| damage.loss).collect::<Vec<_>>(), [MissingEnd]);
    assert!(checked.damage.iter().any(|damage| damage.loss == SkippedBytes));
    assert_eq!(quick.absent, checked.absent);
    assert_eq!(format!("{:?}", quick.devices), format!("{:?}", checked.devices));
}
