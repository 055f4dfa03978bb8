//! The text files of `--host-sys`: the profiled process's use of the host.
//!
//! A usage sample describes the interval that *starts* at its time.

pub(super) mod cpu;
pub(super) mod disk;
pub(super) mod memory;
pub(super) mod network;
mod os_call_lines;
pub(super) mod os_calls;

use std::ops::Deref;

use ascprof_core::time::Nanos;

use super::ReaderContext;
use super::text::{FieldParser, LineReader};
use crate::base::Result;
use crate::base::grow::CompactGrowth;
use crate::select::LinkedView;
use crate::table::Cell;
use crate::timeline::{Event, Process, Track, args};

/// msprof's sort indices of the timeline's processes.
mod sort_index {
    pub const CPU: u32 = 9;
    pub const MEMORY: u32 = 10;
    pub const NETWORK: u32 = 11;
    pub const DISK: u32 = 12;
    pub const OS_CALLS: u32 = 13;
}

/// The quantile of the nonzero samples from which msprof recommends a capacity.
const RECOMMENDATION_QUANTILE: f64 = 0.98;
/// The load of the recommended capacity at that quantile.
const RECOMMENDED_LOAD: f64 = 0.8;

const BYTES_PER_KB: f64 = 1024.0;

/// Calls `visit` with the value of each line of the source that `parse` accepts, in order. Other
/// lines are damage unless `is_ignored` accepts them.
fn scan_source_lines<T: Send>(
    context: &ReaderContext<'_>,
    is_ignored: fn(&[u8]) -> bool,
    parse: impl Fn(FieldParser<'_>) -> Option<T> + Sync,
    mut visit: impl FnMut(&T) + Send,
) -> Result<()> {
    let lines = LineReader::new(context.read_records()?);
    lines.scan_lines(context.damage, is_ignored, parse, |_, value| visit(value))
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

/// Whether `line` is text, such as a header or a message of the tool that wrote the file.
fn is_text(line: &[u8]) -> bool {
    let text = str::from_utf8(line);
    text.is_ok_and(|text| text.chars().all(|c| c.is_whitespace() || !c.is_control()))
}

/// Parses a line that has `label` and a value of the host's monotonic clock.
fn parse_labeled_time(mut fields: FieldParser<'_>, label: &str, boot_time: Nanos) -> Option<Nanos> {
    fields.next().filter(|field| *field == label.as_bytes())?;
    let [uptime] = fields.parse_integers()?;
    Some(boot_time.saturating_add(uptime))
}

struct UsageSample<V> {
    time: Nanos,
    value: V,
}

struct UsageSeries<V> {
    samples: Vec<UsageSample<V>>,
    /// The start of collection. As in msprof, earlier samples count only in summaries.
    start_time: Nanos,
}

impl<V> Deref for UsageSeries<V> {
    type Target = [UsageSample<V>];

    fn deref(&self) -> &Self::Target {
        &self.samples
    }
}

impl<V: Sync> UsageSeries<V> {
    fn new(context: &ReaderContext<'_>) -> Self {
        Self { samples: Vec::new(), start_time: context.directory.start_time }
    }

    fn add_sample(&mut self, time: Nanos, value: V) {
        self.samples.push_compact(UsageSample { time, value });
    }

    /// Whether `sample` belongs in the timeline and the database.
    fn is_exported(&self, view: &LinkedView<'_>, sample: &UsageSample<V>) -> bool {
        sample.time >= self.start_time && view.contains_time(None, sample.time)
    }

    /// Iterates over the values that a summary covers.
    fn iter_selected(&self, view: &LinkedView<'_>) -> impl Iterator<Item = &V> {
        let samples = self.iter().filter(|sample| view.contains_time(None, sample.time));
        samples.map(|sample| &sample.value)
    }

    /// Returns the peak of `get_load` and the recommended capacity, if a sample is selected.
    fn compute_capacity(
        &self,
        view: &LinkedView<'_>,
        get_load: impl Fn(&V) -> f64,
    ) -> Option<CapacityEstimate> {
        let mut loads: Vec<f64> = self.iter_selected(view).map(get_load).collect();
        let peak = loads.iter().copied().reduce(f64::max)?;
        loads.retain(|&load| load > 0.0);
        let Some(last_index) = loads.len().checked_sub(1) else {
            return Some(CapacityEstimate { peak, recommended: 0.0 });
        };
        let index = (last_index as f64 * RECOMMENDATION_QUANTILE).ceil() as usize;
        let (_, quantile, _) = loads.select_nth_unstable_by(index, f64::total_cmp);
        Some(CapacityEstimate { peak, recommended: *quantile / RECOMMENDED_LOAD })
    }

    /// Creates a process with the counters whose name and percentage `get_counter` returns.
    fn create_track<'a, const N: usize>(
        &'a self,
        view: &'a LinkedView<'_>,
        process_name: &'static str,
        sort_index: u32,
        get_counter: impl Fn(&V) -> Option<([Cell<'static>; N], f64)> + Send + Sync + 'a,
    ) -> Track<'a> {
        let process = Process::new(view.linked.dump.pid(), process_name, sort_index, None);
        Track::new(process, Vec::new(), &self.samples, move |sample, sink| {
            if self.is_exported(view, sample)
                && let Some((name, percent)) = get_counter(&sample.value)
            {
                let args = args! { "Usage(%)": percent };
                sink.add_event(&Event::new_counter(&name, sample.time, &args));
            }
        })
    }
}

#[derive(Clone, Copy)]
struct CapacityEstimate {
    peak: f64,
    recommended: f64,
}
