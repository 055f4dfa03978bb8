//! Sums the time of each kernel and shape, with its distribution, busiest pipe and throughput.

mod bound;
mod distribution;
mod executions;
mod measure;
pub(crate) mod op_type;
mod usage;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::bound::{BusiestPipe, KernelBound};
use self::distribution::DurationDistribution;
pub use self::distribution::DurationSpread;
pub(crate) use self::executions::Execution;
pub(super) use self::executions::KernelGroup;
pub(crate) use self::measure::{KernelContext, measure_kernels};
pub(crate) use self::usage::{KernelProperties, KernelUsage};
use super::roofline::{KernelThroughput, KernelWork};
use super::totals::{NamedTotal, group_by_name};
use crate::base::strings::ABSENT;
use crate::base::{DurationStats, Map, Strings};
use crate::dataset::{KernelDescription, Pipe};

/// The fields by which kernel executions are grouped. An unrecorded field is `N/A`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelKey {
    /// The operator's name.
    pub name: String,
    /// The operator's type. If none is recorded, as at level 0, the type in the name.
    pub op_type: String,
    /// The input shapes: `;` between tensors, and `,` between dimensions.
    pub shapes: String,
    /// The element types of the inputs.
    pub data_types: String,
    /// Whether it runs on the AI CPU.
    #[serde(default)]
    pub is_ai_cpu: bool,
}

impl KernelKey {
    fn from_description(description: &KernelDescription, strings: &Strings) -> Self {
        let KernelDescription { name, op_type, input_shapes, input_data_types, .. } = *description;
        let [name, op_type, shapes, data_types] = [name, op_type, input_shapes, input_data_types]
            .map(|symbol| strings.get(symbol).unwrap_or(ABSENT));
        let mut key = Self {
            name: name.into(),
            op_type: op_type.into(),
            shapes: shapes.trim_matches('"').into(),
            data_types: data_types.into(),
            is_ai_cpu: description.is_ai_cpu(),
        };
        key.infer_op_type();
        key
    }

    pub(super) fn infer_op_type(&mut self) {
        if self.op_type == ABSENT
            && let Some(op_type) = op_type::parse_op_type(&self.name)
        {
            self.op_type = op_type.into();
        }
    }

    /// The op type, or the name if the type is unknown.
    pub(crate) fn op_type_or_name(&self) -> &str {
        if self.op_type == ABSENT { &self.name } else { &self.op_type }
    }

    /// Returns the name, with a suffix if the kernel runs on the AI CPU.
    pub(crate) fn format_name(&self) -> String {
        if self.is_ai_cpu { format!("{} (AI CPU)", self.name) } else { self.name.clone() }
    }
}

/// The executions of one kernel on one shape.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelTotal {
    /// The kernel and shape.
    #[serde(flatten)]
    pub key: KernelKey,
    /// The execution times.
    #[serde(flatten)]
    pub time: DurationStats,
    /// Their distribution. `None` if a summary of the first release is among those merged.
    #[serde(flatten)]
    pub spread: Option<DurationSpread>,
    /// The busy time of each pipe that it used.
    pub pipes_ns: BTreeMap<Pipe, i64>,
    /// The busiest pipe, if pipes were measured.
    pub busiest: Option<BusiestPipe>,
    /// Its position on the roofline.
    #[serde(flatten)]
    pub throughput: KernelThroughput,
    #[serde(skip)]
    pub(crate) work: KernelWork,
    #[serde(skip)]
    pub(crate) properties: KernelProperties,
}

impl KernelTotal {
    /// `distributions` has an entry for each device whose sums are in `total`.
    fn new(
        key: KernelKey,
        total: KernelUsage,
        distributions: &[Option<DurationDistribution>],
    ) -> Self {
        let distributions: Option<Vec<_>> = distributions.iter().map(Option::as_ref).collect();
        let pipe_times = Pipe::ALL.into_iter().zip(total.pipes_ns);
        let pipes_ns = pipe_times.filter(|&(_, busy_ns)| busy_ns > 0).collect();
        let measured_ns = total.time.total_ns.saturating_sub(total.unmeasured_ns);
        Self {
            key,
            time: total.time,
            spread: distributions.and_then(|parts| DurationSpread::from_parts(&parts, total.time)),
            busiest: BusiestPipe::from_pipes(&pipes_ns, measured_ns),
            pipes_ns,
            throughput: total.work.compute_throughput(),
            work: total.work,
            properties: total.properties,
        }
    }
}

/// Merges the `usages` of several devices, and sorts them by descending total time.
pub(crate) fn merge_kernels(
    usages: impl Iterator<Item = (KernelKey, KernelUsage)>,
) -> Vec<KernelTotal> {
    let mut groups = Map::<KernelKey, (KernelUsage, Vec<_>)>::default();
    for (mut key, usage) in usages {
        // The first release serialized keys without inferred types.
        key.infer_op_type();
        let (total, distributions) =
            groups.entry(key).or_insert_with(|| (KernelUsage::default(), Vec::with_capacity(1)));
        total.add_sums(&usage);
        distributions.push(usage.distribution);
    }
    let mut kernels: Vec<_> = groups
        .into_iter()
        .map(|(key, (total, parts))| KernelTotal::new(key, total, &parts))
        .collect();
    kernels.sort_unstable_by(|left, right| {
        (Reverse(left.time.total_ns), &left.key).cmp(&(Reverse(right.time.total_ns), &right.key))
    });
    kernels
}

/// Sums the time of `kernels` by op type.
pub(crate) fn group_by_op_type<'a>(
    kernels: impl IntoIterator<Item = &'a KernelTotal>,
) -> Vec<NamedTotal> {
    group_by_name(kernels.into_iter().map(|kernel| (kernel.key.op_type_or_name(), kernel.time)))
}

/// Returns the `count` op types with the most time, each with the names of its `kernels`.
pub(crate) fn list_top_op_types(
    kernels: &[(KernelKey, KernelUsage)],
    count: usize,
) -> Vec<(String, Vec<&str>)> {
    let totals =
        group_by_name(kernels.iter().map(|(key, usage)| (key.op_type_or_name(), usage.time)));
    let mut op_types = Vec::new();
    for NamedTotal { name, .. } in
        totals.into_iter().filter(|total| total.name != ABSENT).take(count)
    {
        let keys = kernels.iter().map(|(key, _)| key).filter(|key| key.op_type_or_name() == name);
        let kernel_names = keys.map(|key| key.name.as_str()).collect();
        op_types.push((name, kernel_names));
    }
    op_types
}

/// Sums the time of `kernels` by bound, without the kernels whose pipes were not measured.
pub(crate) fn group_by_bound(kernels: &[KernelTotal]) -> BTreeMap<KernelBound, i64> {
    let mut bounds_ns = BTreeMap::<_, i64>::new();
    for kernel in kernels {
        let Some(busiest) = kernel.busiest else { continue };
        let total_ns = bounds_ns.entry(busiest.bound).or_default();
        *total_ns = total_ns.saturating_add(kernel.time.total_ns);
    }
    bounds_ns
}
