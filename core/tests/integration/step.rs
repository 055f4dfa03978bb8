//! Tests of the iteration state machine.
//!
//! Input marks are written as `NAME@TIME`. Expected iterations are written as `MODEL.NUMBER
//! START-END`, followed by their optional fields and spans.

use std::fmt::Write;

use ascprof_core::record::track::{StepMark, Tag};
use ascprof_core::step::{Iteration, Spans, Steps};
use ascprof_core::storage::{Fixed, StepStorage};
use ascprof_core::time::Ticks;

/// Parses `NAME[:ID]@TIME[#INDEX]`. `ID` is the stream of a span, the index of a framework step, or
/// the model of any other mark. `ID` and the model default to 1, and `INDEX` defaults to `ID`.
fn parse_mark(text: &str) -> StepMark {
    let (text, index) = match text.split_once('#') {
        Some((prefix, index)) => (prefix, Some(index.parse().unwrap())),
        None => (text, None),
    };
    let (name, time) = text.split_once('@').unwrap();
    let (name, id) = name.split_once(':').unwrap_or((name, "1"));
    let tag = match name {
        "start" => Tag::MODEL_START,
        "stop" => Tag::MODEL_END,
        "fp" => Tag::FORWARD_START,
        "bp" => Tag::BACKWARD_END,
        "end" => Tag::ITERATION_END,
        "mstx" => Tag::MSTX,
        "reduce" => Tag::ALL_REDUCE,
        "/reduce" => Tag(10_001),
        "next" => Tag::GET_NEXT,
        "/next" => Tag(20_001),
        "step" => Tag::STEP_START,
        "/step" => Tag::STEP_END,
        code => Tag(code.parse().unwrap()),
    };
    let time = Ticks(time.parse().unwrap());
    let id = id.parse().unwrap();
    let model = if tag <= Tag::ITERATION_END { id } else { 1 };
    StepMark { time, tag, model, index: index.unwrap_or(id), stream: id as u16, task: 0 }
}

fn format_iteration(iteration: &Iteration, spans: Spans<'_>) -> String {
    let Iteration { model, number, start, end, .. } = iteration;
    let mut text = format!("{model}.{number} {}-{}", start.0, end.0);
    let optional_fields = [
        ("fp", iteration.forward_start.map(|time| time.0)),
        ("bp", iteration.backward_end.map(|time| time.0)),
        ("aug", iteration.data_augmentation),
    ];
    for (name, value) in optional_fields {
        if let Some(value) = value {
            write!(text, " {name}={value}").unwrap();
        }
    }
    for span in spans {
        write!(text, " {:?}={}-{}", span.kind, span.start.0, span.end.0).unwrap();
    }
    text
}

#[track_caller]
fn assert_iterations_with_storage<S: StepStorage>(
    marks: &str,
    expected: &[&str],
    expected_overflow_count: u64,
) {
    let mut steps = Steps::<S>::default();
    let mut actual = Vec::new();
    for mark in marks.split_whitespace().map(parse_mark) {
        steps.push(&mark, |iteration, spans| actual.push(format_iteration(iteration, spans)));
    }
    assert_eq!(actual, expected);
    assert_eq!(steps.overflow_count(), expected_overflow_count);
}

#[track_caller]
fn assert_iterations(marks: &str, expected: &[&str]) {
    assert_iterations_with_storage::<Fixed>(marks, expected, 0);
}

#[test]
fn iteration_spans_model_start_to_iteration_end() {
    assert_iterations(
        "start@10 fp@12 bp@18 end@20 stop@21 start@30 fp@33 bp@38 end@40 stop@41",
        &["1.1 10-20 fp=12 bp=18", "1.2 30-40 fp=33 bp=38 aug=13"],
    );
}

#[test]
fn iteration_without_start_mark_starts_at_previous_end() {
    assert_iterations(
        "start@10 end@20 fp@22 bp@28 end@30 end@40 stop@41",
        &["1.1 10-20", "1.2 20-30 fp=22 bp=28 aug=2", "1.3 30-40"],
    );
}

#[test]
fn iteration_ends_at_model_end_without_iteration_end_marks() {
    assert_iterations(
        "start@10 stop@20 start@30 fp@31 stop@40",
        &["1.1 10-20", "1.2 30-40 fp=31 aug=11"],
    );
}

#[test]
fn uses_model_end_when_one_iteration_end_is_missing() {
    assert_iterations(
        "start@10 end@20 stop@21 start@30 stop@41 start@50 end@60 stop@61",
        &["1.1 10-20", "1.2 30-41", "1.3 50-60"],
    );
}

#[test]
fn does_not_reuse_marks_of_previous_iteration() {
    assert_iterations(
        "start@10 fp@12 end@20 stop@21 start@30 bp@38 end@40 stop@41 start@50 end@60",
        &["1.1 10-20 fp=12", "1.2 30-40 bp=38", "1.3 50-60"],
    );
}

#[test]
fn omits_iteration_without_start_or_end() {
    assert_iterations("bp@8 end@9 stop@10 start@20 end@30 stop@31 start@40 fp@41", &["1.1 20-30"]);
}

#[test]
fn omits_only_first_iteration_of_model_without_start_marks() {
    assert_iterations("fp@2 end@5 fp@6 end@9 end@12", &["1.1 5-9 fp=6", "1.2 9-12"]);
}

#[test]
fn aborted_iteration_does_not_shift_later_iterations() {
    assert_iterations("start@1#1 start@5#2 stop@7#2 start@8#3 stop@9#3", &["1.1 5-7", "1.2 8-9"]);
    assert_iterations(
        "start@1#1 fp@2#1 start@5#2 fp@6#2 bp@7#2 end@8#2 stop@9#2 start@10#3 end@12#3",
        &["1.1 5-8 fp=6 bp=7", "1.2 10-12"],
    );
}

