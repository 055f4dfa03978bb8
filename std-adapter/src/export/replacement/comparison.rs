//! Compares a file that no manifest lists with its replacement.
//!
//! The leading records settle an ordinary repeated export. Both files are read in full only if
//! those, the sizes or the dump's damage suggest a loss.

use super::raw_inputs::RawInputs;
use super::sample::{ContentSample, SampleExtent, SlicedOutput, read_windows};
use crate::base::Result;

/// The number of bytes at each end by which two files of equal size count as identical.
const IDENTITY_WINDOW_SIZE: u64 = 1 << 20;
/// The fraction of times that may change when a live dump grows, such as those of its last events.
const CHANGED_TIME_TOLERANCE: f64 = 0.02;
/// The fraction of times that only the vendor's file or only ours may have, as their events differ.
const FOREIGN_TIME_TOLERANCE: f64 = 0.5;

pub(super) struct FileComparison<'a> {
    pub old: SlicedOutput,
    pub new: SlicedOutput,
    pub raw_inputs: &'a RawInputs,
    /// Whether `old` can come from another dump or selection, which only its times show.
    pub compares_times: bool,
}

struct SamplePair {
    old: ContentSample,
    new: ContentSample,
}

impl FileComparison<'_> {
    /// Describes what `old` holds and `new` lacks.
    pub fn find_loss(&self) -> Result<Option<String>> {
        if self.is_identical()? {
            return Ok(None);
        }
        let samples = self.read_samples(SampleExtent::LEADING_RECORDS)?;
        let loss = self.find_sample_loss(&samples);
        if samples.is_complete() || (loss.is_none() && !self.may_lack_later_records(&samples)?) {
            return Ok(loss);
        }
        Ok(self.find_sample_loss(&self.read_complete_samples()?))
    }

    /// Whether both files have the same records.
    pub fn has_equal_records(&self) -> Result<bool> {
        if self.is_identical()? {
            return Ok(true);
        }
        let samples = self.read_samples(SampleExtent::LEADING_RECORDS)?;
        let has_equal_start = samples.old.record_count == samples.new.record_count
            && samples.new.contains_times(&samples.old, FOREIGN_TIME_TOLERANCE);
        // Spares a selection of the first steps from reading a full export.
        let is_much_smaller = self.is_size_comparable()
            && self.new.get_size()?.saturating_mul(2) < self.old.get_size()?;
        if !has_equal_start || (is_much_smaller && !samples.is_complete()) {
            return Ok(false);
        }
        let samples = if samples.is_complete() { samples } else { self.read_complete_samples()? };
        Ok(samples.old.record_count == samples.new.record_count
            && self.find_sample_loss(&samples).is_none())
    }

    fn is_identical(&self) -> Result<bool> {
        if self.old.paths.len() != self.new.paths.len()
            || self.old.get_size()? != self.new.get_size()?
        {
            return Ok(false);
        }
        let window_size = IDENTITY_WINDOW_SIZE.div_ceil(self.old.paths.len().max(1) as u64);
        for (old_path, new_path) in self.old.paths.iter().zip(&self.new.paths) {
            if read_windows(old_path, 2, window_size)? != read_windows(new_path, 2, window_size)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_size_comparable(&self) -> bool {
        self.old.encoding == self.new.encoding && !self.old.stores_record_count()
    }

    fn may_lack_later_records(&self, samples: &SamplePair) -> Result<bool> {
        if self.raw_inputs.has_missing_data {
            return Ok(true);
        }
        if samples.old.is_complete || samples.old.is_foreign || self.old.stores_record_count() {
            return Ok(false);
        }
        Ok(!self.is_size_comparable() || self.new.get_size()? < self.old.get_size()?)
    }

    fn read_samples(&self, extent: SampleExtent) -> Result<SamplePair> {
        Ok(SamplePair { old: self.old.read_sample(extent)?, new: self.new.read_sample(extent)? })
    }

    fn read_complete_samples(&self) -> Result<SamplePair> {
        let size = self.old.get_size()?.max(self.new.get_size()?);
        self.read_samples(SampleExtent::from_file_size(size))
    }

    fn find_sample_loss(&self, samples: &SamplePair) -> Option<String> {
        let SamplePair { old, new } = samples;
        if self.compares_times && !samples.has_matching_times() {
            return Some("records".into());
        }
        for (description, old_count) in &old.feature_counts {
            if new.feature_counts.get(description).unwrap_or(&0) < old_count {
                return Some(description.clone());
            }
        }
        if old.is_foreign {
            // Its counts cannot show whether it was made before the data went missing.
            return self.raw_inputs.has_missing_data.then(|| "records".into());
        }
        if new.record_count < old.record_count {
            return Some("records".into());
        }
        let lacks_values = new.measurement_count < old.measurement_count;
        (lacks_values && !self.raw_inputs.has_invalid_counters).then(|| "values".into())
    }
}

impl SamplePair {
    fn is_complete(&self) -> bool {
        self.old.is_complete && self.new.is_complete
    }

    fn has_matching_times(&self) -> bool {
        let Self { old, new } = self;
        if !old.is_foreign {
            return new.contains_times(old, CHANGED_TIME_TOLERANCE);
        }
        new.contains_times(old, FOREIGN_TIME_TOLERANCE)
            || (!new.times.is_empty() && old.contains_times(new, FOREIGN_TIME_TOLERANCE))
    }
}
