//! Measures the time and the peak memory of merging the summaries of 1,024 ranks.

use std::error::Error;
use std::time::Instant;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::{FaultKind, ParallelJobScenario, RankFault};
use ascprof_std::Dump;
use ascprof_std::answer::{JobSummary, Summary};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Map, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RANK_COUNT: u64 = 1024;

/// The ranks that are simulated. The job consists of data-parallel replicas of them.
const SCENARIO: ParallelJobScenario = ParallelJobScenario {
    tensor_rank_count: 8,
    data_rank_count: 2,
    step_count: 30,
    layer_count: 100,
    has_step_marks: true,
    fault: Some(RankFault { rank: 3, kind: FaultKind::SlowChip, slowdown: 1.25 }),
    seed: 0,
};
const SIMULATED_RANK_COUNT: u64 = (SCENARIO.tensor_rank_count * SCENARIO.data_rank_count) as u64;

fn main() -> Result<()> {
    let summaries = create_summaries()?;
    let input_megabytes = get_peak_megabytes()?;
    let start = Instant::now();
    let job = JobSummary::merge(summaries);
    let duration = start.elapsed();
    let collective_counts = job.ranks.iter().filter_map(|rank| Some(rank.lateness?.collectives));
    println!(
        "{} ranks, each with up to {} collectives; {} kernel shapes; {} stragglers",
        job.ranks.len(),
        collective_counts.max().unwrap_or(0),
        job.kernels.len(),
        job.job.stragglers.len()
    );
    println!("merge: {duration:.2?}");
    println!(
        "peak resident memory: {} MB ({input_megabytes} MB before the merge)",
        get_peak_megabytes()?
    );
    Ok(())
}

/// Returns the peak resident size of this process on Linux, which is an upper bound of its heap.
fn get_peak_megabytes() -> Result<i64> {
    Ok(getrusage(UsageWho::RUSAGE_SELF)?.max_rss() * 1024 / 1_000_000)
}

fn create_summaries() -> Result<Vec<Summary>> {
    let directory = tempfile::tempdir()?;
    let mut summaries = Vec::new();
    for dump in SCENARIO.write_dumps(directory.path(), &DumpConfig::new(5))? {
        let summary = Summary::of(&Dump::open(&dump.path)?.profile()?.view());
        let mut serialized = serde_json::to_value(summary)?;
        let device = serialized["devices"][0].clone();
        for replica in 0..RANK_COUNT / SIMULATED_RANK_COUNT {
            let target = &mut serialized["devices"][0];
            let rank = device["origin"]["rank"].as_u64().ok_or("`origin` has no `rank`")?
                + replica * SIMULATED_RANK_COUNT;
            target["origin"]["rank"] = rank.into();
            target["origin"]["path"] = format!("job/{rank}").into();
            target["arrivals"] = relabel_communicators(&device["arrivals"], replica)?.into();
            summaries.push(serde_json::from_slice(&serde_json::to_vec(&serialized)?)?);
        }
    }
    Ok(summaries)
}

/// Gives `replica` its own tensor-parallel communicators, and adds it to the data-parallel ones.
fn relabel_communicators(traces: &Value, replica: u64) -> Result<Map<String, Value>> {
    let mut relabeled = Map::new();
    for (id, trace) in traces.as_object().ok_or("`arrivals` is not an object")? {
        let mut trace = trace.clone();
        if trace["rank_count"] == SCENARIO.tensor_rank_count {
            relabeled.insert(format!("{id}_{replica}"), trace);
        } else {
            trace["rank_count"] = (RANK_COUNT / u64::from(SCENARIO.tensor_rank_count)).into();
            relabeled.insert(id.clone(), trace);
        }
    }
    Ok(relabeled)
}
