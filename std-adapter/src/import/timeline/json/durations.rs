//! Joins the begin (`B`) and end (`E`) events of a slice, which can be in different blocks.

use super::{EventCollector, JsonEvent};
use crate::base::Map;

/// The JSON text of one event.
pub(super) type EventText = Box<[u8]>;

#[derive(Default)]
pub(super) struct DurationMatcher {
    /// The begin events without an end, innermost last, by process id and thread id.
    open_events: Map<(u64, u64), Vec<EventText>>,
    unmatched_end_count: usize,
}

impl DurationMatcher {
    /// Returns a collector with a complete (`X`) event for each slice that ends among `events`,
    /// which are the next begin and end events in file order.
    pub fn match_events<C: EventCollector>(&mut self, events: Vec<EventText>) -> C {
        let mut collector = C::default();
        for text in events {
            let event = parse_event(&text);
            let track_id = (event.process_id.to_id(), event.thread_id.to_id());
            let stack = self.open_events.entry(track_id).or_default();
            if event.phase == b'B' {
                stack.push(text);
            } else if let Some(begin_text) = stack.pop() {
                let mut slice = parse_event(&begin_text);
                slice.phase = b'X';
                slice.duration_ns = event.time.duration_since(slice.time);
                slice.args.extend(event.args);
                collector.add_event(&slice);
            } else {
                self.unmatched_end_count += 1;
            }
        }
        collector.finish_block();
        collector
    }

    /// Counts the events so far that have no partner.
    pub fn count_unmatched_events(&self) -> usize {
        self.unmatched_end_count + self.open_events.values().map(Vec::len).sum::<usize>()
    }
}

fn parse_event(text: &[u8]) -> JsonEvent<'_> {
    let mut event = JsonEvent::default();
    event.parse(text).expect("`ParsedBlock::parse` accepted this text");
    event
}
