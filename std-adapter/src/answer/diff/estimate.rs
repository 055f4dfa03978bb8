//! A time with its uncertainty, and the test of whether two of them differ.

use crate::analysis::workload::Moments;

/// A difference is significant from this many standard errors, if the samples are many.
const CRITICAL_Z: f64 = 3.5;
/// From this many samples, the median and the 90th percentile are reliable.
const MIN_QUANTILE_SAMPLE_COUNT: u64 = 20;
/// From this many samples, the spread around a median is measured without outliers.
const MIN_ROBUST_SAMPLE_COUNT: usize = 10;
/// The standard deviation of a normal distribution, divided by its median absolute deviation.
const DEVIATION_PER_MAD: f64 = 1.4826;
/// The standard error of a median, divided by that of the mean.
const MEDIAN_ERROR_RATIO: f64 = 1.2533;

/// A time for each iteration.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Estimate {
    pub time_ns: f64,
    /// The standard error of `time_ns`.
    pub error_ns: f64,
    /// The number of samples that `error_ns` is computed from.
    pub sample_count: u64,
    /// The number of calls for each iteration.
    pub call_count: f64,
    /// What `time_ns` would be if each call took the median and the 90th percentile.
    pub quantiles_ns: Option<[f64; 2]>,
}

impl Estimate {
    /// Returns a time whose spread is unknown.
    pub fn from_time(time_ns: f64, call_count: f64) -> Self {
        Self { time_ns, call_count, sample_count: 1, ..Self::default() }
    }

    /// Returns the mean of `sample_count` samples whose population standard deviation is known.
    pub fn from_mean(mean_ns: f64, deviation_ns: f64, sample_count: u64) -> Self {
        let error_ns = deviation_ns / (sample_count.max(2) as f64 - 1.0).sqrt();
        Self { time_ns: mean_ns, error_ns, sample_count, ..Self::default() }
    }

    /// Returns the mean of `sample_count` samples. Those that `moments` lacks are 0.
    pub fn from_moments(moments: Moments, sample_count: u64) -> Self {
        let divisor = sample_count.max(1) as f64;
        let mean_ns = moments.total_ns as f64 / divisor;
        let variance = moments.square_sum as f64 / divisor - mean_ns * mean_ns;
        Self {
            call_count: moments.call_count as f64 / divisor,
            ..Self::from_mean(mean_ns, variance.max(0.0).sqrt(), sample_count)
        }
    }

    /// Returns the median of `samples_ns`, or `None` if it is empty.
    pub fn from_median(mut samples_ns: Vec<f64>) -> Option<Self> {
        let count = samples_ns.len();
        let median_ns = compute_median(&mut samples_ns)?;
        let mut distances_ns: Vec<_> =
            samples_ns.iter().map(|sample_ns| (sample_ns - median_ns).abs()).collect();
        let deviation_ns = if count >= MIN_ROBUST_SAMPLE_COUNT {
            compute_median(&mut distances_ns)? * DEVIATION_PER_MAD * MEDIAN_ERROR_RATIO
        } else {
            let squares = distances_ns.iter().map(|distance_ns| distance_ns * distance_ns);
            (squares.sum::<f64>() / count as f64).sqrt()
        };
        Some(Self::from_mean(median_ns, deviation_ns, count as u64))
    }

    /// Sets the median and the 90th percentile, if the samples are enough for them.
    pub fn with_quantiles(self, quantiles_ns: [i64; 2]) -> Self {
        let is_reliable = self.sample_count >= MIN_QUANTILE_SAMPLE_COUNT;
        Self { quantiles_ns: is_reliable.then(|| quantiles_ns.map(|time| time as f64)), ..self }
    }

    pub fn scale(self, factor: f64) -> Self {
        Self {
            time_ns: self.time_ns * factor,
            error_ns: self.error_ns * factor,
            call_count: self.call_count * factor,
            quantiles_ns: self.quantiles_ns.map(|times| times.map(|time_ns| time_ns * factor)),
            ..self
        }
    }

    /// Adds a time that was measured on other samples.
    pub fn add_independent(&mut self, other: Self) {
        let error_ns = self.error_ns.hypot(other.error_ns);
        self.add_correlated(other);
        self.error_ns = error_ns;
    }

    /// Adds the time of another rank. Ranks run in lockstep, so their errors do not cancel.
    pub fn add_correlated(&mut self, other: Self) {
        if self.sample_count == 0 {
            *self = other;
            return;
        }
        if (other.error_ns, other.sample_count) > (self.error_ns, self.sample_count) {
            self.sample_count = other.sample_count;
        }
        self.time_ns += other.time_ns;
        self.error_ns += other.error_ns;
        self.call_count += other.call_count;
        let quantile_pair = self.quantiles_ns.zip(other.quantiles_ns);
        self.quantiles_ns =
            quantile_pair.map(|(left, right)| [left[0] + right[0], left[1] + right[1]]);
    }

    /// Returns the greatest difference from `other` that the spread of both explains, by Welch's
    /// test. Returns `None` if neither has several samples.
    pub fn compute_margin(&self, other: &Self) -> Option<f64> {
        let (larger, smaller) =
            if self.sample_count >= other.sample_count { (self, other) } else { (other, self) };
        if larger.sample_count < 2 {
            return None;
        }
        let larger_variance = larger.error_ns.powi(2);
        let larger_freedom = larger.sample_count as f64 - 1.0;
        let (smaller_variance, smaller_freedom) = match smaller.sample_count {
            // A single sample is assumed to vary as those of the other run do.
            0 | 1 => (larger_variance * larger.sample_count as f64, larger_freedom),
            count => (smaller.error_ns.powi(2), count as f64 - 1.0),
        };
        let variance = larger_variance + smaller_variance;
        if variance == 0.0 {
            return Some(0.0);
        }
        let freedom = variance.powi(2)
            / (larger_variance.powi(2) / larger_freedom
                + smaller_variance.powi(2) / smaller_freedom);
        // The first term of the expansion of Student's quantile.
        let critical_t = CRITICAL_Z * (1.0 + (CRITICAL_Z.powi(2) + 1.0) / (4.0 * freedom));
        Some(critical_t * variance.sqrt())
    }

    /// Returns the growth from `self` to `after` as a fraction, if the difference exceeds their
    /// spread and is at least `min_delta_ns`. It is infinite if the time was 0.
    ///
    /// A few long calls can hide a shift of the mean, so a median that exceeds the earlier 90th
    /// percentile also counts.
    pub fn find_significant_growth(&self, after: &Self, min_delta_ns: f64) -> Option<f64> {
        let mean_test = (self.time_ns, after.time_ns, self.compute_margin(after).unwrap_or(0.0));
        let median_test = self.quantiles_ns.zip(after.quantiles_ns).map(
            |([median_ns, p90_ns], [after_median_ns, _])| {
                (median_ns, after_median_ns, p90_ns - median_ns)
            },
        );
        let mut tests = [mean_test].into_iter().chain(median_test);
        tests.find_map(|(before_ns, after_ns, margin_ns)| {
            let delta_ns = after_ns.round() - before_ns.round();
            (delta_ns > margin_ns && delta_ns >= min_delta_ns).then(|| delta_ns / before_ns.round())
        })
    }
}

/// Sorts `values`, and returns their median.
pub(super) fn compute_median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let last_index = values.len().checked_sub(1)?;
    Some(values[last_index / 2].midpoint(values[values.len() / 2]))
}
