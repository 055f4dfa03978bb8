//! Formats the verdict, the findings and the roofline as sentences.

use super::DisplayValue::{Duration, Real, Share};
use crate::analysis::findings::{Finding, Verdict};
use crate::analysis::roofline::AssumedPeaks;
use crate::answer::JobSummary;
use crate::base::statistics::compute_ratio;

/// Returns the verdict of `job` with its reason. `None` if nothing is known about the time.
pub fn describe_verdict(job: &JobSummary) -> Option<String> {
    let shares = job
        .split
        .map(|split| split.parts().map(|part_ns| Share(compute_ratio(part_ns, split.total_ns()))));
    let reason = match (job.verdict, shares) {
        (None, None) => return None,
        (Some(_), None) => "judged by the kernels alone".into(),
        (Some(Verdict::Host), Some([_, _, idle])) => {
            format!("the device is idle for {idle} of the run")
        }
        (Some(Verdict::Communication), Some([_, exposed, _])) => {
            format!("only collectives run for {exposed} of the run")
        }
        (Some(Verdict::Compute), Some([computing, ..])) => {
            format!("kernels run for {computing} of the run, most of it limited by the cores")
        }
        (Some(Verdict::Memory), Some([computing, ..])) => {
            format!("kernels run for {computing} of the run, most of it limited by data movement")
        }
        (None, Some([computing, ..])) => {
            format!(
                "kernels run for {computing} of the run, and the input does not show what limits it"
            )
        }
    };
    Some(match job.verdict {
        Some(verdict) => format!("{} bound: {reason}", verdict.name()),
        None => format!("unknown: {reason}"),
    })
}

/// Returns the saving of `finding` as a phrase, if it is about time.
pub fn describe_saving(finding: &Finding) -> Option<String> {
    let amount = format!("{} ({})", Duration(finding.saving_ns?), Share(finding.share?));
    Some(if finding.is_limited_by_host {
        format!("up to {amount} of device time, once the host keeps up")
    } else {
        format!("saves up to {amount}")
    })
}

/// Returns the MFU and the assumed peaks, if a share of either peak is known.
pub(super) fn describe_roofline(job: &JobSummary) -> Option<String> {
    let mut throughputs = job.kernels.iter().map(|kernel| kernel.throughput);
    throughputs.find(|rates| rates.compute_share.or(rates.bandwidth_share).is_some())?;
    let (first_peaks, other_peaks) = job.roofline.peaks.split_first()?;
    let mut text = job.roofline.mfu.map(|mfu| format!("MFU {}; ", Share(mfu))).unwrap_or_default();
    text += &format!("assumed peaks: {}", describe_peaks(first_peaks));
    if !other_peaks.is_empty() {
        text += ", and others on some devices";
    }
    Some(text)
}

fn describe_peaks(peaks: &AssumedPeaks) -> String {
    let mut parts = Vec::new();
    parts.extend(peaks.tflops.map(|tflops| format!("{} TFLOPS in FP16", Real(tflops))));
    parts.extend(peaks.gigabytes_per_second.map(|bandwidth| format!("{bandwidth} GB/s")));
    let mut text = parts.join(" and ");
    if let Some((core_count, megahertz)) = peaks.cube_core_count.zip(peaks.megahertz) {
        let source = if peaks.is_inferred { ", inferred" } else { "" };
        text += &format!(" ({core_count} x {megahertz} MHz{source})");
    }
    text
}
