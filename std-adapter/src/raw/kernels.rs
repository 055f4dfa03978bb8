//! Joins the logs, counters and name of each kernel as they arrive.
//!
//! The core's [`Collector`] pairs the logs and evaluates the counters. The other files are read only
//! up to the time of the logs, and the logs only while few kernels are pending.

use std::borrow::Cow;
use std::time::Instant;

use ascprof_core::chip::Scheduler;
use ascprof_core::collector::{self, Channel, Collector, Config, Counting};
use ascprof_core::frame;
use ascprof_core::pmu::{Core, MetricPlan, PmuReading, Scope};
use ascprof_core::record::{hwts, stars};
use ascprof_core::storage::Fixed;
use ascprof_core::task::{IdPacking, TaskRun};
use ascprof_core::time::{Nanos, Ticks};
use serde_json::Value;

use super::formats::{format_task_ids, get_core_name, get_event_codes};
use super::kernel_names::KernelNameResolver;
use super::kernel_queue::KernelQueue;
use super::record::record;
use super::{DecodeContext, Decoder, Record};
use crate::base::Result;
use crate::base::error::PathContext;
use crate::dump::{
    Chunk, CounterValidator, FileFollower, RecordFramer, ResultDirectory, get_setting_prefix,
    is_sampled,
};
use crate::source::Source;
use crate::source::device::{
    CORE_COUNTERS, HWTS_LOGS, STARS_COUNTERS, STARS_LOGS, VECTOR_COUNTERS, VECTOR_LOGS,
};

/// The files of one hardware scheduler.
struct SchedulerSources {
    logs: &'static Source,
    counters: &'static Source,
    /// The core type whose settings apply.
    core: Core,
}

const SCHEDULERS: &[SchedulerSources] = &[
    SchedulerSources { logs: &STARS_LOGS, counters: &STARS_COUNTERS, core: Core::Cube },
    SchedulerSources { logs: &HWTS_LOGS, counters: &CORE_COUNTERS, core: Core::Cube },
    SchedulerSources { logs: &VECTOR_LOGS, counters: &VECTOR_COUNTERS, core: Core::Vector },
];

/// The number of pending kernels of one scheduler at which reading its logs pauses.
const MAX_PENDING_KERNELS: usize = 16_384;

/// The maximum number of kernels that one call emits.
const MAX_EMITTED_KERNELS: usize = 1024;

/// The number of readings by which counters without timestamps are read ahead of the logs.
const COUNTER_READ_AHEAD: usize = 1024;

pub(super) struct KernelDecoder {
    packing: IdPacking,
    schedulers: Vec<SchedulerReader>,
    resolver: KernelNameResolver,
}

impl KernelDecoder {
    pub fn new(packing: IdPacking) -> Self {
        Self { packing, schedulers: Vec::new(), resolver: KernelNameResolver::default() }
    }

    /// Adds a reader for each scheduler whose log file has appeared.
    fn add_schedulers(&mut self, context: &DecodeContext<'_>) -> Result<()> {
        for directory in context.dump.devices() {
            if !SCHEDULERS.iter().any(|sources| directory.supports_source(sources.logs)) {
                return Err(collector::Error::Scheduler).with_path(&directory.path);
            }
            for sources in SCHEDULERS {
                if directory.supports_source(sources.logs)
                    && directory.has_source(sources.logs)
                    && !self.has_scheduler(directory, sources)
                {
                    self.schedulers.push(SchedulerReader::new(directory, sources, self.packing)?);
                }
            }
        }
        Ok(())
    }

    fn has_scheduler(&self, directory: &ResultDirectory, sources: &SchedulerSources) -> bool {
        self.schedulers.iter().any(|reader| {
            reader.directory.device_id == directory.device_id
                && reader.sources.logs.name == sources.logs.name
        })
    }

    /// Emits kernels of the first scheduler that has any. Returns false if none has.
    fn emit_kernels(&mut self, context: &mut DecodeContext<'_>, is_stalled: bool) -> bool {
        for scheduler in &mut self.schedulers {
            if scheduler.emit_kernels(&mut self.resolver, context, is_stalled) {
                return true;
            }
        }
        false
    }
}

