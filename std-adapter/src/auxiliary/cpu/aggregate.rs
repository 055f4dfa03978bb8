//! Sums the selected samples by key.

use std::hash::Hash;

use ascprof_core::time::Nanos;

use super::create_device_cell;
use crate::auxiliary::arithmetic::{add_elementwise, divide_or_zero};
use crate::base::IndexMap;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table};

#[derive(Clone, Copy)]
pub(super) struct KeyedSample<K, const N: usize> {
    pub time: Nanos,
    pub key: K,
    pub values: [f64; N],
}

/// The sums of the samples that have the same key.
pub(super) struct Aggregate<K, const N: usize> {
    pub key: K,
    pub sample_count: f64,
    pub sums: [f64; N],
}

impl<K, const N: usize> Aggregate<K, N> {
    /// Returns the means, rounded down.
    pub fn compute_means(&self) -> [u64; N] {
        self.sums.map(|sum| (sum / self.sample_count) as u64)
    }
}

/// Aggregates the `samples` that `view` selects, in descending order of the first sum.
pub(super) fn aggregate_samples<K: Hash + Eq, const N: usize>(
    view: &LinkedView<'_>,
    device: Option<u16>,
    samples: impl Iterator<Item = KeyedSample<K, N>>,
) -> Vec<Aggregate<K, N>> {
    let mut sums_by_key = IndexMap::default();
    for sample in samples.filter(|sample| view.contains_time(device, sample.time)) {
        let (sample_count, sums) = sums_by_key.entry(sample.key).or_insert((0.0, [0.0; N]));
        *sample_count += 1.0;
        add_elementwise(sums, sample.values);
    }
    let mut aggregates: Vec<_> = sums_by_key
        .into_iter()
        .map(|(key, (sample_count, sums))| Aggregate { key, sample_count, sums })
        .collect();
    aggregates.sort_by(|a, b| b.sums[0].total_cmp(&a.sums[0]));
    aggregates
}

/// Creates a cell for `value` as a percentage of `total`, which is 0 if `total` is 0.
pub(super) fn create_percent_cell(value: f64, total: f64) -> Cell<'static> {
    Cell::Rounded(divide_or_zero(value * 100.0, total))
}

/// Creates a table from its `Device_id` and its aggregates.
pub(super) type CreateTableFn<K, const N: usize> =
    for<'a> fn(Cell<'a>, Vec<Aggregate<K, N>>) -> Table<'a>;

pub(super) struct AggregateProvider<K, const N: usize> {
    pub device: Option<u16>,
    pub samples: Vec<KeyedSample<K, N>>,
    pub create_table: CreateTableFn<K, N>,
}

impl<K: Copy + Hash + Eq + Send + Sync, const N: usize> OutputProvider for AggregateProvider<K, N> {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let aggregates = aggregate_samples(view, self.device, self.samples.iter().copied());
        vec![(self.create_table)(create_device_cell(self.device), aggregates)]
    }
}
