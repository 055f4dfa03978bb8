//! Converts PMU readings to kernel results, and sums the block readings of mix kernels.

use super::sink::{Kernel, Loss, Reporter, Sink};
use crate::pmu::{Core, MetricPlan, PmuReading, Scope};
use crate::storage::{push_or_evict, remove_last_match};

pub(super) struct KernelTracker<const N: usize> {
    cube_plan: MetricPlan,
    vector_plan: MetricPlan,
    /// One sum per kernel and core type, oldest first. Block records precede the kernel's record,
    /// which identifies the main core type, so both types are summed until it arrives.
    block_sums: heapless::Vec<PmuReading, N>,
}

impl<const N: usize> KernelTracker<N> {
    pub(super) fn new(cube_plan: MetricPlan, vector_plan: MetricPlan) -> Self {
        Self { cube_plan, vector_plan, block_sums: heapless::Vec::new() }
    }

    #[inline]
    pub(super) fn push(&mut self, reading: &PmuReading, reporter: &mut Reporter<'_, impl Sink>) {
        match reading.scope {
            Scope::Main | Scope::Secondary => {
                self.emit_kernel(reading, reporter);
                while let Some(sum) =
                    remove_last_match(&mut self.block_sums, |sum| sum.key == reading.key)
                {
                    if sum.core != reading.core {
                        self.emit_kernel(&sum, reporter);
                    }
                }
            }
            Scope::Block => {
                let has_capacity = self.add_block(reading);
                reporter.report_loss(Loss::Capacity, (!has_capacity).into());
            }
            Scope::RedundantBlock => {}
        }
    }

    pub(super) fn finish(&mut self, reporter: &mut Reporter<'_, impl Sink>) {
        reporter.report_loss(Loss::Unpaired, self.block_sums.len() as u64);
        self.block_sums.clear();
    }

    #[inline]
    fn emit_kernel(&self, reading: &PmuReading, reporter: &mut Reporter<'_, impl Sink>) {
        let plan = if reading.core == Core::Cube { &self.cube_plan } else { &self.vector_plan };
        reporter.sink.kernel(&Kernel { reading, plan });
    }

    /// Adds `block` to the sum of its kernel and core type. Returns false if an older sum was
    /// evicted.
    #[inline]
    fn add_block(&mut self, block: &PmuReading) -> bool {
        let mut sums = self.block_sums.iter_mut();
        let Some(sum) = sums.rfind(|sum| sum.key == block.key && sum.core == block.core) else {
            return push_or_evict(
                &mut self.block_sums,
                PmuReading { scope: Scope::Secondary, ..*block },
            );
        };
        sum.counters.accumulate(&block.counters);
        sum.overflowed |= block.overflowed;
        sum.start = sum.start.min(block.start);
        sum.end = sum.end.max(block.end);
        true
    }
}
