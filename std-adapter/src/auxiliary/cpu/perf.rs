//! The output of `perf script` on the device's AI CPUs and control CPUs.
//!
//! A sample is a header line `command pid/tid [core] seconds: period event:`, followed by its call
//! stack, with one indented line `address function+offset (module)` for each frame.

use super::aggregate::{KeyedSample, aggregate_samples, create_percent_cell};
use super::events::{CYCLES_EVENT, create_event_table};
use super::{create_device_cell, parse_core_ids};
use crate::auxiliary::text::for_each_entry;
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::{Result, StringId, Strings};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};

/// For each CPU type, its key in `info.json` and the names of its two tables.
const CPU_TYPES: [[&str; 3]; 2] = [
    ["ai_cpu", "ai_cpu_pmu_events", "ai_cpu_top_function"],
    ["ctrl_cpu", "ctrl_cpu_pmu_events", "ctrl_cpu_top_function"],
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PerfFrame {
    function: StringId,
    module: StringId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PerfKey {
    event: u16,
    /// The innermost frame. Only samples of [`CYCLES_EVENT`] have one.
    frame: Option<PerfFrame>,
}

struct PerfHeader {
    core_id: u32,
    uptime_nanos: i64,
    period: u64,
    event: u16,
}

struct PerfProvider {
    device: Option<u16>,
    /// The samples of each element of [`CPU_TYPES`].
    samples: [Vec<KeyedSample<PerfKey, 1>>; 2],
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let directory = context.directory;
    let strings = &mut context.linked.strings;
    let core_ids = CPU_TYPES.map(|[key, ..]| parse_core_ids(directory, key));
    let mut samples: [Vec<KeyedSample<PerfKey, 1>>; 2] = Default::default();
    for file in directory.iter_source_files(context.source) {
        // The CPU type whose last sample has no frame yet.
        let mut pending_type = None::<usize>;
        for_each_entry(file, "\n", context.damage, |line| {
            if line.starts_with(['#', ':']) {
                // A comment, or a sample of a thread that had already exited.
                pending_type = None;
            } else if let Some(header) = parse_header(line) {
                let cpu_type = core_ids.iter().position(|ids| ids.contains(&header.core_id));
                if let Some(cpu_type) = cpu_type {
                    samples[cpu_type].push(KeyedSample {
                        time: directory.boot_time.saturating_add(header.uptime_nanos),
                        key: PerfKey { event: header.event, frame: None },
                        values: [header.period as f64],
                    });
                }
                pending_type = cpu_type.filter(|_| header.event == CYCLES_EVENT);
            } else if !line.starts_with(['\t', ' ']) {
                pending_type = None;
                return None;
            } else if let Some(cpu_type) = pending_type.take() {
                samples[cpu_type].last_mut()?.key.frame = Some(parse_frame(line, strings)?);
            }
            Some(())
        })?;
    }
    for cpu_samples in &mut samples {
        context.retain_plausible(cpu_samples, |sample| sample.time);
    }
    Ok(Box::new(PerfProvider { device: directory.device_id, samples }))
}

fn parse_header(line: &str) -> Option<PerfHeader> {
    let (prefix, suffix) = line.trim_ascii_end().strip_suffix(':')?.rsplit_once(']')?;
    let mut fields = suffix.split_ascii_whitespace();
    let seconds: f64 = fields.next()?.strip_suffix(':')?.parse().ok()?;
    let period = fields.next()?.parse().ok()?;
    let event = fields.next_back()?.trim_start_matches('r').trim_start_matches("0x");
    let (_, core_id) = prefix.rsplit_once('[')?;
    Some(PerfHeader {
        core_id: core_id.parse().ok()?,
        uptime_nanos: (seconds * 1e9) as i64,
        period,
        event: u16::from_str_radix(event, 16).ok()?,
    })
}

fn parse_frame(line: &str, strings: &mut Strings) -> Option<PerfFrame> {
    let (_address, location) = line.trim_ascii().split_once(' ')?;
    let (symbol, module) = location.rsplit_once(" (")?;
    let function = match symbol.trim_ascii() {
        "[unknown]" => "unknown",
        symbol => symbol.rsplit_once("+0x").map_or(symbol, |(function, _)| function),
    };
    Some(PerfFrame {
        function: strings.intern(function),
        module: strings.intern(module.trim_end_matches(')')),
    })
}

impl OutputProvider for PerfProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let device = create_device_cell(self.device);
        let mut tables = Vec::new();
        for ([_, event_table, function_table], samples) in CPU_TYPES.into_iter().zip(&self.samples)
        {
            let event_samples = samples.iter().map(|&KeyedSample { time, key, values }| {
                KeyedSample { time, key: key.event, values }
            });
            let events = aggregate_samples(view, self.device, event_samples);
            tables.push(create_event_table(event_table, device, events));

            let cycle_samples = samples
                .iter()
                .filter(|sample| sample.key.event == CYCLES_EVENT && sample.values[0] > 0.0);
            let functions = aggregate_samples(view, self.device, cycle_samples.copied());
            let total_cycles: f64 = functions.iter().map(|function| function.sums[0]).sum();
            tables.push(table!(function_table, function in functions, {
                let [cycles] = function.sums;
            }
                "Device_id": Text = device,
                "Function": Text = function.key.frame.map(|frame| frame.function),
                "Module": Text = function.key.frame.map(|frame| frame.module),
                "Cycles": Integer = cycles as u64,
                "Cycles(%)": Real = create_percent_cell(cycles, total_cycles),
            ));
        }
        tables
    }
}
