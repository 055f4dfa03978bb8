//! Interprets the PMU columns of a kernel, whichever input they come from.

use ascprof_core::pmu::{Core, Metric};

use super::Pipe;

/// What the PMU counters of one execution of a kernel show. Arrays by core type are in the order
/// of [`Core`]: cube, then vector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KernelCounters {
    /// The busy time of each pipe of [`Pipe::ALL`], if pipes were measured.
    pub pipe_busy_ns: Option<[i64; Pipe::ALL.len()]>,
    /// The time for which the cores of each type ran; 0 if it is unknown.
    pub core_ns: [f64; 2],
    /// The cycles of all cores of each type.
    pub cycles: [f64; 2],
    /// Whether the chip counts cube cores and vector cores apart.
    pub has_split_cores: bool,
    /// The cycles of all cores in which the cube unit was busy, if pipes were measured.
    pub cube_busy_cycles: Option<f64>,
    /// msprof's `cube_utilization` as a fraction, which only exported files have.
    pub cube_utilization: Option<f64>,
    /// The operations of the cube and the vector units, from the `ArithmeticUtilization` group.
    pub flop_counts: Option<[f64; 2]>,
    /// The bytes read from and written to main memory, from the `MemoryAccess` group.
    pub memory_bytes: Option<f64>,
    /// The main memory bandwidths of the `Memory` group, in GiB/s for one core, multiplied by the
    /// cycles of all cores. Divided by the nominal clock, it is the traffic in GiB.
    pub bandwidth_cycles: Option<f64>,
}

/// The meaning of a column.
#[derive(Clone, Copy, Debug)]
enum CounterRole {
    /// The core time, and the nanoseconds in its unit.
    CoreTime(f64),
    Cycles,
    PipeRatio(Pipe),
    CubeUtilization,
    /// The operations of the unit that is named after a core type.
    FlopCount(Core),
    MemoryKibibytes,
    MemoryBandwidth,
}

#[derive(Clone, Copy, Debug)]
struct CounterColumn {
    index: usize,
    core: Core,
    role: CounterRole,
    /// The index of the column with the ratio multiplied by the core time, in microseconds.
    time_index: Option<usize>,
}

impl CounterColumn {
    /// A CSV file has ratios and times with three decimals, so a time gives a more precise ratio
    /// if the cores ran for more than a microsecond.
    #[inline]
    fn read_value(&self, core_ns: f64, read_field: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let core_us = core_ns / 1e3;
        let time_us = self.time_index.filter(|_| core_us > 1.0).and_then(&read_field);
        time_us.map(|time_us| time_us / core_us).or_else(|| read_field(self.index))
    }
}

/// The columns of a table of kernels from which [`KernelCounters`] are computed.
#[derive(Clone, Debug, Default)]
pub struct CounterColumns {
    columns: Vec<CounterColumn>,
    has_split_cores: bool,
}