#[test]
fn does_not_treat_pipelined_iterations_as_aborted() {
    assert_iterations(
        "start@1#1 fp@2#1 start@3#2 fp@4#2 bp@5#1 end@6#1 stop@7#1 bp@8#2 end@9#2 stop@10#2",
        &["1.1 1-6 fp=2 bp=5", "1.2 3-9 fp=4 bp=8"],
    );
}

#[test]
fn durations_are_none_without_their_marks() {
    let complete = Iteration {
        model: 1,
        number: 1,
        start: Ticks(10),
        end: Ticks(30),
        forward_start: Some(Ticks(12)),
        backward_end: Some(Ticks(25)),
        data_augmentation: None,
    };
    for (iteration, expected_forward_to_backward, expected_refresh) in [
        (complete, Some(13), Some(5)),
        (Iteration { forward_start: None, ..complete }, None, Some(5)),
        (Iteration { backward_end: None, ..complete }, None, None),
    ] {
        assert_eq!(iteration.duration(), 20);
        assert_eq!(iteration.forward_backward_duration(), expected_forward_to_backward);
        assert_eq!(iteration.refresh_duration(), expected_refresh);
    }
}

#[test]
fn pairs_span_marks_by_kind_and_stream() {
    assert_iterations(
        "start@1 next@2 reduce@3 reduce:2@4 /next@5 /reduce:2@6 /reduce@7 10002@8 10003@9 end@10",
        &["1.1 1-10 GetNext=2-5 AllReduce=3-7 AllReduce=4-6 AllReduce=8-9"],
    );
}

#[test]
fn drops_unpaired_span_marks() {
    assert_iterations(
        "start@1 /next@2 reduce@3 reduce@4 /reduce@5 /reduce@6 next@7 end@8 /next@9 end@10",
        &["1.1 1-8 AllReduce=4-5", "1.2 8-10"],
    );
}

#[test]
fn drops_spans_between_model_executions() {
    assert_iterations("start@1 end@2 stop@3 next@4 /next@5 start@6 end@7", &["1.1 1-2", "1.2 6-7"]);
}

#[test]
fn assigns_pipelined_mark_to_oldest_iteration_without_it() {
    assert_iterations(
        "start@1 fp@2 start@3 fp@4 bp@5 end@6 stop@7 bp@8 end@9 stop@10",
        &["1.1 1-6 fp=2 bp=5", "1.2 3-9 fp=4 bp=8"],
    );
    assert_iterations("start@1 start@2 stop@3 stop@4", &["1.1 1-3", "1.2 2-4"]);
}

#[test]
fn assigns_get_next_to_newest_and_all_reduce_to_oldest_iteration() {
    assert_iterations(
        "start@1 start@2 next@3 /next@4 reduce@5 /reduce@6 end@7 end@8",
        &["1.1 1-7 AllReduce=5-6", "1.2 2-8 GetNext=3-4"],
    );
}

#[test]
fn models_have_separate_numbering_and_share_latest_end_time() {
    assert_iterations(
        "start:9@1 start:2@2 start:5@3 end:2@4 fp:9@6 end:9@7 end:5@8 end:2@9",
        &["2.1 2-4", "9.1 1-7 fp=6 aug=2", "5.1 3-8", "2.2 4-9"],
    );
}

#[test]
fn data_augmentation_ignores_end_with_same_timestamp_as_forward_start() {
    assert_iterations(
        "start@1 end@5 end@9 fp@9 end@12",
        &["1.1 1-5", "1.2 5-9", "1.3 9-12 fp=9 aug=4"],
    );
}

#[test]
fn pairs_framework_step_marks_by_index() {
    assert_iterations(
        "/step:6@1 step:7@2 step:8@3 /step:8@4 /step:7@5 /step:7@6 step:9@7",
        &["1.8 3-4", "1.7 2-5"],
    );
    assert_iterations("step@1 step@2 /step@3 /step@4", &["1.1 2-3"]);
}

#[test]
fn ignores_unrelated_tags() {
    assert_iterations("start@1 mstx@2 5@3 9999@4 60002@5 65535@6 end@7", &["1.1 1-7"]);
}

#[test]
fn ignores_model_when_capacity_is_exceeded() {
    assert_iterations_with_storage::<Fixed<1>>("start@1 start:2@2 end:2@3 end@4", &["1.1 1-4"], 2);
}

#[test]
fn evicts_oldest_iteration_and_its_spans_when_capacity_is_exceeded() {
    let marks = "start@1 next@2 /next@3 start@4 start@5 next@6 /next@7 end@8 end@9";
    assert_iterations_with_storage::<Fixed<1, 2, 1>>(marks, &["1.1 4-8", "1.2 5-9 GetNext=6-7"], 1);
    assert_iterations_with_storage::<Fixed<1, 1>>(
        "step:1@1 step:2@2 /step:1@3 /step:2@4",
        &["1.2 2-4"],
        1,
    );
}

#[test]
fn drops_span_when_capacity_is_exceeded() {
    let marks = "start@1 next@2 /next@3 next@4 /next@5 end@6 next@7 /next@8 end@9";
    assert_iterations_with_storage::<Fixed<1, 1, 1>>(
        marks,
        &["1.1 1-6 GetNext=2-3", "1.2 6-9 GetNext=7-8"],
        1,
    );
}

#[test]
fn zero_capacity_storage_only_counts_overflows() {
    assert_iterations_with_storage::<Fixed<1, 0, 0>>(
        "start@1 fp@2 next@3 end@4 stop@5 step@6 /step@7",
        &[],
        4,
    );
}
