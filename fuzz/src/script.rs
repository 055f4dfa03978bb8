//! The input of the collector targets: a configuration and a sequence of calls.

use ascprof_core::chip::Chip;
use ascprof_core::collector::{Channel, Collector, Config, Counting, Kernel, Loss, Sink, Stats};
use ascprof_core::pmu::Core;
use ascprof_core::step::{Iteration, Spans};
use ascprof_core::storage::StepStorage;
use ascprof_core::task::TaskRun;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The start of an input. Each call follows as an opcode, a length and that many bytes.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ScriptHeader {
    pub platform: u8,
    pub expanded_ids: u8,
    /// For cube and vector cores, an index into [`list_metric_groups`].
    pub groups: [u8; 2],
    pub event_counts: [u8; 2],
    /// The core frequency is `u64::MAX` shifted right by this.
    pub hertz_shift: u16,
    pub events: [[u16; 12]; 2],
}

/// Lists an empty group name, an unknown one, and the metric groups of `platform`.
pub fn list_metric_groups(platform: u8) -> Vec<&'static str> {
    let mut names = vec!["", "Unknown"];
    if let Some(chip) = Chip::from_platform(platform.into()) {
        names.extend(chip.pmu.groups.concat().into_iter().map(|(name, _)| name));
    }
    names
}

impl ScriptHeader {
    pub fn to_config(&self) -> Config<'_> {
        let groups = list_metric_groups(self.platform);
        let [cube, vector] = [0, 1].map(|core| Counting {
            group: groups[usize::from(self.groups[core]) % groups.len()],
            events: &self.events[core][..usize::from(self.event_counts[core].min(12))],
            hertz: u64::MAX.unbounded_shr(self.hertz_shift.into()),
        });
        let expanded_ids = self.expanded_ids != 0;
        Config { platform: self.platform.into(), expanded_ids, cube, vector }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum CollectorCall<'a> {
    Push(Channel, &'a [u8]),
    Finish(Channel),
    Flush,
}

/// Parses `input`, and appends the calls that finish every channel.
pub fn parse_script(input: &[u8]) -> Option<(ScriptHeader, Vec<CollectorCall<'_>>)> {
    let (header, mut rest) = ScriptHeader::read_from_prefix(input).ok()?;
    let mut calls = Vec::new();
    while let [code, len, tail @ ..] = rest {
        let (bytes, remainder) = tail.split_at(tail.len().min(usize::from(*len)));
        rest = remainder;
        let channel = Channel::ALL[usize::from(code % 3)];
        calls.push(match code {
            ..224 => CollectorCall::Push(channel, bytes),
            224..240 => CollectorCall::Finish(channel),
            240.. => CollectorCall::Flush,
        });
    }
    calls.extend(Channel::ALL.map(CollectorCall::Finish));
    Some((header, calls))
}

/// Appends to `input` the calls that push `bytes` to `channel`.
pub fn encode_pushes(input: &mut Vec<u8>, channel: Channel, bytes: &[u8]) {
    for chunk in bytes.chunks(250) {
        input.extend([channel as u8, chunk.len() as u8]);
        input.extend(chunk);
    }
}

/// A sink callback, with the fields that the Rust and C interfaces have in common.
#[derive(Debug, PartialEq)]
pub enum SinkEvent {
    Iteration { model: u64, number: u64, times: [u64; 2], earlier: u64, spans: Vec<[u64; 2]> },
    Task { stream: u32, task: u32, times: [u64; 2] },
    Kernel { task: u32, on_vector: bool, cycles: u64, metrics: Vec<(u32, f64)> },
    Loss { channel: Channel, loss: Loss, amount: u64 },
}

/// A sink that records every callback.
#[derive(Debug, Default, PartialEq)]
pub struct EventRecorder {
    pub events: Vec<SinkEvent>,
}

impl EventRecorder {
    /// Executes `call` on `collector`, and pushes its bytes in chunks of at most `chunk_size`.
    pub fn execute_call<
        S: StepStorage,
        const WINDOW: usize,
        const TASKS: usize,
        const SUMS: usize,
    >(
        &mut self,
        collector: &mut Collector<S, WINDOW, TASKS, SUMS>,
        call: CollectorCall<'_>,
        chunk_size: usize,
    ) {
        match call {
            CollectorCall::Push(channel, bytes) => {
                for chunk in bytes.chunks(chunk_size) {
                    collector.push(channel, chunk, self);
                }
            }
            CollectorCall::Finish(channel) => collector.finish(channel, self),
            CollectorCall::Flush => collector.flush(self),
        }
    }
}

impl Sink for EventRecorder {
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {
        self.events.push(SinkEvent::Iteration {
            model: iteration.model,
            number: iteration.number,
            times: [iteration.start.0, iteration.end.0],
            earlier: earlier.count,
            spans: spans.map(|span| [span.start.0, span.end.0]).collect(),
        });
    }

    fn task(&mut self, run: &TaskRun) {
        let times = [run.start.0, run.end.0];
        self.events.push(SinkEvent::Task {
            stream: run.key.stream.into(),
            task: run.key.task,
            times,
        });
    }

    fn kernel(&mut self, kernel: &Kernel<'_>) {
        self.events.push(SinkEvent::Kernel {
            task: kernel.reading.key.task,
            on_vector: kernel.reading.core == Core::Vector,
            cycles: kernel.reading.counters.cycles,
            metrics: kernel.metrics().map(|(metric, value)| (metric as u32, value)).collect(),
        });
    }

    fn loss(&mut self, channel: Channel, loss: Loss, amount: u64) {
        self.events.push(SinkEvent::Loss { channel, loss, amount });
    }
}
