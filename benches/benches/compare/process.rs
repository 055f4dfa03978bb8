//! Measurement of the time and memory of a child process.

use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessTime {
    pub wall: Duration,
    /// User and system time on all cores, including that of its child processes.
    pub cpu: Duration,
}

pub fn time_command(command: &mut Command) -> Result<ProcessTime> {
    let initial_cpu_time = get_children_cpu_time()?;
    let start = Instant::now();
    let status = discard_output(command).status()?;
    let wall = start.elapsed();
    check_exit_status(status)?;
    Ok(ProcessTime { wall, cpu: get_children_cpu_time()? - initial_cpu_time })
}

/// Returns the peak anonymous resident memory in bytes, sampled every 500 µs. It includes the heap
/// and the stacks, and excludes the mapped input.
pub fn measure_peak_heap(command: &mut Command) -> Result<u64> {
    let mut child = discard_output(command).spawn()?;
    let mut peak = 0;
    loop {
        if let Some(status) = child.try_wait()? {
            check_exit_status(status)?;
            return Ok(peak);
        }
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        if let Some(size) = status.lines().find_map(|line| line.strip_prefix("RssAnon:")) {
            peak = peak.max(size.trim_end_matches("kB").trim().parse::<u64>()? * 1024);
        }
        thread::sleep(Duration::from_micros(500));
    }
}

fn discard_output(command: &mut Command) -> &mut Command {
    command.stdout(Stdio::null()).stderr(Stdio::null())
}

fn check_exit_status(status: ExitStatus) -> Result<()> {
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}

fn get_children_cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu = usage.user_time() + usage.system_time();
    Ok(Duration::from_micros(cpu.num_microseconds().try_into()?))
}
