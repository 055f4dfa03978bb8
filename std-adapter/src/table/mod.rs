//! Tables whose single declaration serves every output format.
//!
//! A table computes its rows on demand, by range, so that a writer can stream it from many threads.

mod cell;
mod merge;

use std::borrow::Cow;
use std::ops::Range;

pub use self::cell::Cell;
pub(crate) use self::cell::round_to_thousandths;
pub(crate) use self::merge::merge_tables;
use crate::base::Map;

/// The approximate number of cells in a batch.
const BATCH_CELL_COUNT: usize = 16_384;

/// The maximum number of items in a batch.
const MAX_BATCH_LEN: usize = 1024;

/// The type of the cells of a column, apart from [`Cell::Null`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnKind {
    /// [`Cell::Integer`] or [`Cell::Bits`].
    Integer,
    /// [`Cell::Integer`], unique in the column.
    Key,
    /// [`Cell::Real`], [`Cell::Rounded`] or [`Cell::Integer`].
    Real,
    /// The same as [`ColumnKind::Real`], in a column that msprof's database declares `NUMERIC`.
    Numeric,
    /// [`Cell::Time`].
    Time,
    /// [`Cell::Duration`].
    Duration,
    /// [`Cell::Static`], [`Cell::Text`] or [`Cell::Interned`], or the numeric code of an unknown name.
    Text,
}

/// A column of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    /// The column name, as in msprof.
    pub name: Cow<'static, str>,
    /// The type of its cells.
    pub kind: ColumnKind,
}

impl Column {
    /// Creates a column.
    pub fn new(name: impl Into<Cow<'static, str>>, kind: ColumnKind) -> Self {
        Self { name: name.into(), kind }
    }

    /// Returns its name in a format that stores times and durations as nanoseconds.
    #[cfg(any(feature = "arrow", feature = "sqlite"))]
    pub(crate) fn format_nanosecond_name(&self) -> String {
        match self.kind {
            ColumnKind::Time | ColumnKind::Duration => self.name.replace("(us)", "(ns)"),
            _ => self.name.to_string(),
        }
    }
}

/// A set of tables whose names are distinct in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableFamily {
    /// The [common tables](crate::dataset_tables) of every kind of input.
    Common,
    /// The tables that are exported as CSV files.
    Csv,
    /// The tables of the exported databases.
    Database,
}

impl TableFamily {
    /// The families that have msprof's and torch_npu's names.
    pub const EXPORTED: [Self; 2] = [Self::Csv, Self::Database];
}

/// Appends `_2`, `_3` and so on to repeated `names`. Ignores case, as SQL engines do.
pub(crate) fn deduplicate_names(
    names: impl Iterator<Item = String>,
) -> impl Iterator<Item = String> {
    let mut occurrence_counts = Map::<String, usize>::default();
    names.map(move |name| {
        let count = occurrence_counts.entry(name.to_lowercase()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}_{count}") }
    })
}

/// Appends the cells of the items in a range.
type RowGenerator<'a> = Box<dyn Fn(Range<usize>, &mut Vec<Cell<'a>>) + Send + Sync + 'a>;

/// A sequence of items, each of which generates any number of rows.
struct TableSegment<'a> {
    item_count: usize,
    append_rows: RowGenerator<'a>,
}

impl<'a> TableSegment<'a> {
    /// Replaces the generator with `wrapper`, which receives the previous generator.
    fn wrap_generator(
        self,
        wrapper: impl Fn(&RowGenerator<'a>, Range<usize>, &mut Vec<Cell<'a>>) + Send + Sync + 'a,
    ) -> Self {
        let Self { item_count, append_rows } = self;
        Self {
            item_count,
            append_rows: Box::new(move |items, cells| wrapper(&append_rows, items, cells)),
        }
    }
}

/// Named columns, and the functions that compute the rows.
pub struct Table<'a> {
    /// The name, as in msprof: the stem of a CSV file, or the name of a database table.
    pub name: Cow<'static, str>,
    /// The columns.
    pub columns: Vec<Column>,
    /// The name and columns of its index in the database.
    pub index: Option<(&'static str, &'static str)>,
    segments: Vec<TableSegment<'a>>,
}

/// A range of a table's rows that can be computed independently.
pub struct RowBatch<'t, 'a> {
    append_rows: &'t RowGenerator<'a>,
    item_count: Range<usize>,
}

impl<'a> RowBatch<'_, 'a> {
    /// Appends the cells of the batch to `cells` in row-major order.
    pub fn append_cells(&self, cells: &mut Vec<Cell<'a>>) {
        (self.append_rows)(self.item_count.clone(), cells);
    }

    /// Returns the number of items, which approximates the number of rows.
    pub fn item_count(&self) -> usize {
        self.item_count.len()
    }
}