impl Decoder for KernelDecoder {
    fn decode_next(&mut self, context: &mut DecodeContext<'_>) -> Result<bool> {
        self.add_schedulers(context)?;
        self.schedulers.sort_by_key(SchedulerReader::log_time);
        let latest_log_time = self.schedulers.last().map_or(Nanos(0), SchedulerReader::log_time);
        let mut has_progress = self.resolver.read_chunks(latest_log_time, context)?;
        for scheduler in &mut self.schedulers {
            if scheduler.needs_counters() {
                has_progress |= scheduler.read_chunk(Channel::Counters, context)?;
            }
        }
        if has_progress || self.emit_kernels(context, false) {
            return Ok(true);
        }
        for scheduler in &mut self.schedulers {
            if scheduler.queue.pending.len() < MAX_PENDING_KERNELS
                && scheduler.read_chunk(Channel::Tasks, context)?
            {
                return Ok(true);
            }
        }
        Ok(self.emit_kernels(context, true))
    }
}

/// Passes the bytes of each intact record of a chunk to a callback. Returns the number of skipped
/// bytes.
type RecordFilter = Box<dyn FnMut(Chunk<'_>, &mut dyn FnMut(&[u8])) -> u64 + Send + Sync>;

/// Reads the logs or the counters of a scheduler.
struct ChannelReader {
    follower: FileFollower,
    filter_records: RecordFilter,
}

impl ChannelReader {
    fn new<R: frame::Record + 'static>() -> Self {
        let mut framer = RecordFramer::<R>::default();
        Self {
            follower: FileFollower::default(),
            filter_records: Box::new(move |chunk, on_record| {
                framer.push(chunk, |record| on_record(record.as_bytes()))
            }),
        }
    }
}

/// The PMU settings of one core type.
struct CounterSettings<'a> {
    /// Empty for custom events, which have no metrics.
    group: Cow<'a, str>,
    events: Vec<u16>,
    hertz: u64,
}

impl<'a> CounterSettings<'a> {
    fn new(directory: &'a ResultDirectory, core: Core) -> Self {
        let events = get_event_codes(directory, core);
        let key = format!("{}_metrics", get_setting_prefix(core));
        let group = directory.settings.get_text(&key).unwrap_or_default();
        let is_custom = MetricPlan::new(directory.chip.pmu, &group, &events, 0).terms().is_empty();
        let group = if is_custom { Cow::default() } else { group };
        Self { group, events, hertz: directory.core_hertz() }
    }

    fn as_counting(&self) -> Counting<'_> {
        Counting { group: &self.group, events: &self.events, hertz: self.hertz }
    }
}

/// Reads the kernels of one scheduler of one device.
struct SchedulerReader {
    directory: ResultDirectory,
    sources: &'static SchedulerSources,
    /// Whether counters were collected per kernel.
    has_counters: bool,
    validator: CounterValidator,
    collector: Box<Collector<Fixed, 0, 4096, 256>>,
    log_reader: ChannelReader,
    counter_reader: ChannelReader,
    queue: KernelQueue,
}

impl SchedulerReader {
    fn new(
        directory: &ResultDirectory,
        sources: &'static SchedulerSources,
        packing: IdPacking,
    ) -> Result<Self> {
        let chip = directory.chip;
        let vector_core = if chip.has_split_cores { Core::Vector } else { sources.core };
        let cube_settings = CounterSettings::new(directory, sources.core);
        let vector_settings = CounterSettings::new(directory, vector_core);
        let config = Config {
            platform: chip.platform.into(),
            expanded_ids: packing == IdPacking::Expanded,
            cube: cube_settings.as_counting(),
            vector: vector_settings.as_counting(),
        };
        let [log_reader, counter_reader] = match chip.scheduler {
            Scheduler::Stars => {
                [ChannelReader::new::<stars::StarsLog>(), ChannelReader::new::<stars::StarsPmu>()]
            }
            Scheduler::StarsV6 => [
                ChannelReader::new::<stars::StarsLogV6>(),
                ChannelReader::new::<stars::StarsPmuV6>(),
            ],
            _ => [ChannelReader::new::<hwts::HwtsLog>(), ChannelReader::new::<hwts::HwtsPmu>()],
        };
        Ok(Self {
            directory: directory.clone(),
            sources,
            has_counters: !cube_settings.events.is_empty() && !is_sampled(directory, sources.core),
            validator: CounterValidator::new(directory),
            collector: Box::new(Collector::new(&config).with_path(&directory.path)?),
            log_reader,
            counter_reader,
            queue: KernelQueue::new(chip),
        })
    }

    /// The time up to which the logs have been read.
    fn log_time(&self) -> Nanos {
        self.directory.clock.convert_timestamp(self.queue.log_time)
    }

