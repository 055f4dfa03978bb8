//! Finds the type of work that limits a kernel, from the busy times of its pipes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::statistics::compute_ratio;
use crate::dataset::Pipe;

/// The share of a kernel's time from which a pipe limits it.
const MIN_BUSY_SHARE: f64 = 0.5;
/// The share from which the cube unit limits a kernel, even if the loads that feed it are busier.
const SATURATED_CUBE_SHARE: f64 = 0.8;
/// The share from which loads and stores together limit a kernel that alternates between them.
const MIN_TRANSFER_SHARE: f64 = 0.7;

/// The type of work that limits a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelBound {
    /// Matrix arithmetic.
    Cube,
    /// Vector arithmetic.
    Vector,
    /// Scalar instructions.
    Scalar,
    /// Data movement.
    Memory,
    /// No pipe is busy: start-up, or the pipes waiting for each other.
    Latency,
}

impl KernelBound {
    /// Returns the bound of a kernel that `pipe` limits.
    pub fn from_pipe(pipe: Pipe) -> Self {
        match pipe {
            Pipe::Cube => Self::Cube,
            Pipe::Vector => Self::Vector,
            Pipe::Scalar => Self::Scalar,
            Pipe::Mte1 | Pipe::Mte2 | Pipe::Mte3 | Pipe::Fixpipe => Self::Memory,
        }
    }

    /// The display name.
    pub fn name(self) -> &'static str {
        ["cube", "vector", "scalar", "memory", "latency"][self as usize]
    }
}

/// The pipe with the longest busy time in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BusiestPipe {
    /// The pipe.
    pub pipe: Pipe,
    /// The type of work that limits the kernel.
    pub bound: KernelBound,
    /// Its busy time as a fraction of the time of the executions with valid counters.
    pub share: f64,
}

impl BusiestPipe {
    /// `pipes_ns` are the busy times during executions that took `measured_ns`.
    pub(super) fn from_pipes(pipes_ns: &BTreeMap<Pipe, i64>, measured_ns: i64) -> Option<Self> {
        let (&pipe, &busy_ns) = pipes_ns.iter().min_by_key(|&(_, busy_ns)| Reverse(busy_ns))?;
        let share = compute_ratio(busy_ns, measured_ns);
        let [cube_share, load_share, store_share] = [Pipe::Cube, Pipe::Mte2, Pipe::Mte3]
            .map(|pipe| compute_ratio(pipes_ns.get(&pipe).copied().unwrap_or(0), measured_ns));
        let bound = if cube_share >= SATURATED_CUBE_SHARE {
            KernelBound::Cube
        } else if share >= MIN_BUSY_SHARE {
            KernelBound::from_pipe(pipe)
        } else if load_share + store_share >= MIN_TRANSFER_SHARE {
            KernelBound::Memory
        } else {
            KernelBound::Latency
        };
        Some(Self { pipe, bound, share })
    }
}
