//! Measures the work of a parallel computation, and the critical path through it.
//!
//! Each thread keeps the totals of the task that it is running. A [`ParallelSection`] suspends that
//! task, and then adds the sum of its subtasks to the work and the longest to the critical path.
//! Neither total includes time spent waiting for a subtask, so they do not depend on the schedule.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

thread_local! {
    static CURRENT_TASK: Cell<Option<RunningTask>> = const { Cell::new(None) };
}

/// The result of [`measure_work`]. `Display` formats it as rows of the timing report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkTimes {
    /// The sum of the durations of all tasks: the time that one core needs.
    pub work: Duration,
    /// The longest chain of tasks that must run in sequence: the time that unlimited cores need.
    pub critical_path: Duration,
}

impl WorkTimes {
    /// `critical_path / work`, or 1 if there is no work.
    pub fn serial_share(&self) -> f64 {
        if self.work.is_zero() { 1.0 } else { self.critical_path.div_duration_f64(self.work) }
    }

    /// Returns the times of `self` followed by `next`.
    fn chain(self, next: Self) -> Self {
        Self { work: self.work + next.work, critical_path: self.critical_path + next.critical_path }
    }
}

impl fmt::Display for WorkTimes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [work_ms, serial_ms] =
            [self.work, self.critical_path].map(|duration| duration.as_secs_f64() * 1e3);
        writeln!(f, "{:<20}{work_ms:>12.3}", "work")?;
        writeln!(f, "{:<20}{serial_ms:>12.3}{:>7.1}%", "serial", 100.0 * self.serial_share())
    }
}

#[derive(Clone, Copy)]
struct RunningTask {
    /// The totals at `resume_time`.
    times: WorkTimes,
    resume_time: Instant,
}

impl RunningTask {
    fn resume(times: WorkTimes) -> Self {
        Self { times, resume_time: Instant::now() }
    }

    fn suspend(self) -> WorkTimes {
        let elapsed = self.resume_time.elapsed();
        self.times.chain(WorkTimes { work: elapsed, critical_path: elapsed })
    }
}

/// Runs `task`, and measures it together with the parallel work of this crate that it starts.
pub fn measure_work<T>(task: impl FnOnce() -> T) -> (T, WorkTimes) {
    let outer_task = CURRENT_TASK.replace(Some(RunningTask::resume(WorkTimes::default())));
    let result = task();
    let times = CURRENT_TASK.replace(outer_task).map(RunningTask::suspend);
    (result, times.unwrap_or_default())
}

/// Collects the times of subtasks from any thread. It must be dropped on the thread that created it.
pub(crate) struct ParallelSection {
    /// The totals of the suspended task, if one is being measured.
    parent_times: Option<WorkTimes>,
    subtasks: SubtaskTotals,
}

impl ParallelSection {
    pub fn begin() -> Self {
        let parent_times = CURRENT_TASK.take().map(RunningTask::suspend);
        Self { parent_times, subtasks: SubtaskTotals::default() }
    }

    /// Runs a `task` that is independent of the other subtasks.
    #[inline]
    pub fn run_task<T>(&self, task: impl FnOnce() -> T) -> T {
        let (result, times) = measure_work(task);
        self.subtasks.add_independent(times);
        result
    }

    /// Runs a `task` that depends on an independent subtask and on the previous ordered subtask.
    #[inline]
    pub fn run_ordered_task<T>(&self, task: impl FnOnce() -> T) -> T {
        let (result, times) = measure_work(task);
        self.subtasks.add_ordered(times);
        result
    }
}

impl Drop for ParallelSection {
    fn drop(&mut self) {
        let times = self.parent_times.map(|times| times.chain(self.subtasks.get_times()));
        CURRENT_TASK.set(times.map(RunningTask::resume));
    }
}

#[derive(Default)]
struct SubtaskTotals {
    work_ns: AtomicU64,
    longest_independent_ns: AtomicU64,
    ordered_ns: AtomicU64,
}

impl SubtaskTotals {
    fn add_independent(&self, times: WorkTimes) {
        self.work_ns.fetch_add(times.work.as_nanos() as u64, Relaxed);
        self.longest_independent_ns.fetch_max(times.critical_path.as_nanos() as u64, Relaxed);
    }

    fn add_ordered(&self, times: WorkTimes) {
        self.work_ns.fetch_add(times.work.as_nanos() as u64, Relaxed);
        self.ordered_ns.fetch_add(times.critical_path.as_nanos() as u64, Relaxed);
    }

    fn get_times(&self) -> WorkTimes {
        let path_ns = self.longest_independent_ns.load(Relaxed) + self.ordered_ns.load(Relaxed);
        WorkTimes {
            work: Duration::from_nanos(self.work_ns.load(Relaxed)),
            critical_path: Duration::from_nanos(path_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::parallel::{join, map_items, run_ordered};

    const HOUR: Duration = Duration::from_secs(3600);

    /// Adds `hours` to the current task without waiting.
    fn simulate_work(hours: u32) {
        let extra_times = WorkTimes { work: hours * HOUR, critical_path: hours * HOUR };
        let times = CURRENT_TASK.take().unwrap().suspend();
        CURRENT_TASK.set(Some(RunningTask::resume(times.chain(extra_times))));
    }

    fn simulate_computation() {
        simulate_work(1);
        join(|| simulate_work(6), || map_items([2, 3, 4], simulate_work));
        run_ordered(&[5; 10], |&hours, (): &mut ()| simulate_work(hours), |()| simulate_work(1));
    }

    #[test]
    fn work_and_critical_path_do_not_depend_on_thread_count() {
        for thread_count in [1, 2, 16] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            let ((), times) = pool.install(|| measure_work(simulate_computation));
            assert_eq!(times.work.as_secs() / HOUR.as_secs(), 1 + (6 + 9) + (50 + 10));
            assert_eq!(times.critical_path.as_secs() / HOUR.as_secs(), 1 + 6 + (5 + 10));
        }
    }
}