    fn needs_counters(&self) -> bool {
        let queue = &self.queue;
        let is_behind_logs = match queue.counter_time {
            Ticks(0) => queue.reading_count < queue.kernel_count + COUNTER_READ_AHEAD,
            counter_time => counter_time <= queue.log_time,
        };
        self.has_counters && is_behind_logs
    }

    /// Passes the next chunk of `channel` to the collector. Returns whether there was new data.
    fn read_chunk(&mut self, channel: Channel, context: &DecodeContext<'_>) -> Result<bool> {
        let (source, reader) = match channel {
            Channel::Tasks => (self.sources.logs, &mut self.log_reader),
            _ => (self.sources.counters, &mut self.counter_reader),
        };
        // `self.directory` has the file list from when this reader was created.
        let mut devices = context.dump.devices().iter();
        let directory = devices.find(|directory| directory.device_id == self.directory.device_id);
        let Some(directory) = directory else { return Ok(false) };
        let Some(file) = directory.iter_source_files(source).next() else { return Ok(false) };
        if channel == Channel::Counters {
            self.queue.counter_time = Ticks(0);
        }
        reader.follower.read_chunk(directory, file, context.is_complete, context.damage, |chunk| {
            let skipped_bytes = (reader.filter_records)(chunk, &mut |bytes| {
                self.collector.push(channel, bytes, &mut self.queue);
            });
            if chunk.is_end() {
                self.collector.finish(channel, &mut self.queue);
            }
            skipped_bytes
        })
    }

    /// Emits the leading pending kernels that are complete. If `is_stalled` is true, no file has new
    /// data, and kernels that have timed out are emitted too. Returns whether any was emitted.
    fn emit_kernels(
        &mut self,
        resolver: &mut KernelNameResolver,
        context: &mut DecodeContext<'_>,
        is_stalled: bool,
    ) -> bool {
        let mut emitted_count = 0;
        while emitted_count < MAX_EMITTED_KERNELS
            && let Some(&(run, arrival_time)) = self.queue.pending.front()
        {
            let is_forced = is_stalled && has_timed_out(context, arrival_time);
            let Some(record) = self.join_kernel(&run, resolver, is_forced) else { break };
            context.output.push_back(record);
            self.queue.pending.pop_front();
            emitted_count += 1;
        }
        emitted_count > 0
    }

    /// Returns the record of `run`. Unless `is_forced` is true, returns `None` if its counters or
    /// its name have not been read yet.
    fn join_kernel(
        &mut self,
        run: &TaskRun,
        resolver: &mut KernelNameResolver,
        is_forced: bool,
    ) -> Option<Record> {
        let main_key = self.queue.find_reading(run, Scope::Main);
        if self.has_counters && main_key.is_none() && !is_forced {
            return None;
        }
        let directory = &self.directory;
        let start_time = directory.clock.convert_timestamp(run.start);
        let device = directory.device_id.unwrap_or_default();
        let kernel = resolver.resolve_kernel(device, run.key, start_time, is_forced)?;
        let mut record = record! {
            ..format_task_ids(directory, run.key, kernel.stream),
            "name": kernel.name,
            "name_hash": kernel.name_hash.map(|hash| hash.to_string()),
            "start_ns": start_time.0,
            "duration_ns": directory.clock.convert_timestamp(run.end).duration_since(start_time),
        };

        let keys = [main_key, self.queue.find_reading(run, Scope::Secondary)];
        let entries = keys.map(|key| self.queue.readings.remove(&key?));
        let duration_ticks = run.end.duration_since(run.start);
        let is_valid = entries.iter().flatten().all(|entry| {
            let PmuReading { counters, overflowed, .. } = &entry.reading;
            self.validator.find_fault(counters.cycles, *overflowed, duration_ticks).is_none()
        });
        for entry in entries.iter().flatten() {
            let core =
                if directory.chip.has_split_cores { entry.reading.core } else { self.sources.core };
            let metrics = entry.metrics.iter().map(|&(metric, value)| {
                (metric.short_name(), Value::from(is_valid.then_some(value)))
            });
            let values = metrics.chain([("cycles", entry.reading.counters.cycles.into())]);
            record.fields.push((get_core_name(core), values.collect()));
        }
        Some(record)
    }
}

/// Whether a kernel that has been pending since `arrival_time` can wait no longer.
fn has_timed_out(context: &DecodeContext<'_>, arrival_time: Instant) -> bool {
    context.is_complete || context.timeout.is_some_and(|timeout| arrival_time.elapsed() >= timeout)
}
