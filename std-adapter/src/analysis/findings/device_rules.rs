//! The rules about the state of a device: its clock and its memory.

use std::cmp::Reverse;

use super::{Detection, Evidence, MAX_EVIDENCE_COUNT, Rule, RuleInput};
use crate::base::DisplayValue::{Bytes, Count, Duration};
use crate::base::statistics::sum_durations;

pub(super) const CLOCK_RULES: &[Rule] = &[Rule {
    id: "frequency_drop",
    action: "Check the temperature and the power limit of the device with npu-smi.",
    detect: detect_frequency_drop,
}];

pub(super) const MEMORY_RULES: &[Rule] = &[Rule {
    id: "memory_growth",
    action: "Release tensors that outlive a step, such as a stored loss. A growing KV cache is expected.",
    detect: detect_memory_growth,
}];

fn detect_frequency_drop(input: &RuleInput<'_>) -> Option<Detection> {
    let mut drops = input.frequency_drops.clone();
    drops.sort_by_key(|(_, drop)| Reverse(drop.lost_ns));
    let (origin, worst) = drops.first()?;
    let lost_ns = sum_durations(drops.iter().map(|(_, drop)| drop.lost_ns));
    let evidence = drops.iter().take(MAX_EVIDENCE_COUNT).map(|(origin, drop)| {
        let values = [
            ("nominal_megahertz", Count(drop.nominal_megahertz.into())),
            ("min_megahertz", Count(drop.min_megahertz.into())),
            ("computing_ns", Duration(drop.computing_ns)),
            ("lost_ns", Duration(drop.lost_ns)),
        ];
        Evidence::new(origin.to_string(), values)
    });
    Some(Detection {
        summary: format!(
            "The clock of {origin} fell from {} to as low as {} MHz for {} of computing.",
            worst.nominal_megahertz,
            worst.min_megahertz,
            Duration(worst.computing_ns),
        ),
        saving_ns: Some(input.average_over_devices(lost_ns)),
        evidence: evidence.collect(),
    })
}

fn detect_memory_growth(input: &RuleInput<'_>) -> Option<Detection> {
    let mut growths = input.memory_growths.clone();
    growths.sort_by_key(|(_, growth)| Reverse(growth.bytes_per_step));
    let (origin, worst) = growths.first()?;
    let evidence = growths.iter().take(MAX_EVIDENCE_COUNT).map(|(origin, growth)| {
        let values = [
            ("bytes_per_step", Bytes(growth.bytes_per_step)),
            ("step_count", Count(growth.step_count)),
            ("first_bytes", Bytes(growth.first_bytes)),
            ("last_bytes", Bytes(growth.last_bytes)),
        ];
        Evidence::new(origin.to_string(), values)
    });
    Some(Detection {
        summary: format!(
            "Allocated memory on {origin} grows by {} a step, over {} steps.",
            Bytes(worst.bytes_per_step),
            worst.step_count,
        ),
        saving_ns: None,
        evidence: evidence.collect(),
    })
}
