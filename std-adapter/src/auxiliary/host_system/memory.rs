//! The resident memory of the process. A line is a time and the fields of `/proc/PID/statm`.

use std::num::NonZeroU64;

use super::{UsageSeries, is_blank, scan_source_lines, sort_index};
use crate::auxiliary::arithmetic::{add_nanos, round_to_6_decimals};
use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Cell, Table, table};
use crate::timeline::Track;

/// The page size that msprof assumes. A dump does not record it.
const KB_PER_PAGE: f64 = 4.0;

struct ResidentMemoryProvider {
    /// The resident kilobytes at the end of each interval.
    series: UsageSeries<f64>,
    total_kilobytes: Option<u64>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let boot_time = context.directory.boot_time;
    let mut series = UsageSeries::new(context);
    let mut previous_time = None;
    scan_source_lines(
        context,
        is_blank,
        |mut fields| fields.parse_integers::<u64, 3>(),
        |&[uptime, _virtual_pages, resident_pages]| {
            if let Some(start) = previous_time.replace(add_nanos(boot_time, uptime)) {
                series.add_sample(start, resident_pages as f64 * KB_PER_PAGE);
            }
        },
    )?;
    let total_kilobytes = context.directory.info.get_number("memoryTotal").map(NonZeroU64::get);
    Ok(Box::new(ResidentMemoryProvider { series, total_kilobytes }))
}

impl ResidentMemoryProvider {
    fn convert_to_percent(&self, kilobytes: f64) -> Option<f64> {
        Some(round_to_6_decimals(100.0 * kilobytes / self.total_kilobytes? as f64))
    }
}

impl OutputProvider for ResidentMemoryProvider {
    fn declare_summaries<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let estimate = self.series.compute_capacity(view, |&kilobytes| kilobytes);
        vec![table!("host_mem_usage", estimate in Vec::from_iter(estimate), {}
            "Device_id": Text = "host",
            "Total Memory(KB)": Integer = self.total_kilobytes,
            "Peak Used Memory(KB)": Real = Cell::Rounded(estimate.peak),
            "Recommend Memory(KB)": Real = Cell::Rounded(estimate.recommended),
        )]
    }

    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("HOST_MEM_USAGE", sample in &self.series, {
            if !self.series.is_exported(view, sample) {
                return;
            }
        }
            "timestampNs": Time = sample.time,
            "usage": Numeric = self.convert_to_percent(sample.value),
        )]
    }

    fn declare_tracks<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        const NAME: &str = "Memory Usage";
        vec![self.series.create_track(view, NAME, sort_index::MEMORY, |&kilobytes| {
            Some(([NAME.into()], self.convert_to_percent(kilobytes)?))
        })]
    }
}
