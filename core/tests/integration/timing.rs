//! Tests of stage timers and counters, with a mock clock.

use std::cell::Cell;
use std::thread;

use ascprof_core::timing::{NamedEvent, StageTimings};

#[derive(Clone, Copy)]
struct Stage(usize);

impl NamedEvent<3> for Stage {
    const NAMES: [&'static str; 3] = ["read", "unused", "write"];

    fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Copy)]
struct RecordCounter;

impl NamedEvent<1> for RecordCounter {
    const NAMES: [&'static str; 1] = ["records"];

    fn index(self) -> usize {
        0
    }
}

const READ: Stage = Stage(0);
const WRITE: Stage = Stage(2);

thread_local!(static NOW_NANOS: Cell<u64> = const { Cell::new(0) });

fn create_timings() -> StageTimings<Stage, RecordCounter, 3, 1> {
    StageTimings::new(|| NOW_NANOS.get())
}

fn advance_clock(micros: u64) {
    NOW_NANOS.set(NOW_NANOS.get() + micros * 1000);
}

#[test]
fn report_lists_used_stages_then_total_then_counters() {
    advance_clock(77);
    let timings = create_timings();
    for micros in [1_000, 2_000] {
        let _read = timings.start_stage(READ);
        advance_clock(micros);
        let _nested = timings.start_stage(WRITE);
        advance_clock(250);
    }
    advance_clock(6_500);
    timings.add_to_counter(RecordCounter, 42);
    let expected = "\
stage                         ms   share   calls     ms/call
read                       3.500   35.0%       2       1.750
write                      0.500    5.0%       2       0.250
total                     10.000
records                       42
";
    assert_eq!(timings.to_string(), expected);
}

#[test]
fn counts_all_concurrent_updates() {
    let timings = create_timings();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10_000 {
                    let _read = timings.start_stage(READ);
                    advance_clock(1);
                    timings.add_to_counter(RecordCounter, 3);
                }
            });
        }
    });
    advance_clock(10_000);
    assert_eq!(timings.get_counter(RecordCounter), 120_000);
    let report = timings.to_string();
    let read_row: Vec<_> = report.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(read_row, ["read", "40.000", "400.0%", "40000", "0.001"]);
}

#[test]
fn reports_zero_when_clock_does_not_advance() {
    advance_clock(5);
    let timings = create_timings();
    let read = timings.start_stage(READ);
    NOW_NANOS.set(0);
    drop(read);
    let expected = "read                       0.000    0.0%       1       0.000";
    assert_eq!(timings.to_string().lines().nth(1), Some(expected));
}
