//! Counts the work of the writers.

use std::sync::atomic::{AtomicU64, Ordering};

/// The progress of an export, which another thread can display.
#[derive(Debug, Default)]
pub struct Progress {
    completed_count: AtomicU64,
    total_count: AtomicU64,
}

impl Progress {
    /// Returns the completed fraction, from 0 to 1, of the work that is known so far.
    pub fn fraction(&self) -> f64 {
        let completed_count = self.completed_count.load(Ordering::Relaxed);
        let total_count = self.total_count.load(Ordering::Relaxed);
        completed_count as f64 / total_count.max(1) as f64
    }

    pub(super) fn add_jobs(&self, job_count: usize) {
        self.total_count.fetch_add(job_count as u64, Ordering::Relaxed);
    }

    pub(super) fn complete_job(&self) {
        self.completed_count.fetch_add(1, Ordering::Relaxed);
    }
}
