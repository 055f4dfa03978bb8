use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;
use proptest::prelude::*;

use super::*;
use crate::analysis::steps::measure_steps;
use crate::base::distinct::compute_digest;
use crate::dataset::{
    KernelDescription, LaunchSource, OperationKind, OperationRow, OwnedDataset, OwnedOperation,
};

const LAYER: &str = "nqkvsanmgm";
const PREFILL_LAYER: &str = "nqkvFanmgm";
const BACKWARD_LAYER: &str = "mGmnaSvkqn";

/// Creates a dataset with one kernel of 10 ns for each character. A space is a gap of 1000 ns.
fn create_dataset(text: &str) -> OwnedDataset {
    let mut dataset = OwnedDataset::default();
    let mut time = 0;
    dataset.get_or_insert_device(0);
    for character in text.chars() {
        let name = match character {
            ' ' => {
                time += 1000;
                continue;
            }
            'E' => "Embedding".into(),
            'G' => "GeluGrad".into(),
            'O' => "ApplyAdamW".into(),
            _ => character.to_string(),
        };
        let row = OperationRow {
            name: Some(dataset.strings.intern(&name)),
            kind: OperationKind::Kernel,
            start: Nanos(time),
            end: Nanos(time + 10),
            stream_id: Some(1),
            launch: LaunchSource::Unknown,
        };
        let description = KernelDescription::default();
        dataset.devices[0].operations.push(OwnedOperation { row, description, counters: None });
        time += 10;
    }
    dataset
}

/// Returns the kernels of each inferred step of `text`.
fn split_into_steps(text: &str) -> Vec<String> {
    let dataset = create_dataset(text);
    let device = &dataset.devices[0];
    let mut parts = Vec::new();
    for step in infer_steps(device, &dataset.strings) {
        let kernels = text.chars().filter(|&character| character != ' ').zip(&device.operations);
        let kernels =
            kernels.filter(|(_, operation)| step.time_range.contains(&operation.row.start));
        parts.push(kernels.map(|(character, _)| character).collect());
    }
    parts
}

fn create_pass(layer: &str) -> String {
    format!("Ec{}nhx", layer.repeat(8))
}

#[test]
fn prefers_passes_to_their_layers() {
    let pass = create_pass(LAYER);
    for count in [2, 3, 20] {
        assert_eq!(split_into_steps(&pass.repeat(count)), vec![pass.clone(); count]);
    }
}

#[test]
fn excludes_warmup_and_epilogue() {
    let pass = create_pass(LAYER);
    let text = format!("iijjmiw{}zzy", pass.repeat(4));
    assert_eq!(split_into_steps(&text), vec![pass; 4]);
}

#[test]
fn finds_step_start_at_gap_if_capture_cuts_steps() {
    let pass = create_pass(LAYER);
    let text = format!("{} {}{}", &pass[50..], format!("{pass} ").repeat(4), &pass[..25]);
    assert_eq!(split_into_steps(&text), vec![pass; 4]);
}

#[test]
fn tolerates_small_differences() {
    let pass = create_pass(LAYER);
    let steps = [&pass, &pass.replacen("qk", "kq", 3), &pass.replacen('s', "slt", 1), &pass, &pass];
    assert_eq!(split_into_steps(&steps.map(String::as_str).concat()), steps.map(String::clone));
}

#[test]
fn keeps_micro_batches_in_one_step() {
    let step =
        format!("{}OOO", format!("{}{}", create_pass(LAYER), BACKWARD_LAYER.repeat(8)).repeat(4));
    assert_eq!(split_into_steps(&step.repeat(3)), vec![step.clone(); 3]);
    assert_eq!(split_into_steps(&step), [""; 0]);
}

#[test]
fn joins_two_micro_batches_if_no_kernel_runs_once() {
    let micro_batch = create_pass(LAYER) + &BACKWARD_LAYER.repeat(8);
    let step = micro_batch.repeat(2) + &"O".repeat(40);
    assert_eq!(split_into_steps(&step.repeat(2)), vec![step.clone(); 2]);
    let text = format!("{} {}{}", &step[120..], format!("{step} ").repeat(3), &step[..250]);
    assert_eq!(split_into_steps(&text), vec![step; 3]);
}

#[test]
fn ignores_logging_after_every_fifth_step() {
    let step = format!("{}{}OOO", create_pass(LAYER), BACKWARD_LAYER.repeat(8));
    assert_eq!(split_into_steps(&format!("{}l", step.repeat(5)).repeat(4)).len(), 20);
}

#[test]
fn finds_period_without_unique_kernel() {
    assert_eq!(split_into_steps(&"mrmrmrm".repeat(5)), ["mrmrmrm"; 5]);
}

#[test]
fn infers_no_steps_without_repetition() {
    for text in ["", "a", "abcdefghij", &"a".repeat(100), &create_pass(LAYER), "abcabdxyzaqbrcs"] {
        assert_eq!(split_into_steps(text), [""; 0], "{text}");
    }
}

#[test]
fn groups_prefill_and_decode_passes() {
    let request = create_pass(PREFILL_LAYER).replace('F', "FF") + &create_pass(LAYER).repeat(6);
    for request_count in [1, 3] {
        let mut dataset = create_dataset(&request.repeat(request_count));
        dataset.devices[0].steps = infer_steps(&dataset.devices[0], &dataset.strings);
        let steps = measure_steps(&dataset.devices[0], NO_ID.into());
        let groups = group_steps(&dataset.devices[0], &dataset.strings, NO_ID.into(), &steps);
        let sizes: Vec<_> = groups.iter().map(|group| group.steps.len()).collect();
        assert_eq!(sizes, [6 * request_count, request_count]);
        let layer = groups[0].layer.as_ref().unwrap();
        assert_eq!((layer.count, layer.kernel_count, layer.kernel_ns), (8, 10, 100));
    }
}

#[test]
fn starts_step_at_each_matching_kernel() {
    let dataset = create_dataset("wEabEcEd");
    let steps = split_at_pattern(&dataset.devices[0], &dataset.strings, &"^Emb".parse().unwrap());
    let ranges: Vec<_> =
        steps.iter().map(|step| (step.time_range.start.0, step.time_range.end.0)).collect();
    assert_eq!(ranges, [(10, 40), (40, 60), (60, 80)]);
}

#[test]
fn infers_no_steps_from_random_kernels() {
    for seed in 0..256u64 {
        let symbols = (0..400u64).map(|index| compute_digest((seed, index)) % 26);
        let text: String = symbols.map(|symbol| char::from(b'a' + symbol as u8)).collect();
        assert_eq!(split_into_steps(&text), [""; 0], "seed {seed}");
    }
}

proptest! {
    #[test]
    fn infers_consecutive_steps_from_any_kernels(text in "[abcEGO ]{0,60}") {
        let kernels = text.replace(' ', "");
        prop_assert!(kernels.contains(&split_into_steps(&text).concat()));
    }
}
