//! The means of columns of numbers.

use crate::auxiliary::arithmetic::add_elementwise;

pub(super) struct MeanAccumulator<const N: usize> {
    sums: [f64; N],
    row_count: f64,
}

impl<const N: usize> MeanAccumulator<N> {
    pub const EMPTY: Self = Self { sums: [0.0; N], row_count: 0.0 };

    #[inline]
    pub fn add_row(&mut self, row: [f64; N]) {
        add_elementwise(&mut self.sums, row);
        self.row_count += 1.0;
    }

    pub fn into_means(self) -> Option<[f64; N]> {
        (self.row_count > 0.0).then(|| self.sums.map(|sum| sum / self.row_count))
    }
}

/// Returns the mean of each column, or `None` if `rows` is empty.
pub(crate) fn compute_means<const N: usize>(
    rows: impl Iterator<Item = [f64; N]>,
) -> Option<[f64; N]> {
    let mut accumulator = MeanAccumulator::EMPTY;
    for row in rows {
        accumulator.add_row(row);
    }
    accumulator.into_means()
}
