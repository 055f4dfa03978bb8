//! Translates a range of a track's events to Perfetto's slices, flow points and counter samples.

use crate::table::Cell;
use crate::timeline::{Event, EventBatch, EventKind, FlowPhase, Process, Sink, Track};
use crate::writer::text::CellFormatter;

/// Each chunk interns its names again, so larger chunks use less disk space and more memory.
const MAX_CHUNK_BATCHES: usize = 4;

/// The event count above which a chunk has fewer than [`MAX_CHUNK_BATCHES`] batches.
const TARGET_CHUNK_EVENTS: usize = 1 << 14;

/// Events that are compressed together. There is at least one batch, and all are of one track.
pub struct EventChunk<'c, 'a> {
    pub batches: &'c [EventBatch<'c, 'a>],
    pub formatter: &'c CellFormatter,
    /// Subtracted from every point in time.
    pub clock_offset_ns: i64,
}

/// Splits the `batches` of one track into chunks. The first batch determines their length.
pub fn split_track<'c, 'a>(
    batches: &'c [EventBatch<'c, 'a>],
    formatter: &'c CellFormatter,
    clock_offset_ns: i64,
) -> impl Iterator<Item = EventChunk<'c, 'a>> {
    let mut counter = EventCounter { event_count: 0 };
    if let [first_batch, _, ..] = batches {
        first_batch.emit(&mut counter);
    }
    let chunk_len = (TARGET_CHUNK_EVENTS / counter.event_count.max(1)).clamp(1, MAX_CHUNK_BATCHES);
    batches.chunks(chunk_len).map(move |batches| EventChunk { batches, formatter, clock_offset_ns })
}

struct EventCounter {
    event_count: usize,
}

impl Sink for EventCounter {
    fn add_event(&mut self, _: &Event<'_>) {
        self.event_count += 1;
    }
}

/// Receives the contents of an [`EventChunk`]. Times are nanoseconds.
pub trait ChunkVisitor {
    /// The slice is an instant if `start_time` equals `end_time`.
    fn visit_slice(&mut self, event: &Event<'_>, start_time: u64, end_time: u64);
    /// The point belongs to the last visited slice.
    fn visit_flow_point(&mut self, _: FlowPhase, _category: &str, _id: &[Cell<'_>], _time: u64) {}
    fn visit_sample(&mut self, counter_name: &[u8], time: u64, value: f64);
}

impl<'a> EventChunk<'_, 'a> {
    pub fn track(&self) -> &Track<'a> {
        self.batches[0].track
    }

    pub fn process(&self) -> &Process<'a> {
        &self.track().process
    }

    pub fn visit_events(&self, visitor: &mut impl ChunkVisitor) {
        let Self { formatter, clock_offset_ns, .. } = *self;
        let mut sink = EventTranslator {
            visitor,
            formatter,
            clock_offset_ns,
            buffer: Vec::new(),
            last_slice: None,
        };
        for batch in self.batches {
            batch.emit(&mut sink);
        }
    }
}

struct EventTranslator<'a, V> {
    visitor: &'a mut V,
    formatter: &'a CellFormatter,
    clock_offset_ns: i64,
    buffer: Vec<u8>,
    /// The thread id and start time of the last slice.
    last_slice: Option<(u32, u64)>,
}

impl<V: ChunkVisitor> Sink for EventTranslator<'_, V> {
    fn add_event(&mut self, event: &Event<'_>) {
        let Self { visitor, formatter, clock_offset_ns, buffer, last_slice } = self;
        // Perfetto supports neither times before 1970 nor negative durations.
        let time = event.time.0.saturating_sub(*clock_offset_ns).max(0);
        let start_time = time as u64;
        let slice_key = Some((event.thread_id, start_time));
        match event.kind {
            EventKind::Slice(duration_ns) => {
                let end_time = time.saturating_add(duration_ns.max(0)) as u64;
                visitor.visit_slice(event, start_time, end_time);
                *last_slice = slice_key;
            }
            EventKind::Flow(phase, flow_id) => {
                // Flows connect slices, so a point that does not follow its slice gets an instant.
                if *last_slice != slice_key {
                    visitor.visit_slice(event, start_time, start_time);
                    *last_slice = slice_key;
                }
                let category = event.category.unwrap_or_default();
                visitor.visit_flow_point(phase, category, flow_id, start_time);
            }
            EventKind::Counter => {
                for &(key, value) in event.args {
                    // A missing sample is not formatted as a number.
                    let text = str::from_utf8(formatter.format_cells(buffer, &[value]));
                    let Ok(Ok(value)) = text.map(str::parse) else { continue };
                    formatter.format_cells(buffer, event.name);
                    buffer.push(b' ');
                    formatter.append_cell(buffer, key);
                    visitor.visit_sample(buffer, start_time, value);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ascprof_core::time::Nanos;

    use super::*;
    use crate::base::Strings;

    #[test]
    fn shortens_chunks_if_items_have_many_events() {
        let formatter = CellFormatter::without_escaping(&Strings::default());
        for (events_per_item, expected_chunk_count) in [(0, 1), (4, 1), (8, 2), (20, 4)] {
            let process = Process { id: 1, name: "Steps".into(), device: None, sort_index: 0 };
            let track = Track::from_indices(process, Vec::new(), 4096, |_, sink| {
                for _ in 0..events_per_item {
                    sink.add_event(&Event::new_counter(&[], Nanos(0), &[]));
                }
            });
            let batches: Vec<_> = track.batches().collect();
            assert_eq!(split_track(&batches, &formatter, 0).count(), expected_chunk_count);
        }
    }
}
