//! Tests of id packing and log pairing.

use std::collections::HashMap;

use ascprof_core::code::SqeType;
use ascprof_core::task::TaskEdge::{End, Start};
use ascprof_core::task::{
    IdPacking, LogPairer, TaskEdge, TaskKey, TaskKind, TaskLog, UnpairedLog, UnpairedLogMap,
};
use ascprof_core::time::Ticks;

#[test]
fn unpacks_stream_and_task_ids() {
    use IdPacking::{Expanded, Folded, Wide};
    // The second field is the high 16 bits.
    let cases = [
        ("plain", Folded, 0xabcd_0007, SqeType::CORE, (7, 0xabcd)),
        ("streams are taken modulo 2048", Folded, 0x0001_0807, SqeType::CORE, (7, 1)),
        ("bit 15 is ignored", Folded, 0x0005_8007, SqeType::EVENT_RECORD, (7, 5)),
        ("bit 13 swaps 12 bits", Folded, 0xa007_2bcd, SqeType::CORE, (7, 0xabcd)),
        ("bit 12 moves 3 task id bits", Folded, 0x0bcd_d007, SqeType::SDMA, (7, 0xcbcd)),
        ("bit 12 overrides bit 13", Folded, 0x0bcd_b007, SqeType::SDMA, (7, 0xabcd)),
        ("plain", Expanded, 0xabcd_3007, SqeType::CORE, (0x3007, 0xabcd)),
        ("bit 15 swaps 15 bits", Expanded, 0x3007_abcd, SqeType::CORE, (0x3007, 0x2bcd)),
        (
            "the top task id bit is not swapped",
            Expanded,
            0xb007_abcd,
            SqeType::CORE,
            (0x3007, 0xabcd),
        ),
        ("no swap in an event record", Expanded, 0x0005_8007, SqeType::EVENT_RECORD, (7, 5)),
        ("no swap in a placeholder", Expanded, 0x0005_8007, SqeType::PLACEHOLDER, (7, 5)),
        ("the task id has 32 bits", Wide, 0xffff_b007, SqeType::CORE, (0, 0xffff_b007)),
    ];
    for (description, packing, packed_ids, task_type, expected) in cases {
        assert_eq!(
            packing.unpack_ids(packed_ids, task_type),
            expected,
            "{packing:?}: {description}"
        );
    }
}

const CAPACITY: usize = 2;

#[derive(Default)]
struct SmallLogMap(HashMap<TaskKey, UnpairedLog>);

impl UnpairedLogMap for SmallLogMap {
    fn remove_log(&mut self, key: &TaskKey) -> Option<UnpairedLog> {
        self.0.remove(key)
    }

    fn insert_log(&mut self, key: TaskKey, log: UnpairedLog) -> bool {
        self.0.len() < CAPACITY && self.0.insert(key, log).is_none()
    }
}

const KEY: TaskKey = TaskKey { stream: 1, task: 1, context: None };
const OTHER_STREAM_KEY: TaskKey = TaskKey { stream: 2, ..KEY };
const CONTEXT_KEY: TaskKey = TaskKey { context: Some(0), ..KEY };

#[derive(Debug, Default, PartialEq)]
struct PairingResult {
    /// The key, start time, end time and start log index of each execution.
    runs: Vec<(TaskKey, u64, u64, u32)>,
    unpaired_count: usize,
    orphan_count: u64,
    overflow_count: u64,
}

impl PairingResult {
    /// Creates a result with `runs` and no losses.
    fn from_runs(runs: &[(TaskKey, u64, u64, u32)]) -> Self {
        Self { runs: runs.to_vec(), ..Self::default() }
    }
}

fn pair_logs(logs: &[(TaskKey, TaskEdge, u64)]) -> PairingResult {
    let mut pairer = LogPairer::<SmallLogMap>::default();
    let mut runs = Vec::new();
    for &(key, edge, time) in logs {
        let log = TaskLog { key, kind: TaskKind::Task(SqeType::CORE), edge, time: Ticks(time) };
        if let Some(run) = pairer.push(&log) {
            runs.push((run.key, run.start.0, run.end.0, run.start_log_index));
        }
    }
    PairingResult {
        runs,
        unpaired_count: pairer.unpaired_logs.0.len(),
        orphan_count: pairer.orphan_count,
        overflow_count: pairer.overflow_count,
    }
}

#[test]
fn pairs_interleaved_streams_and_contexts() {
    for other_key in [OTHER_STREAM_KEY, CONTEXT_KEY] {
        let logs = [(KEY, Start, 1), (other_key, Start, 2), (other_key, End, 3), (KEY, End, 4)];
        let expected = PairingResult::from_runs(&[(other_key, 2, 3, 1), (KEY, 1, 4, 0)]);
        assert_eq!(pair_logs(&logs), expected);
    }
}

#[test]
fn reports_each_execution_of_replayed_task() {
    let logs = [(KEY, Start, 1), (KEY, End, 2), (KEY, Start, 3), (KEY, End, 4)];
    assert_eq!(pair_logs(&logs), PairingResult::from_runs(&[(KEY, 1, 2, 0), (KEY, 3, 4, 1)]));
}

#[test]
fn missing_end_log_does_not_extend_next_execution() {
    let logs = [(KEY, Start, 1), (KEY, Start, 500), (KEY, End, 510)];
    let expected =
        PairingResult { orphan_count: 1, ..PairingResult::from_runs(&[(KEY, 500, 510, 1)]) };
    assert_eq!(pair_logs(&logs), expected);
}

#[test]
fn missing_start_log_does_not_affect_next_execution() {
    let logs = [(KEY, End, 1), (KEY, Start, 500), (KEY, End, 510)];
    let expected =
        PairingResult { orphan_count: 1, ..PairingResult::from_runs(&[(KEY, 500, 510, 0)]) };
    assert_eq!(pair_logs(&logs), expected);
}

#[test]
fn pairs_end_log_that_arrives_before_start_log() {
    let logs = [(KEY, End, 9), (KEY, Start, 5)];
    assert_eq!(pair_logs(&logs), PairingResult::from_runs(&[(KEY, 5, 9, 0)]));
}

#[test]
fn pairs_logs_with_equal_timestamps() {
    for [first, second] in [[Start, End], [End, Start]] {
        let logs = [(KEY, first, 5), (KEY, second, 5)];
        assert_eq!(pair_logs(&logs), PairingResult::from_runs(&[(KEY, 5, 5, 0)]));
    }
}

#[test]
fn counts_logs_that_exceed_capacity() {
    let logs =
        [(KEY, Start, 1), (OTHER_STREAM_KEY, Start, 2), (CONTEXT_KEY, Start, 3), (KEY, End, 4)];
    let expected = PairingResult {
        unpaired_count: 1,
        overflow_count: 1,
        ..PairingResult::from_runs(&[(KEY, 1, 4, 0)])
    };
    assert_eq!(pair_logs(&logs), expected);
}
