//! Binds metrics to the collected counters, and evaluates them.

use super::events::PmuSpec;
use super::{MAX_COUNTERS, Metric, MetricFormula, PmuCounters};

/// The maximum number of metrics in one group.
pub const MAX_TERMS: usize = 10;

/// The maximum number of events in one metric.
const MAX_EVENTS: usize = 5;

/// The number of bits in a gigabyte, as msprof defines it.
const BITS_PER_GIGABYTE: f64 = (1u64 << 33) as f64;

/// A metric bound to the counter indices of its events.
#[derive(Clone, Debug)]
pub struct MetricTerm {
    metric: Metric,
    operands: heapless::Vec<Operand, MAX_EVENTS, u8>,
    divisor: Divisor,
    factor: f64,
}

/// One addend of a weighted sum.
#[derive(Clone, Copy, Debug)]
struct Operand {
    counter_index: u8,
    weight: f32,
}

#[derive(Clone, Copy, Debug)]
enum Divisor {
    One,
    Cycles,
    Counter(u8),
}

impl MetricTerm {
    /// Binds `metric`. Returns `None` if one of its events is not in `collected_events`.
    ///
    /// Bandwidths use the nominal core frequency `hertz`, even if the actual frequency differs.
    pub fn new(
        events: &PmuSpec,
        metric: Metric,
        collected_events: &[u16],
        hertz: u64,
    ) -> Option<Self> {
        let collected_events = collected_events.get(..MAX_COUNTERS).unwrap_or(collected_events);
        let binding = events.find_binding(metric, collected_events)?;
        let mut operands = heapless::Vec::new();
        for (event_index, event) in binding.events.iter().enumerate() {
            let counter_index = collected_events.iter().position(|collected| collected == event)?;
            let weight = binding.weights.get(event_index).copied().unwrap_or(1.0);
            operands.push(Operand { counter_index: counter_index as u8, weight }).ok()?;
        }
        let (divisor, factor) = match binding.formula.unwrap_or(metric.formula()) {
            _ if binding.has_divisor_event => {
                (Divisor::Counter(operands.pop()?.counter_index), 1.0)
            }
            MetricFormula::Ratio | MetricFormula::Pipe => (Divisor::Cycles, 1.0),
            MetricFormula::Bandwidth { bits, scale } => {
                let gigabytes_per_count = f64::from(bits) * f64::from(scale) / BITS_PER_GIGABYTE;
                (Divisor::Cycles, gigabytes_per_count * hertz as f64)
            }
            MetricFormula::Count | MetricFormula::Kilobytes => (Divisor::One, 1.0),
        };
        Some(Self { metric, operands, divisor, factor })
    }

    /// Returns the metric that this term computes.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Computes the metric's value from `counters`.
    #[inline]
    pub fn evaluate(&self, counters: &PmuCounters) -> f64 {
        let divisor = match self.divisor {
            Divisor::One => 1,
            Divisor::Cycles => counters.cycles,
            Divisor::Counter(counter_index) => get_count(counters, counter_index),
        };
        if divisor == 0 {
            return 0.0;
        }
        let mut weighted_sum = 0.0;
        for operand in &self.operands {
            weighted_sum +=
                get_count(counters, operand.counter_index) as f64 * f64::from(operand.weight);
        }
        weighted_sum * self.factor / divisor as f64
    }
}

#[inline]
fn get_count(counters: &PmuCounters, counter_index: u8) -> u64 {
    counters.counts.get(usize::from(counter_index)).copied().unwrap_or(0)
}

/// The bound metrics of one group on one core type.
#[derive(Clone, Debug, Default)]
pub struct MetricPlan {
    terms: heapless::Vec<MetricTerm, MAX_TERMS>,
}

impl MetricPlan {
    /// Binds the metrics of `group` that can be computed from `collected_events`. The plan is empty
    /// if the chip has no such group.
    pub fn new(events: &PmuSpec, group: &str, collected_events: &[u16], hertz: u64) -> Self {
        let mut plan = Self::default();
        for &metric in events.find_group(group).unwrap_or_default() {
            if let Some(term) = MetricTerm::new(events, metric, collected_events, hertz) {
                // No group has more than `MAX_TERMS` metrics.
                let _ = plan.terms.push(term);
            }
        }
        plan
    }

    /// Retains the metrics that satisfy `predicate`.
    pub fn retain(&mut self, mut predicate: impl FnMut(Metric) -> bool) {
        self.terms.retain(|term| predicate(term.metric));
    }

    /// Returns the bound metrics, in msprof's column order.
    #[inline]
    pub fn terms(&self) -> &[MetricTerm] {
        &self.terms
    }
}
