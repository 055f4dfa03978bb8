//! The distribution of a kernel's durations, in a mergeable form of bounded size.
//!
//! A few durations are stored as they are. More are counted in a histogram whose buckets are at
//! most 1/128 of their value wide, so the middle of a bucket is within 0.4% of each member.

use serde::{Deserialize, Serialize};

use crate::base::DurationStats;

/// The greatest number of durations that a device stores without a histogram.
const MAX_EXACT_COUNT: usize = 64;
/// The number of bits after the leading one that select a bucket.
const PRECISION_BITS: u32 = 7;

/// The distribution of a kernel's durations. The quantiles are exact for one device, and for
/// devices that ran the kernel at most 64 times each. Otherwise they are within 0.4%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DurationSpread {
    /// The minimum.
    pub min_ns: i64,
    /// The median.
    pub median_ns: i64,
    /// The 90th percentile, by nearest rank.
    pub p90_ns: i64,
    /// The 99th percentile, by nearest rank.
    pub p99_ns: i64,
    /// The standard deviation.
    pub deviation_ns: i64,
}

/// The durations of a kernel on one device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct DurationDistribution {
    min_ns: i64,
    #[serde(with = "crate::base::wide_integer")]
    square_sum: u128,
    samples: DurationSamples,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DurationSamples {
    Exact(Vec<i64>),
    Histogram {
        /// The index and the count of each bucket that is not empty.
        buckets: Vec<(u16, u32)>,
        /// The exact result of [`select_quantiles`].
        quantiles_ns: [i64; 3],
    },
}

impl DurationDistribution {
    /// Returns `None` if `durations_ns` is empty.
    pub fn from_durations(mut durations_ns: Vec<i64>) -> Option<Self> {
        durations_ns.sort_unstable();
        let min_ns = *durations_ns.first()?;
        let squares =
            durations_ns.iter().map(|duration| u128::from(duration.unsigned_abs()).pow(2));
        let square_sum = squares.fold(0, u128::saturating_add);
        let samples = if durations_ns.len() <= MAX_EXACT_COUNT {
            DurationSamples::Exact(durations_ns)
        } else {
            let runs =
                durations_ns.chunk_by(|&left, &right| find_bucket(left) == find_bucket(right));
            let mut buckets: Vec<_> =
                runs.map(|run| (find_bucket(run[0]), run.len() as u32)).collect();
            buckets.shrink_to_fit();
            let quantiles_ns =
                select_quantiles(durations_ns.len() as u64, |index| durations_ns[index as usize]);
            DurationSamples::Histogram { buckets, quantiles_ns }
        };
        Some(Self { min_ns, square_sum, samples })
    }
}

impl DurationSpread {
    /// Merges the `parts` of the devices, whose durations sum to `time`.
    pub(super) fn from_parts(parts: &[&DurationDistribution], time: DurationStats) -> Option<Self> {
        let min_ns = parts.iter().map(|part| part.min_ns).min()?;
        let [median_ns, p90_ns, p99_ns] =
            merge_quantiles(parts)?.map(|quantile_ns| quantile_ns.max(min_ns).min(time.max_ns));
        let square_sum = parts.iter().map(|part| part.square_sum).fold(0, u128::saturating_add);
        let mean_ns = time.total_ns as f64 / time.count as f64;
        let variance = square_sum as f64 / time.count as f64 - mean_ns * mean_ns;
        let deviation_ns = variance.max(0.0).sqrt().round() as i64;
        Some(Self { min_ns, median_ns, p90_ns, p99_ns, deviation_ns })
    }
}

fn merge_quantiles(parts: &[&DurationDistribution]) -> Option<[i64; 3]> {
    let mut exact_ns = Vec::new();
    let mut bucket_counts = Vec::new();
    for part in parts {
        match &part.samples {
            DurationSamples::Exact(durations_ns) => exact_ns.extend_from_slice(durations_ns),
            DurationSamples::Histogram { quantiles_ns, .. } if parts.len() == 1 => {
                return Some(*quantiles_ns);
            }
            DurationSamples::Histogram { buckets, .. } => {
                for &(bucket, count) in buckets {
                    add_to_bucket(&mut bucket_counts, bucket, count);
                }
            }
        }
    }
    if bucket_counts.is_empty() {
        let count = exact_ns.len() as u64;
        return (count > 0).then(|| {
            select_quantiles(count, |index| *exact_ns.select_nth_unstable(index as usize).1)
        });
    }
    for duration_ns in exact_ns {
        add_to_bucket(&mut bucket_counts, find_bucket(duration_ns), 1);
    }
    let mut total_count = 0;
    for count in &mut bucket_counts {
        total_count += *count;
        *count = total_count;
    }
    (total_count > 0).then(|| {
        select_quantiles(total_count, |index| {
            compute_bucket_middle(bucket_counts.partition_point(|&count| count <= index) as u32)
        })
    })
}

fn add_to_bucket(bucket_counts: &mut Vec<u64>, bucket: u16, count: u32) {
    let index = usize::from(bucket);
    if bucket_counts.len() <= index {
        bucket_counts.resize(index + 1, 0);
    }
    bucket_counts[index] += u64::from(count);
}

/// Returns the median, p90 and p99 of `count` values, where `count` is not 0. `get_sorted_value`
/// returns the value at an index of their ascending order.
fn select_quantiles(count: u64, get_sorted_value: impl FnMut(u64) -> i64) -> [i64; 3] {
    let last_index = count - 1;
    let indices = [last_index / 2, count / 2, last_index - count / 10, last_index - count / 100];
    let [lower_median, upper_median, p90, p99] = indices.map(get_sorted_value);
    [lower_median.midpoint(upper_median), p90, p99]
}

#[inline]
fn find_bucket(duration_ns: i64) -> u16 {
    let value = duration_ns.max(0).unsigned_abs();
    let shift = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((u64::from(shift) << PRECISION_BITS) + (value >> shift)) as u16
}

fn compute_bucket_middle(bucket: u32) -> i64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let leading_bits = i64::from(bucket - (shift << PRECISION_BITS));
    let width = 2i64.saturating_pow(shift);
    leading_bits.saturating_mul(width).saturating_add(width / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn bucket_middle_is_within_stated_error(value in 0..i64::MAX, shift in 0..63) {
            let duration_ns = value >> shift;
            let middle_ns = compute_bucket_middle(find_bucket(duration_ns).into());
            assert!((middle_ns - duration_ns).abs() <= duration_ns / 256);
        }
    }
}