impl<'a> Table<'a> {
    /// Creates a table in which `append_item` appends whole rows for each index below `item_count`.
    pub(crate) fn new(
        name: impl Into<Cow<'static, str>>,
        columns: Vec<Column>,
        item_count: usize,
        append_item: impl Fn(usize, &mut Vec<Cell<'a>>) + Send + Sync + 'a,
    ) -> Self {
        let append_rows: RowGenerator<'a> = Box::new(move |items, cells| {
            for index in items {
                append_item(index, cells);
            }
        });
        let segments = vec![TableSegment { item_count, append_rows }];
        Self { name: name.into(), columns, index: None, segments }
    }

    /// Creates a table that calls `build_table(true)` only when its rows are requested.
    ///
    /// The result of `build_table(false)` needs only the name and the columns.
    pub(crate) fn new_lazy(build_table: impl Fn(bool) -> Self + Send + Sync + 'a) -> Self {
        let Self { name, columns, .. } = build_table(false);
        Self::new(name, columns, 1, move |_, cells| {
            for batch in build_table(true).batches() {
                batch.append_cells(cells);
            }
        })
    }

    /// Appends `columns`, which `append_cells` fills. Every item must generate exactly one row.
    pub(crate) fn append_columns(
        mut self,
        columns: impl IntoIterator<Item = Column>,
        append_cells: impl Fn(usize, &mut Vec<Cell<'a>>) + Clone + Send + Sync + 'a,
    ) -> Self {
        self.columns.extend(columns);
        self.wrap_generators(move |append_rows, items, cells| {
            for index in items {
                append_rows(index..index + 1, cells);
                append_cells(index, cells);
            }
        })
    }

    /// Creates a table in which `map_row` appends any number of whole rows for each row of `self`.
    pub(crate) fn map_rows(
        self,
        name: impl Into<Cow<'static, str>>,
        columns: Vec<Column>,
        map_row: impl Fn(&[Cell<'a>], &mut Vec<Cell<'a>>) + Clone + Send + Sync + 'a,
    ) -> Self {
        let column_count = self.columns.len();
        let table = Self { name: name.into(), columns, index: None, segments: self.segments };
        table.wrap_generators(move |append_rows, items, cells| {
            let mut source_cells = Vec::with_capacity(items.len() * column_count);
            append_rows(items, &mut source_cells);
            for row in source_cells.chunks(column_count) {
                map_row(row, cells);
            }
        })
    }

    /// Returns the table with `rank` as its first column.
    pub fn with_rank(self, rank: Option<u32>) -> Self {
        let name = self.name.clone();
        let mut columns = self.columns.clone();
        columns.insert(0, Column::new("rank", ColumnKind::Integer));
        self.map_rows(name, columns, move |row, cells| {
            cells.push(rank.into());
            cells.extend_from_slice(row);
        })
    }

    fn wrap_generators(
        mut self,
        wrapper: impl Fn(&RowGenerator<'a>, Range<usize>, &mut Vec<Cell<'a>>) + Clone + Send + Sync + 'a,
    ) -> Self {
        let segments = self.segments.into_iter();
        self.segments = segments.map(|segment| segment.wrap_generator(wrapper.clone())).collect();
        self
    }

    /// Returns the indices of the columns `names`, or `None` if any of them is absent.
    pub(crate) fn find_columns<const N: usize>(&self, names: [&str; N]) -> Option<[usize; N]> {
        let mut indices = [0; N];
        for (index, name) in indices.iter_mut().zip(names) {
            *index = self.columns.iter().position(|column| column.name == name)?;
        }
        Some(indices)
    }

    pub(crate) fn with_index(mut self, name: &'static str, columns: &'static str) -> Self {
        self.index = Some((name, columns));
        self
    }

    /// Returns the number of items, which approximates the number of rows.
    pub fn item_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.item_count).sum()
    }

    /// Iterates over all rows in order, in batches of a few hundred kilobytes.
    pub fn batches(&self) -> impl Iterator<Item = RowBatch<'_, 'a>> {
        let batch_len = (BATCH_CELL_COUNT / self.columns.len().max(1)).clamp(1, MAX_BATCH_LEN);
        self.segments.iter().flat_map(move |TableSegment { item_count, append_rows }| {
            crate::base::parallel::split_range(*item_count, batch_len)
                .map(move |items| RowBatch { append_rows, item_count: items })
        })
    }
}

impl std::fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table")
            .field("name", &self.name)
            .field("columns", &self.columns)
            .finish_non_exhaustive()
    }
}

/// Declares a table with one row for each item of a slice or vector, each column beside its value.
///
/// `at name` binds the item's index. `name < count` generates a row for each index below `count`.
/// The statements in braces run first, and can `return` to omit the row.
macro_rules! table {
    ($name:expr, $index_name:ident < $count:expr, { $($setup:tt)* } $($column:literal: $kind:ident = $value:expr,)*) => {{
        let columns = vec![$($crate::table::Column::new($column, $crate::table::ColumnKind::$kind)),*];
        $crate::table::Table::new($name, columns, $count, move |$index_name, cells| {
            $($setup)*
            cells.extend_from_slice(&[$($crate::table::Cell::from($value)),*]);
        })
    }};
    ($name:expr, $item:pat in $items:expr $(, at $index_name:ident)?, { $($setup:tt)* } $($columns:tt)*) => {{
        let items = $items;
        $crate::table::table!($name, index < items.len(), {
            let $item = &items[index];
            $(let $index_name = index;)?
            $($setup)*
        } $($columns)*)
    }};
}
pub(crate) use table;
