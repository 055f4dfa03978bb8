//! Checks the collector, and the step machine alone.

#![no_main]

use std::collections::BTreeMap;

use ascprof_core::collector::{Channel, Collector, Config, Loss};
use ascprof_core::record::track::{StepMark, Tag, TsTrackRecord};
use ascprof_core::step::{Iteration, Span, Steps};
use ascprof_core::storage::{Fixed, StepStorage};
use ascprof_core::time::Ticks;
use ascprof_fuzz::script::{self, CollectorCall, EventRecorder, SinkEvent};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((header, calls)) = script::parse_script(input) else { return };
    if header.platform == u8::MAX {
        return check_step_machine(&input[size_of_val(&header)..]);
    }
    // The default capacities, and capacities that a short input exceeds.
    check_collector::<Fixed, 16, 128, 16>(&header.to_config(), &calls);
    check_collector::<Fixed<1, 1, 1>, 1, 2, 1>(&header.to_config(), &calls);
});

/// Executes `calls` on a new collector. Returns `None` if `config` is rejected.
fn run_script<S: StepStorage, const WINDOW: usize, const TASKS: usize, const SUMS: usize>(
    config: &Config<'_>,
    calls: &[CollectorCall<'_>],
    chunk_size: usize,
) -> Option<(Collector<S, WINDOW, TASKS, SUMS>, EventRecorder)> {
    let mut collector = Collector::new(config).ok()?;
    let mut recorder = EventRecorder::default();
    for &call in calls {
        recorder.execute_call(&mut collector, call, chunk_size);
    }
    Some((collector, recorder))
}

fn check_collector<S: StepStorage, const WINDOW: usize, const TASKS: usize, const SUMS: usize>(
    config: &Config<'_>,
    calls: &[CollectorCall<'_>],
) {
    let run_script = run_script::<S, WINDOW, TASKS, SUMS>;
    let Some((collector, recorder)) = run_script(config, calls, usize::MAX) else { return };
    let (_, chunked_recorder) = run_script(config, calls, 23).unwrap();
    assert_eq!(recorder, chunked_recorder, "the results depend on the chunk size");

    let mut reported_losses = [[0; Loss::ALL.len()]; Channel::ALL.len()];
    let mut durations = Vec::new();
    for event in &recorder.events {
        match *event {
            SinkEvent::Task { times: [start, end], .. } => {
                durations.push(end.checked_sub(start).expect("a task ends before it starts"))
            }
            SinkEvent::Kernel { ref metrics, .. } => {
                assert!(metrics.iter().all(|(_, value)| value.is_finite()), "{event:?}")
            }
            SinkEvent::Loss { channel, loss, amount } => {
                assert!(amount > 0);
                reported_losses[channel as usize][loss as usize] += amount;
            }
            SinkEvent::Iteration { .. } => {}
        }
    }
    let counted_losses =
        Channel::ALL.map(|channel| Loss::ALL.map(|loss| collector.losses().get(channel, loss)));
    assert_eq!(counted_losses, reported_losses, "the loss counters and the sink disagree");

    let stats = collector.task_stats();
    assert_eq!(stats.count, durations.len() as u64);
    assert_eq!(stats.min, durations.iter().copied().min().unwrap_or(0));
    assert_eq!(stats.max, durations.iter().copied().max().unwrap_or(0));

    let pushed_sizes = calls.iter().map(|call| match call {
        CollectorCall::Push(Channel::Steps, bytes) => bytes.len() as u64,
        _ => 0,
    });
    let framed_size =
        pushed_sizes.sum::<u64>() - collector.losses().get(Channel::Steps, Loss::Bytes);
    assert_eq!(
        framed_size % size_of::<TsTrackRecord>() as u64,
        0,
        "bytes are neither framed nor reported"
    );
}

/// Decodes every three bytes of `input` as a mark, so that a short input reaches deep states.
fn check_step_machine(input: &[u8]) {
    const TAGS: [u16; 12] = [0, 1, 2, 3, 4, 11, 10_000, 10_001, 20_000, 20_001, 60_000, 60_001];
    let mut now = 0;
    let mut marks = Vec::new();
    for &[tag, ids, delay] in input.as_chunks().0 {
        now += u64::from(delay);
        marks.push(StepMark {
            time: Ticks(now),
            tag: Tag(TAGS[usize::from(tag) % TAGS.len()]),
            model: (ids & 3).into(),
            stream: (ids >> 2 & 3).into(),
            index: (ids >> 4).into(),
            ..StepMark::default()
        });
    }
    let (expected, _) = run_step_machine::<Fixed<4, 16, 64>>(&marks);
    let (actual, overflow_count) = run_step_machine::<Fixed<2, 2, 3>>(&marks);
    if overflow_count == 0 {
        assert_eq!(actual, expected, "a capacity overflow was not reported");
    }
}

fn run_step_machine<S: StepStorage>(marks: &[StepMark]) -> (Vec<(Iteration, Vec<Span>)>, u64) {
    let mut steps = Steps::<S>::default();
    let mut last_numbers = BTreeMap::new();
    let mut iterations = Vec::new();
    for mark in marks {
        steps.push(mark, |iteration, spans| {
            let Iteration { model, number, start, end, forward_start, backward_end, .. } =
                *iteration;
            assert!(start <= end, "{iteration:?}");
            assert_eq!(end, mark.time);
            assert!([forward_start, backward_end, Some(end)].iter().flatten().is_sorted());
            if mark.tag == Tag::STEP_END {
                assert_eq!(number, mark.index);
            } else {
                assert_eq!(model, mark.model);
                assert_eq!(number, last_numbers.insert(model, number).unwrap_or(0) + 1);
            }
            let spans: Vec<_> = spans.collect();
            assert!(spans.is_sorted_by_key(|span| span.start), "{spans:?}");
            assert!(spans.iter().all(|span| span.start <= span.end && span.end <= end));
            iterations.push((*iteration, spans));
        });
    }
    (iterations, steps.overflow_count())
}
