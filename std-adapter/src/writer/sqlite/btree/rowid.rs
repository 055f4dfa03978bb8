//! Passes the largest rowid from each chunk of a table to the next.
//!
//! Leaf cells contain rowids, which depend on the row counts of all preceding chunks. A chunk waits
//! for its predecessor after encoding its records. The predecessor started earlier, so it has
//! usually reached that point too.

use std::sync::OnceLock;

/// For each chunk, the largest rowid up to its end; `None` if there are no rows yet.
pub(crate) struct RowidChain {
    max_rowids: Vec<OnceLock<Option<i64>>>,
}

impl RowidChain {
    pub fn new(chunk_count: usize) -> Self {
        Self { max_rowids: vec![OnceLock::new(); chunk_count] }
    }

    /// Chunks must start in the order of `chunk_index`, or they can deadlock.
    pub fn get_link(&self, chunk_index: usize) -> RowidLink<'_> {
        RowidLink {
            previous: self.max_rowids[..chunk_index].last(),
            current: &self.max_rowids[chunk_index],
        }
    }
}

/// The position of one chunk in a [`RowidChain`].
pub(crate) struct RowidLink<'a> {
    previous: Option<&'a OnceLock<Option<i64>>>,
    current: &'a OnceLock<Option<i64>>,
}

impl RowidLink<'_> {
    pub(super) fn wait_for_previous_max(&self) -> Option<i64> {
        *self.previous?.wait()
    }

    pub(super) fn publish_max(self, max_rowid: Option<i64>) {
        self.current.get_or_init(|| max_rowid);
    }
}

/// Unblocks the next chunk after an error or a panic. That chunk is never appended.
impl Drop for RowidLink<'_> {
    fn drop(&mut self) {
        self.current.get_or_init(|| None);
    }
}
