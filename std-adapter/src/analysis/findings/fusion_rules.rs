//! The rules about kernels that a change to the model removes.

use super::{Detection, Evidence, MAX_EVIDENCE_COUNT, Rule, RuleInput};
use crate::analysis::fusion::{FusibleSequence, SequenceTotals};
use crate::analysis::kernels::group_by_op_type;
use crate::analysis::kernels::op_type::OpClass;
use crate::analysis::totals::sum_totals;
use crate::base::DisplayValue::{self, Absent, Count, Duration, Share, Text};
use crate::base::statistics::{compute_ratio, sum_durations};

/// The number of sequences that the summary of a finding names.
const MAX_NAMED_COUNT: usize = 3;
/// The number of characters to which the summary truncates a list of op types.
const MAX_NAME_WIDTH: usize = 24;

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "layout_conversion",
        action: "Keep tensors contiguous and in the layout that their consumer takes; convert weights once.",
        detect: detect_layout_conversions,
    },
    Rule {
        id: "fusible_sequence",
        action: "Call the fused operators of torch_npu, or compile the model as a graph.",
        detect: detect_fusible_sequences,
    },
];

fn detect_layout_conversions(input: &RuleInput<'_>) -> Option<Detection> {
    let mut kernels: Vec<_> = input.kernels.iter().collect();
    kernels.retain(|kernel| OpClass::from_op_type(&kernel.key.op_type) == Some(OpClass::Layout));
    let op_types = group_by_op_type(kernels.iter().copied());
    let total_ns = sum_totals(&op_types);
    let names: Vec<_> = op_types.iter().map(|op_type| op_type.name.as_str()).collect();
    let share = Share(compute_ratio(total_ns, input.sum_kernel_time()));
    let evidence = kernels.iter().take(MAX_EVIDENCE_COUNT).map(|kernel| {
        let values = [
            ("shapes", DisplayValue::from_text(&kernel.key.shapes)),
            ("count", Count(kernel.time.count)),
            ("total_ns", Duration(kernel.time.total_ns)),
        ];
        Evidence::new(&kernel.key.name, values)
    });
    Some(Detection {
        summary: format!("Layout conversions ({}) take {share} of kernel time.", names.join(", ")),
        saving_ns: Some(input.average_over_devices(total_ns)),
        evidence: evidence.collect(),
    })
}

fn detect_fusible_sequences(input: &RuleInput<'_>) -> Option<Detection> {
    // A benchmark repeats one kernel on purpose.
    if input.kernels.len() < 2 {
        return None;
    }
    let sequences = input.sequences;
    let total_ns = sum_durations(sequences.iter().map(|sequence| sequence.totals.total_ns));
    let saving_ns = sum_durations(sequences.iter().map(|sequence| sequence.totals.saving_ns));
    let mut names: Vec<_> = sequences.iter().take(MAX_NAMED_COUNT).map(format_name).collect();
    if sequences.len() > MAX_NAMED_COUNT {
        names.push(format!("{} more", sequences.len() - MAX_NAMED_COUNT));
    }
    let share = Share(compute_ratio(total_ns, input.sum_kernel_time()));
    let evidence = sequences.iter().take(MAX_EVIDENCE_COUNT).map(|sequence| {
        let SequenceTotals { count, kernel_count, total_ns, saving_ns } = sequence.totals;
        let values = [
            ("replacement", sequence.replacement.clone().map_or(Absent, Text)),
            ("count", Count(count)),
            ("kernel_count", Count(kernel_count)),
            ("total_ns", Duration(total_ns)),
            ("saving_ns", Duration(input.average_over_devices(saving_ns))),
        ];
        Evidence::new(&sequence.name, values)
    });
    Some(Detection {
        summary: format!("{share} of kernel time is unfused: {}.", names.join(", ")),
        saving_ns: Some(input.average_over_devices(saving_ns)),
        evidence: evidence.collect(),
    })
}

fn format_name(sequence: &FusibleSequence) -> String {
    match &sequence.replacement {
        Some(replacement) => {
            let function_name = replacement.rsplit('.').next().unwrap_or(replacement);
            format!("{} ({function_name})", sequence.name)
        }
        None => Text(sequence.name.clone()).format_truncated(MAX_NAME_WIDTH),
    }
}
