//! The table model that the terminal and the HTML report share.

use crate::base::DisplayValue;

/// The heading of a column and its value in one row.
pub(super) type HeadedValue = (&'static str, DisplayValue);

/// The first rows of a list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DisplayTable {
    /// The title.
    pub title: &'static str,
    /// The heading of each column.
    pub headings: Vec<String>,
    /// The cells of each row.
    pub rows: Vec<Vec<DisplayValue>>,
    /// The number of rows beyond the limit.
    pub omitted_row_count: usize,
}

impl DisplayTable {
    /// Formats at most `row_limit` of `items`, without the columns that have no value in any row.
    /// Returns `None` if there are no rows. Every row has the same headings.
    pub(super) fn new<T, H: ToString, R: Into<Vec<(H, DisplayValue)>>>(
        title: &'static str,
        items: &[T],
        row_limit: usize,
        format_row: impl Fn(&T) -> R,
    ) -> Option<Self> {
        let rows: Vec<Vec<_>> =
            items.iter().take(row_limit).map(|item| format_row(item).into()).collect();
        let first_row = rows.first()?;
        let column_indices: Vec<_> = (0..first_row.len())
            .filter(|&index| rows.iter().any(|row| row[index].1 != DisplayValue::Absent))
            .collect();
        Some(Self {
            title,
            headings: column_indices.iter().map(|&index| first_row[index].0.to_string()).collect(),
            rows: rows
                .iter()
                .map(|row| column_indices.iter().map(|&index| row[index].1.clone()).collect())
                .collect(),
            omitted_row_count: items.len() - rows.len(),
        })
    }

    /// Returns the table without the columns named `headings`.
    pub fn without_columns(mut self, headings: &[&str]) -> Self {
        while let Some(index) =
            self.headings.iter().position(|name| headings.contains(&name.as_str()))
        {
            self.headings.remove(index);
            for row in &mut self.rows {
                row.remove(index);
            }
        }
        self
    }

    /// Whether the column at `column_index` contains numbers.
    pub fn is_numeric(&self, column_index: usize) -> bool {
        self.rows.iter().any(|row| row[column_index].as_number().is_some())
    }
}
