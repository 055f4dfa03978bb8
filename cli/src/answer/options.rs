//! The flags of [`AnalysisOptions`].

use ascprof_std::answer::{AnalysisOptions, KernelPattern, PeakRate};
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Kernels")]
pub struct AnalysisArgs {
    /// Count only the kernels whose name matches this regular expression
    #[arg(long, value_name = "REGEX")]
    kernel: Option<KernelPattern>,
    /// Leave out the first N runs of each kernel and shape on each device, as warm-up
    #[arg(long, value_name = "N", default_value = "0")]
    skip: u64,
    /// The FP16 peak of a device's cube cores [default: from the core count and the clock]
    #[arg(long, value_name = "TFLOPS")]
    peak_tflops: Option<PeakRate>,
    /// The memory bandwidth of a device [default: assumed from the chip]
    #[arg(long, value_name = "GB/S")]
    peak_bandwidth: Option<PeakRate>,
}

impl AnalysisArgs {
    pub fn selects_kernels(&self) -> bool {
        self.kernel.is_some()
    }

    pub fn to_options(&self) -> AnalysisOptions {
        let mut options = AnalysisOptions::default();
        options.kernel_pattern = self.kernel.clone();
        options.skip_count = self.skip;
        options.peak_tflops = self.peak_tflops;
        options.peak_gigabytes_per_second = self.peak_bandwidth;
        options
    }
}