impl CounterColumns {
    /// Finds the known columns among `names`, each with its index. A name is a heading of
    /// `op_summary` or a name in the database, in any letter case.
    pub fn from_names<'a>(names: impl IntoIterator<Item = (usize, &'a str)>) -> Self {
        let names = names.into_iter().map(|(index, name)| (index, name.to_ascii_lowercase()));
        let names: Vec<_> = names.collect();
        let mut columns = Vec::new();
        for (index, name) in &names {
            if let Some((core, role)) = parse_column_name(name) {
                let time_name = name.replace("ratio", "time") + "(us)";
                let time_column = names.iter().find(|(_, name)| *name == time_name);
                let time_index = time_column.map(|&(index, _)| index);
                columns.push(CounterColumn { index: *index, core, role, time_index });
            }
        }
        // The other values are computed from the core times and the cycles.
        columns.sort_by_key(|column| {
            !matches!(column.role, CounterRole::CoreTime(_) | CounterRole::Cycles)
        });
        let has_split_cores = columns.iter().any(|column| column.core == Core::Vector);
        Self { columns, has_split_cores }
    }

    /// Whether [`Self::from_names`] uses a column with `name`.
    pub fn is_known_name(name: &str) -> bool {
        parse_column_name(&name.to_ascii_lowercase()).is_some()
    }

    /// Computes the counters of a kernel that ran for `duration_ns`. `read_value` returns the value
    /// of the column at an index. Returns `None` if the cores counted no cycle.
    #[inline]
    pub fn read_counters(
        &self,
        duration_ns: i64,
        read_value: impl Fn(usize) -> Option<f64>,
    ) -> Option<KernelCounters> {
        let kernel_ns = duration_ns as f64;
        let mut counters =
            KernelCounters { has_split_cores: self.has_split_cores, ..KernelCounters::default() };
        for column in &self.columns {
            let core_index = column.core as usize;
            let value = column.read_value(counters.core_ns[core_index], &read_value);
            let Some(value) = value else { continue };
            let cycles = counters.cycles[core_index];
            match column.role {
                CounterRole::CoreTime(unit_ns) => counters.core_ns[core_index] = value * unit_ns,
                CounterRole::Cycles => counters.cycles[core_index] = value,
                CounterRole::CubeUtilization => counters.cube_utilization = Some(value / 100.0),
                CounterRole::FlopCount(unit) => {
                    counters.flop_counts.get_or_insert_default()[unit as usize] += value;
                }
                CounterRole::MemoryKibibytes => {
                    *counters.memory_bytes.get_or_insert_default() += value * 1024.0;
                }
                CounterRole::MemoryBandwidth => {
                    *counters.bandwidth_cycles.get_or_insert_default() += value * cycles;
                }
                CounterRole::PipeRatio(pipe) => {
                    // The core time is unknown without a block count. With one core type it is
                    // computed from the nominal clock, which is 2.5 times that of a 310B4.
                    let core_ns = counters.core_ns[core_index];
                    let has_core_time = self.has_split_cores && core_ns > 0.0;
                    let active_ns = if has_core_time { core_ns.min(kernel_ns) } else { kernel_ns };
                    // A mix kernel has some pipes on both core types.
                    let busy_ns = &mut counters.pipe_busy_ns.get_or_insert_default()[pipe as usize];
                    *busy_ns = (*busy_ns).max((value * active_ns) as i64);
                    if pipe == Pipe::Cube && column.core == Core::Cube {
                        counters.cube_busy_cycles = Some(value * cycles);
                    }
                }
            }
        }
        counters.cycles.iter().any(|&cycles| cycles > 0.0).then_some(counters)
    }
}

fn parse_column_name(lowercase_name: &str) -> Option<(Core, CounterRole)> {
    let (core, name) = match lowercase_name.strip_prefix("aiv_") {
        Some(name) => (Core::Vector, name),
        None => (Core::Cube, lowercase_name.strip_prefix("aic_").unwrap_or(lowercase_name)),
    };
    let role = match name {
        "aicore_time(us)" | "time(us)" => CounterRole::CoreTime(1e3),
        "total_time" => CounterRole::CoreTime(1.0),
        "total_cycles" => CounterRole::Cycles,
        "cube_utilization(%)" => CounterRole::CubeUtilization,
        _ => {
            let name = name.split('(').next()?;
            get_metric_role(*Metric::ALL.iter().find(|metric| metric.name() == name)?)?
        }
    };
    Some((core, role))
}

fn get_metric_role(metric: Metric) -> Option<CounterRole> {
    use Metric::*;
    Some(CounterRole::PipeRatio(match metric {
        MacRatio | MacRatioExtra | MacExeRatio => Pipe::Cube,
        VecRatio | VecExeRatio => Pipe::Vector,
        ScalarRatio | ScalarExeRatio => Pipe::Scalar,
        Mte1Ratio | Mte1RatioExtra | Mte1ExeRatio => Pipe::Mte1,
        Mte2Ratio | Mte2ExeRatio => Pipe::Mte2,
        Mte3Ratio | Mte3ExeRatio => Pipe::Mte3,
        FixpipeRatio | FixpipeExeRatio => Pipe::Fixpipe,
        CubeFops => return Some(CounterRole::FlopCount(Core::Cube)),
        VectorFops => return Some(CounterRole::FlopCount(Core::Vector)),
        MainMemReadBw | MainMemWriteBw => return Some(CounterRole::MemoryBandwidth),
        ReadMainMemoryDatas | WriteMainMemoryDatas => return Some(CounterRole::MemoryKibibytes),
        _ => return None,
    }))
}
