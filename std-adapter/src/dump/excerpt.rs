//! Restricts the sources of a dump to some of their records.

use std::ops::Range;
use std::sync::Arc;

use super::segment::Segment;
use super::{Dump, ResultDirectory, Retention};
use crate::source::Source;

/// The loaded files of one source.
pub(super) type SharedSegments = Arc<[(Retention, Segment)]>;

/// Validated records of one source. The default has none.
#[derive(Debug, Default)]
pub(crate) struct SourceExcerpt {
    /// The size of each is a multiple of the record size.
    pub(super) segments: SharedSegments,
    /// Ascending, disjoint ranges of record indices.
    pub(super) index_ranges: Vec<Range<u32>>,
}

impl ResultDirectory {
    /// Makes every later scan of `source` yield only the records of `excerpt`.
    pub(crate) fn restrict_source(&mut self, source: &Source, excerpt: SourceExcerpt) {
        self.excerpts.insert(source.name, Arc::new(excerpt));
    }
}

impl Dump {
    pub(crate) fn directories_mut(&mut self) -> &mut [ResultDirectory] {
        &mut self.directories
    }
}
