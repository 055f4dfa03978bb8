//! Counts the records, values and times of an output file, or of its leading records.
//!
//! A sample ignores what differs between releases and from the vendor's export: added columns,
//! corrected cells and the formatting of numbers.

#[cfg(feature = "parquet")]
mod parquet;
mod perfetto;
#[cfg(feature = "sqlite")]
mod sqlite;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::base::Result;
use crate::base::error::PathContext;

/// The columns that are filled from other raw files than the rows themselves, in lowercase.
const JOINED_COLUMNS: [&str; 5] = ["op name", "op type", "name", "type", "input shapes"];
/// The end of the names of the columns that show whether a row has PMU counters.
const COUNTER_COLUMN_SUFFIX: &str = "total_cycles";
/// The difference up to which two times are equal. The vendor's clock conversion is less precise.
const TIME_TOLERANCE_US: u64 = 1;
pub(super) const NANOS_PER_MICRO: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    /// An empty file.
    Marker,
    Csv,
    Json,
    GzipJson,
    Perfetto,
    #[cfg(feature = "sqlite")]
    Sqlite,
    #[cfg(feature = "parquet")]
    Parquet,
}

/// One output file, which may consist of several slices.
pub(super) struct SlicedOutput {
    pub paths: Vec<PathBuf>,
    pub encoding: Encoding,
}

/// The part of a file that a sample covers.
#[derive(Clone, Copy, Debug)]
pub(super) struct SampleExtent {
    max_record_count: u64,
    /// Only times within `TIME_TOLERANCE_US` of a multiple of this are stored.
    time_stride: u64,
}

#[derive(Debug)]
pub(super) struct ContentSample {
    extent: SampleExtent,
    /// Whether the sample covers the whole file.
    pub is_complete: bool,
    /// Whether it is JSON or a database of the vendor, whose records do not map one to one to ours.
    pub is_foreign: bool,
    pub record_count: u64,
    /// The number of values that include PMU counters, which an export omits if they are invalid.
    pub measurement_count: u64,
    /// Counts that a replacement must reach, by their descriptions.
    pub feature_counts: BTreeMap<String, u64>,
    /// The wall-clock times of the records, in microseconds.
    pub times: BTreeSet<u64>,
}

impl SampleExtent {
    pub const LEADING_RECORDS: Self = Self { max_record_count: 10_000, time_stride: 1 };

    /// Covers all records, and stores a bounded number of the times of a file of `size` bytes.
    pub fn from_file_size(size: u64) -> Self {
        const BYTES_PER_STRIDE: u64 = 4 << 20;
        Self { max_record_count: i64::MAX.unsigned_abs(), time_stride: 1 + size / BYTES_PER_STRIDE }
    }
}

impl SlicedOutput {
    pub fn get_size(&self) -> Result<u64> {
        self.paths.iter().map(|path| Ok(path.metadata().with_path(path)?.len())).sum()
    }

    /// Invalid content gives an empty sample.
    pub fn read_sample(&self, extent: SampleExtent) -> Result<ContentSample> {
        let mut sample = ContentSample {
            extent,
            is_complete: true,
            is_foreign: false,
            record_count: 0,
            measurement_count: 0,
            feature_counts: BTreeMap::new(),
            times: BTreeSet::new(),
        };
        for path in &self.paths {
            let file = File::open(path).with_path(path)?;
            match self.encoding {
                Encoding::Marker => {}
                Encoding::Csv => text::sample_csv(file, &mut sample).with_path(path)?,
                Encoding::Json => text::sample_json(file, &mut sample).with_path(path)?,
                // The bytes before an error are all that a damaged file holds.
                Encoding::GzipJson => {
                    _ = text::sample_json(flate2::read::MultiGzDecoder::new(file), &mut sample);
                }
                Encoding::Perfetto => _ = perfetto::sample_trace(file, &mut sample),
                #[cfg(feature = "sqlite")]
                Encoding::Sqlite => {
                    _ = sqlite::sample_database(&path.canonicalize().with_path(path)?, &mut sample);
                }
                #[cfg(feature = "parquet")]
                Encoding::Parquet => _ = parquet::sample_table(file, &mut sample),
            }
            if !sample.is_complete {
                break;
            }
        }
        Ok(sample)
    }

    /// Whether even an incomplete sample has the record count of the whole file.
    pub fn stores_record_count(&self) -> bool {
        use Encoding::{Csv, GzipJson, Json, Perfetto};
        !matches!(self.encoding, Csv | Json | GzipJson | Perfetto)
    }
}

impl ContentSample {
    pub fn is_empty(&self) -> bool {
        self.is_complete && self.record_count == 0
    }

    /// Whether this lacks at most the fraction `tolerance` of the times of `expected`.
    pub fn contains_times(&self, expected: &Self, tolerance: f64) -> bool {
        let mut expected_count = 0.0;
        let mut missing_count = 0.0;
        for &time in
            expected.times.iter().filter(|time| time.is_multiple_of(self.extent.time_stride))
        {
            let range =
                time.saturating_sub(TIME_TOLERANCE_US)..=time.saturating_add(TIME_TOLERANCE_US);
            expected_count += 1.0;
            missing_count += f64::from(self.times.range(range).next().is_none());
        }
        missing_count <= tolerance * expected_count
    }

    /// Counts a record. Returns `false` if it is beyond the extent, which ends the sample.
    fn try_add_record(&mut self) -> bool {
        self.is_complete &= self.record_count < self.extent.max_record_count;
        self.record_count += u64::from(self.is_complete);
        self.is_complete
    }

    fn add_time(&mut self, time_us: u64) {
        let remainder = time_us.wrapping_add(TIME_TOLERANCE_US) % self.extent.time_stride;
        if remainder <= 2 * TIME_TOLERANCE_US {
            self.times.insert(time_us);
        }
    }

    /// Adds `count` cells that have a value, if the column called `name` is compared.
    fn add_column_values(&mut self, name: &str, count: u64) {
        if name.ends_with(COUNTER_COLUMN_SUFFIX) {
            self.measurement_count = self.measurement_count.saturating_add(count);
        } else if is_compared_column(name) {
            let total = self.feature_counts.entry(format!("values of `{name}`")).or_default();
            *total = total.saturating_add(count);
        }
    }
}

fn is_compared_column(name: &str) -> bool {
    name.ends_with(COUNTER_COLUMN_SUFFIX)
        || JOINED_COLUMNS.contains(&name.to_lowercase().replace('_', " ").as_str())
}

/// Reads `window_count` ranges of `window_size` bytes, evenly spaced from the start of the file at
/// `path` to its end. Reads the whole file if it is no larger than they are together.
pub(super) fn read_windows(path: &Path, window_count: u64, window_size: u64) -> Result<Vec<u8>> {
    let mut file = File::open(path).with_path(path)?;
    let size = file.metadata().with_path(path)?.len();
    let skipped_size = size.saturating_sub(window_count * window_size);
    let mut bytes = Vec::new();
    for index in 0..window_count {
        let offset = index * window_size + index * skipped_size / (window_count - 1).max(1);
        file.seek(SeekFrom::Start(offset)).with_path(path)?;
        (&file).take(window_size).read_to_end(&mut bytes).with_path(path)?;
    }
    Ok(bytes)
}
