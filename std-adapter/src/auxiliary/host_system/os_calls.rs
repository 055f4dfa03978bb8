//! The system calls and pthread calls of the process.
//!
//! The tools that trace them use other clocks than the dump. As in msprof, the first call of each
//! file is placed at the start of collection.

use std::cmp::Reverse;

use ascprof_core::time::Nanos;

use super::os_call_lines::{
    CallLine, is_exported_pthread_call, is_exported_system_call, parse_pthread_call,
    parse_system_call,
};
use super::{is_text, sort_index};
use crate::auxiliary::arithmetic::divide_or_zero;
use crate::auxiliary::text::LineReader;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::grow::CompactGrowth;
use crate::base::{IndexMap, Map, Result, StringId};
use crate::dump::RawFile;
use crate::schema::OutputProvider;
use crate::schema::database::encode_global_thread_id;
use crate::select::LinkedView;
use crate::source::host_system::SYSTEM_CALL_FILE;
use crate::table::{Cell, Table, table};
use crate::timeline::{Event, Process, Thread, Track};

/// The output format of a tracing tool.
struct TraceFormat {
    parse_line: fn(&str) -> Option<CallLine>,
    is_exported: fn(&str) -> bool,
}

const PERF_TRACE: TraceFormat =
    TraceFormat { parse_line: parse_system_call, is_exported: is_exported_system_call };
const LTRACE: TraceFormat =
    TraceFormat { parse_line: parse_pthread_call, is_exported: is_exported_pthread_call };

struct OsCall {
    start: Nanos,
    duration_ns: i64,
    thread_id: u32,
    name: StringId,
}

impl OsCall {
    fn get_end(&self) -> Nanos {
        self.start.saturating_add(self.duration_ns)
    }
}

struct OsCallProvider {
    calls: Vec<OsCall>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let mut calls = Vec::new();
    for file in context.directory.iter_source_files(context.source) {
        let format = if file.kind == SYSTEM_CALL_FILE { &PERF_TRACE } else { &LTRACE };
        read_calls(context, file, format, &mut calls)?;
    }
    Ok(Box::new(OsCallProvider { calls }))
}

fn read_calls(
    context: &mut ReaderContext<'_>,
    file: &RawFile,
    format: &TraceFormat,
    calls: &mut Vec<OsCall>,
) -> Result<()> {
    let lines = LineReader::new(context.read_file_records(file)?);
    let collection_start = context.directory.start_time;
    let pid = context.linked.dump.pid();
    let strings = &mut context.linked.strings;
    let mut first_start_ns = None;
    // `None` for a name that is not exported.
    let mut name_ids = Map::default();
    lines.scan_lines(
        context.damage,
        is_text,
        |fields| (format.parse_line)(str::from_utf8(fields.as_bytes()).ok()?),
        |_, line| {
            let offset_ns = line.start_ns - *first_start_ns.get_or_insert(line.start_ns);
            let name_id = name_ids.entry(line.name.clone()).or_insert_with(|| {
                let name = String::from_utf8_lossy(&line.name);
                (format.is_exported)(&name).then(|| strings.intern(&name))
            });
            if let Some(name) = *name_id {
                calls.push_compact(OsCall {
                    start: collection_start.saturating_add(offset_ns),
                    duration_ns: line.duration_ns,
                    thread_id: line.thread_id.unwrap_or(pid),
                    name,
                });
            }
        },
    )
}

/// The durations of the calls of one function on one thread.
struct OsCallStatistics {
    count: u64,
    total_ns: i64,
    min_ns: i64,
    max_ns: i64,
}

impl OsCallStatistics {
    const EMPTY: Self = Self { count: 0, total_ns: 0, min_ns: i64::MAX, max_ns: 0 };

    fn add_duration(&mut self, duration_ns: i64) {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.min_ns = self.min_ns.min(duration_ns);
        self.max_ns = self.max_ns.max(duration_ns);
    }
}

impl OsCallProvider {
    fn iter_selected(&self, view: &LinkedView<'_>) -> impl Iterator<Item = &OsCall> {
        self.calls.iter().filter(|call| view.contains_time(None, call.start))
    }
}

impl OutputProvider for OsCallProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut groups = IndexMap::default();
        for call in self.iter_selected(view) {
            let entry = groups.entry((call.thread_id, call.name));
            entry.or_insert(OsCallStatistics::EMPTY).add_duration(call.duration_ns);
        }
        let mut rows = Vec::from_iter(groups);
        rows.sort_by_key(|(_, statistics)| Reverse(statistics.total_ns));
        let total_ns = rows.iter().map(|(_, statistics)| statistics.total_ns as f64).sum();
        let pid = view.linked.dump.pid();
        vec![table!("os_runtime_statistic", ((thread_id, name), statistics) in rows, {}
            "Device_id": Text = "host",
            "Process ID": Integer = pid,
            "Thread ID": Integer = *thread_id,
            "Name": Text = *name,
            "Time(%)": Real = divide_or_zero(statistics.total_ns as f64, total_ns),
            "Time(us)": Duration = Cell::Duration(statistics.total_ns),
            "Count": Integer = statistics.count,
            "Avg(us)": Real = Cell::Rounded(statistics.total_ns as f64 / statistics.count as f64 / 1e3),
            "Max(us)": Duration = Cell::Duration(statistics.max_ns),
            "Min(us)": Duration = Cell::Duration(statistics.min_ns),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let pid = view.linked.dump.pid();
        vec![table!("OSRT_API", call in &self.calls, {
            if !view.contains_time(None, call.start) {
                return;
            }
        }
            "name": Numeric = Cell::from_string_id(call.name),
            "globalTid": Numeric = encode_global_thread_id(pid, call.thread_id),
            "startNs": Time = call.start,
            "endNs": Time = call.get_end(),
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        let pid = view.linked.dump.pid();
        let process = Process::new(pid, "OS Runtime API", sort_index::OS_CALLS, None);
        let threads =
            Thread::from_ids("Thread", self.iter_selected(view).map(|call| call.thread_id));
        vec![Track::new(process, threads, &self.calls, move |call, sink| {
            if view.contains_time(None, call.start) {
                let times = call.start..call.get_end();
                sink.add_event(&Event::new_slice(call.thread_id, &[call.name.into()], times, &[]));
            }
        })]
    }
}
