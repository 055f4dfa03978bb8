//! The busy intervals and checkpoints of each pipe of a core.

use std::ops::Range;

use ascprof_core::record::units::RawWord;
use ascprof_core::record::units::biu::TraceWord;
use ascprof_core::time::{CounterClock, Nanos, Ticks};
use smallvec::SmallVec;

use super::BiuCore;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::dump::SourceRecords;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, Process, Sink, Thread, Track, args};

const PIPE_NAMES: [&str; 7] = ["SU", "VEC", "CUBE", "MTE1", "MTE2", "MTE3", "FIXP"];
const SORT_INDEX: u32 = 32;

/// Each output decodes the trace again, from states that are saved this many words apart.
const STRIDE: usize = if cfg!(fuzzing) { 8 } else { 1024 };

/// A busy interval of a pipe, or a checkpoint, which has no duration.
struct PipeEvent {
    times: Range<Nanos>,
    block: u16,
    pipe_index: usize,
    checkpoint: Option<u16>,
}

/// The state of the decoder between two words.
#[derive(Clone)]
struct TraceState {
    /// The last complete timestamp.
    origin: Nanos,
    cycles_since_origin: u64,
    block: u16,
    /// The ticks and block id bits of the words of an incomplete timestamp.
    timestamp_parts: SmallVec<[(u16, u8); 4]>,
    /// The start of the current interval of each busy pipe.
    busy_since: [Option<Nanos>; PIPE_NAMES.len()],
}

struct CoreTrace {
    core: BiuCore,
    words: SourceRecords<RawWord>,
    /// The state before each stride. Empty if the trace has no events.
    saved_states: Vec<TraceState>,
}

struct BiuTraceProvider {
    device: Option<u16>,
    clock: CounterClock,
    nanos_per_cycle: f64,
    traces: Vec<CoreTrace>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let mut provider = BiuTraceProvider {
        device: directory.device_id,
        clock: directory.clock,
        nanos_per_cycle: 1e9 / directory.core_hertz() as f64,
        traces: Vec::new(),
    };
    for file in directory.iter_source_files(context.source) {
        if let Some(core) = BiuCore::from_file_name(file) {
            let words = context.read_file_records(file)?;
            let saved_states = provider.scan_trace(&words, context.damage);
            provider.traces.push(CoreTrace { core, words, saved_states });
        }
    }
    Ok(Box::new(provider))
}

impl BiuTraceProvider {
    /// Returns [`CoreTrace::saved_states`], and reports incomplete timestamps to `damage`.
    fn scan_trace(
        &self,
        words: &SourceRecords<RawWord>,
        damage: &DamageCollector,
    ) -> Vec<TraceState> {
        let mut state = TraceState {
            origin: self.clock.convert_timestamp(Ticks(0)),
            cycles_since_origin: 0,
            block: u16::MAX,
            timestamp_parts: SmallVec::new(),
            busy_since: Default::default(),
        };
        let mut saved_states = Vec::new();
        let mut has_events = false;
        for (index, word) in words.iter_range(0..words.len()) {
            if index.is_multiple_of(STRIDE) {
                saved_states.push(state.clone());
            }
            let word = TraceWord::from(word);
            if !matches!(word, TraceWord::Timestamp { .. }) && !state.timestamp_parts.is_empty() {
                words.report_loss(
                    damage,
                    index - state.timestamp_parts.len(),
                    Loss::UnknownRecords,
                );
            }
            self.decode_word(&mut state, word, |_| has_events = true);
        }
        if has_events { saved_states } else { Vec::new() }
    }

    /// Applies `word` to `state`, and calls `emit` with each event that it completes.
    #[inline]
    fn decode_word(
        &self,
        state: &mut TraceState,
        word: TraceWord,
        mut emit: impl FnMut(PipeEvent),
    ) {
        match word {
            TraceWord::Timestamp { ticks, block } => {
                state.timestamp_parts.push((ticks, block));
                if let [(_, block_low), (_, block_high), _, _] = state.timestamp_parts[..] {
                    let parts = state.timestamp_parts.drain(..);
                    let ticks = parts.rfold(0, |high, (low, _)| high << 16 | u64::from(low));
                    state.origin = self.clock.convert_timestamp(Ticks(ticks));
                    state.cycles_since_origin = 0;
                    state.block = u16::from_le_bytes([block_low, block_high]);
                }
            }
            TraceWord::Event { cycles, kind, value } => {
                state.timestamp_parts.clear();
                state.cycles_since_origin += u64::from(cycles);
                let elapsed_nanos = state.cycles_since_origin as f64 * self.nanos_per_cycle;
                let end = state.origin.saturating_add(elapsed_nanos as i64);
                let block = state.block;
                if kind == TraceWord::PIPE_STATE_KIND {
                    for (pipe_index, busy_since) in state.busy_since.iter_mut().enumerate() {
                        if value >> pipe_index & 1 == 1 {
                            busy_since.get_or_insert(end);
                        } else if let Some(start) = busy_since.take() {
                            emit(PipeEvent {
                                times: start..end,
                                block,
                                pipe_index,
                                checkpoint: None,
                            });
                        }
                    }
                } else if usize::from(kind) < PIPE_NAMES.len() {
                    let pipe_index = kind.into();
                    emit(PipeEvent { times: end..end, block, pipe_index, checkpoint: Some(value) });
                }
            }
            TraceWord::End => state.timestamp_parts.clear(),
        }
    }

    fn create_track<'a>(
        &'a self,
        view: &'a LinkedView<'_>,
        thread_id: u32,
        trace: &'a CoreTrace,
    ) -> Track<'a> {
        let CoreTrace { core, words, saved_states } = trace;
        let core_name = core.name();
        let process = Process::new(view.linked.dump.pid(), "Biu Perf", SORT_INDEX, self.device);
        let threads = vec![Thread::new(thread_id, format!("Group{}-{core_name}", core.group))];
        Track::from_indices(process, threads, saved_states.len() * STRIDE, move |index, sink| {
            // The first index of a stride emits the events of all of it.
            if !index.is_multiple_of(STRIDE) {
                return;
            }
            let mut state = saved_states[index / STRIDE].clone();
            for (_, word) in words.iter_range(index..words.len().min(index + STRIDE)) {
                self.decode_word(&mut state, word.into(), |event| {
                    if view.contains_time(self.device, event.times.start) {
                        emit_slice(sink, thread_id, core_name, event);
                    }
                });
            }
        })
    }
}

#[inline]
fn emit_slice(sink: &mut dyn Sink, thread_id: u32, core_name: &'static str, event: PipeEvent) {
    let PipeEvent { times, block, pipe_index, checkpoint } = event;
    let args = args! { "Core Type": core_name, "Block Id": block, "Checkpoint Info": checkpoint };
    let arg_count = args.len() - usize::from(checkpoint.is_none());
    let name = [Cell::Static(PIPE_NAMES[pipe_index])];
    sink.add_event(&Event::new_slice(thread_id, &name, times, &args[..arg_count]));
}

impl OutputProvider for BiuTraceProvider {
    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let traces = (0..).zip(&self.traces);
        traces.map(|(thread_id, trace)| self.create_track(view, thread_id, trace)).collect()
    }
}
