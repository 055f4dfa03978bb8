//! Typed access to kernels and iterations.

use std::ops::Range;

use ascprof_core::pmu::{Core, Metric};
use ascprof_core::record::NO_ID;
use ascprof_core::step::{Iteration, Span, SpanKind};
use ascprof_core::time::{Clock, Nanos};

use super::{CoreCounters, Device, LinkedDump, Operator, PmuColumn, Task};
use crate::base::id::Id;

/// One execution of an operator on a device.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    pub(crate) linked: &'a LinkedDump,
    pub(crate) device: &'a Device,
    pub(crate) id: Id<Task>,
}

impl<'a> Kernel<'a> {
    #[inline]
    pub(crate) fn task(&self) -> &'a Task {
        &self.device.tasks[self.id]
    }

    /// The host's description of the kernel. Index `Profile::strings` for the text of its names.
    pub fn operator(&self) -> Option<&'a Operator> {
        self.linked.operator(self.task())
    }

    /// The operator's name.
    pub fn name(&self) -> Option<&'a str> {
        self.linked.strings.get(self.operator()?.name)
    }

    /// The operator's type, such as `MatMulV2`.
    pub fn op_type(&self) -> Option<&'a str> {
        self.linked.strings.get(self.operator()?.op_type)
    }

    /// The device that it ran on.
    pub fn device(&self) -> u16 {
        self.device.id
    }

    /// Its stream.
    pub fn stream(&self) -> u16 {
        self.task().stream
    }

    /// Its task id, which is reused in a long run.
    pub fn task_id(&self) -> u32 {
        self.task().id
    }

    /// The graph that it is part of.
    pub fn model(&self) -> Option<u32> {
        Some(self.linked.model(self.task())).filter(|&model| model != NO_ID)
    }

    /// The time at which the host enqueued it.
    pub fn launched(&self) -> Option<Nanos> {
        let host_task = self.linked.launch(self.task())?;
        Some(self.linked.dump.main().host_clock.time(host_task.time))
    }

    /// Its start and end time.
    pub fn times(&self) -> Range<Nanos> {
        self.device.times(self.task())
    }

    /// Its duration in nanoseconds.
    pub fn duration(&self) -> i64 {
        let Range { start, end } = self.times();
        end.since(start)
    }

    /// The raw counters of its cube and its vector cores, if they were collected and are valid.
    pub fn counters(&self) -> Option<[CoreCounters; 2]> {
        self.device.counters(self.id, self.operator())
    }

    /// Iterates over the values that are derived from its counters.
    pub fn metrics(&self) -> impl Iterator<Item = (&'a PmuColumn, f64)> + use<'a> {
        let cores = self.counters();
        let layouts = self.device.pmu.iter().map(|pmu| &pmu.layout);
        layouts
            .flat_map(|layout| layout.columns.iter().chain(&layout.derived))
            .filter(|column| !column.meaningless)
            .filter_map(move |column| Some((column, column.evaluate(cores.as_ref()?))))
    }

    /// One metric on one kind of core, if it was collected.
    pub fn metric(&self, core: Core, metric: Metric) -> Option<f64> {
        let (_, value) = self
            .metrics()
            .find(|(column, _)| column.core == core && column.metric() == Some(metric))?;
        Some(value)
    }
}

/// One iteration of a model, or one step of a framework, in wall-clock time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The device that it ran on.
    pub device: u16,
    /// The model, or 4294967295 for a framework's step outside graphs.
    pub model: u64,
    /// Its 1-based index in the model, or the framework's step number.
    pub number: u64,
    /// The start time.
    pub start: Nanos,
    /// The end time.
    pub end: Nanos,
    /// The start time of the forward pass.
    pub forward_start: Option<Nanos>,
    /// The end time of the backward pass.
    pub backward_end: Option<Nanos>,
    /// Nanoseconds from the end of the iteration before it to the start of its forward pass.
    pub data_augmentation: Option<i64>,
    spans: &'a [Span],
    clock: &'a Clock,
}

impl<'a> Step<'a> {
    #[inline]
    pub(crate) fn new(device: &'a Device, (iteration, spans): (Iteration, &'a [Span])) -> Self {
        let clock = &device.clock;
        Self {
            device: device.id,
            model: iteration.model,
            number: iteration.number,
            start: clock.time(iteration.start),
            end: clock.time(iteration.end),
            forward_start: iteration.forward_start.map(|ticks| clock.time(ticks)),
            backward_end: iteration.backward_end.map(|ticks| clock.time(ticks)),
            data_augmentation: iteration.data_augmentation.map(|ticks| clock.duration(ticks)),
            spans,
            clock,
        }
    }

    /// Its duration in nanoseconds.
    pub fn duration(&self) -> i64 {
        self.end.since(self.start)
    }

    /// Nanoseconds from the start of the forward pass to the end of the backward pass.
    pub fn forward_to_backward(&self) -> Option<i64> {
        Some(self.backward_end?.since(self.forward_start?))
    }

    /// Nanoseconds from the end of the backward pass to the end of the iteration.
    pub fn refresh(&self) -> Option<i64> {
        Some(self.end.since(self.backward_end?))
    }

    /// Iterates over its all-reduce or GetNext spans, by start time.
    pub fn spans(&self, kind: SpanKind) -> impl Iterator<Item = Range<Nanos>> + use<'a> {
        let clock = self.clock;
        let spans = self.spans.iter().filter(move |span| span.kind == kind);
        spans.map(|span| clock.time(span.start)..clock.time(span.end))
    }
}
