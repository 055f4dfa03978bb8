//! Inferred steps, named ranges, and the time split of incompletely described devices.

use std::fs;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::TrainingScenario;
use ascprof_benches::synth::{KernelSpec, TaskType};
use ascprof_std::analysis::selection::SelectedDataset;
use ascprof_std::answer::{JobSummary, Summary};
use ascprof_std::dataset::{Dataset, StepSource};
use ascprof_std::{Export, Selection};

use crate::common::{Fixture, create_exact_setup};

const US: u64 = 1_000;

fn summarize(dataset: &dyn Dataset) -> JobSummary {
    JobSummary::merge(vec![Summary::of(dataset)])
}

fn count_kernels(job: &JobSummary) -> u64 {
    job.kernels.iter().map(|kernel| kernel.time.count).sum()
}

/// Writes four unmarked steps of 100 us from 1 ms on, between two event records.
fn write_unmarked_loop() -> Fixture {
    Fixture::new(create_exact_setup(5), |dump| {
        dump.add_task(TaskType::EVENT_RECORD, 2, 600 * US..601 * US);
        for step_index in 0..4 {
            for (index, name) in (0..).zip(["Load", "Multiply", "Store"]) {
                let start = (1000 + 100 * step_index + 20 * index) * US;
                dump.add_kernel(&KernelSpec::vector(name, name), 2, start..start + 10 * US);
            }
        }
        dump.add_task(TaskType::EVENT_RECORD, 2, 2000 * US..2050 * US);
    })
}

fn write_training_rank() -> Fixture {
    Fixture::write(|parent| TrainingScenario::default().write_dump(parent, DumpConfig::new(5)))
}

fn delete_host_files(dump: &Fixture, name_part: &str) {
    for entry in fs::read_dir(dump.path.join("host/data")).unwrap() {
        let entry = entry.unwrap();
        if entry.file_name().to_string_lossy().contains(name_part) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
}

#[test]
fn shows_startup_and_shutdown_apart_from_idle_time() {
    let job = summarize(&write_unmarked_loop().profile().view());
    assert_eq!(job.split.unwrap().parts(), [120_000, 0, 230_000]);
    let outside = job.outside.unwrap();
    assert_eq!((outside.startup_ns, outside.shutdown_ns), (400_000, 700_000));
}

#[test]
fn selects_inferred_steps_of_dump_and_of_any_dataset() {
    let profile = write_unmarked_loop().profile();
    let whole = summarize(&profile.view());
    assert_eq!(whole.step_source, Some(StepSource::Inferred));
    let durations: Vec<_> = whole.steps.iter().map(|step| step.duration_ns).collect();
    assert_eq!(durations, [100_000, 100_000, 100_000, 50_000]);

    let mut selection = Selection::default();
    selection.steps = Some(2..=3);
    let selected = summarize(&profile.select(&selection).unwrap());
    assert_eq!(selected.steps, whole.steps[1..3]);
    assert_eq!(count_kernels(&selected), 6);
    assert_eq!(summarize(&SelectedDataset::new(&profile.view(), &selection).unwrap()), selected);

    selection.steps = Some(9..=9);
    let message = profile.select(&selection).unwrap_err().to_string();
    assert!(message.contains("steps: 1 to 4 (inferred)"), "{message}");
}

#[test]
fn exports_no_inferred_step() {
    let mut selection = Selection::default();
    selection.steps = Some(2..=2);
    let exported = write_unmarked_loop().export_with(&Export::default(), &selection);
    let names = exported.contents().into_keys().collect::<Vec<_>>().join(" ");
    assert!(names.contains("op_summary") && !names.contains("step_trace"), "{names}");
}

#[test]
fn replaces_marked_steps_by_pattern() {
    let profile = write_training_rank().profile();
    assert_eq!(summarize(&profile.view()).step_source, Some(StepSource::Marks));
    let mut selection = Selection::default();
    selection.step_pattern = Some("_RmsNorm$".into());
    let job = summarize(&profile.select(&selection).unwrap());
    assert_eq!((job.step_source, job.steps.len()), (Some(StepSource::Inferred), 6));

    selection.step_pattern = Some("Absent".into());
    assert!(profile.select(&selection).unwrap_err().to_string().contains("`Absent`"));
}

#[test]
fn counts_tasks_without_host_records_as_busy() {
    let expected = summarize(&write_training_rank().profile().view()).split.unwrap();
    for name_part in ["_dic", "task_track"] {
        let dump = write_training_rank();
        delete_host_files(&dump, name_part);
        let split = summarize(&dump.profile().view()).split.unwrap();
        assert_eq!(split.computing_ns, expected.computing_ns, "{name_part}");
        let idle_ratio = split.idle_ns as f64 / expected.idle_ns as f64;
        assert!((0.9..1.1).contains(&idle_ratio), "{name_part}: {split:?} against {expected:?}");
    }
}
