//! The options of the analyses. The type of each option admits only valid values.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use regex::Regex;

/// The options of [`Summary::with_options`](crate::answer::Summary::with_options).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnalysisOptions {
    /// Only the kernels whose name matches enter the totals of kernels and op types.
    pub kernel_pattern: Option<KernelPattern>,
    /// The number of first executions of each kernel and shape that those totals leave out.
    pub skip_count: u64,
    /// The FP16 peak of a device's cube cores, instead of that from its core count and clock.
    pub peak_tflops: Option<PeakRate>,
    /// The memory bandwidth of a device, instead of that assumed for its chip.
    pub peak_gigabytes_per_second: Option<PeakRate>,
}

impl AnalysisOptions {
    pub(crate) fn matches_kernel(&self, name: &str) -> bool {
        self.kernel_pattern.as_ref().is_none_or(|pattern| pattern.0.is_match(name))
    }
}

/// A regular expression that matches any part of a kernel's name.
#[derive(Clone, Debug)]
pub struct KernelPattern(Regex);

impl FromStr for KernelPattern {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        Regex::new(text).map(Self).map_err(|error| OptionError(error.to_string()))
    }
}

/// A peak throughput, in the unit of its option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeakRate(f64);

impl PeakRate {
    const RANGE: RangeInclusive<f64> = 1e-3..=1e9;

    /// Returns the number.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for PeakRate {
    type Error = OptionError;

    fn try_from(rate: f64) -> Result<Self, OptionError> {
        if Self::RANGE.contains(&rate) {
            return Ok(Self(rate));
        }
        let (min, max) = Self::RANGE.into_inner();
        Err(OptionError(format!("the peak ({rate}) is not between {min} and {max}")))
    }
}

impl FromStr for PeakRate {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        text.parse::<f64>().map_err(|error| OptionError(error.to_string()))?.try_into()
    }
}

/// The reason why a value for [`AnalysisOptions`] is invalid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionError(String);

impl fmt::Display for OptionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for OptionError {}
