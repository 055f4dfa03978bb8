//! The detection rates of stragglers, on the raw dumps of simulated jobs with noise.

use std::ops::Range;

use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::scenario::{FaultKind, ParallelJobScenario};
use ascprof_std::Dump;
use ascprof_std::analysis::job::StragglerCause;
use ascprof_std::answer::{JobSummary, Summary};
use rayon::prelude::*;

const MIN_FOUND_PERCENT: usize = 95;
const MAX_FALSE_ALARM_PERCENT: usize = 2;
/// A communicator with four to six collectives can match a wrong pairing by chance.
const MAX_MISALIGNED_PERCENT: usize = 2;
const MAX_CLOCK_ERROR_NS: u64 = 100_000;

fn get_expected_cause(kind: FaultKind) -> StragglerCause {
    match kind {
        FaultKind::SlowChip | FaultKind::LowClock => StragglerCause::SlowKernels,
        FaultKind::DataLoader | FaultKind::HostPause => StragglerCause::Host,
        FaultKind::LargerShapes | FaultKind::ExtraKernels => StragglerCause::MoreWork,
        FaultKind::TensorLink | FaultKind::DataLink | FaultKind::AllLinks => {
            StragglerCause::SlowLink
        }
    }
}

struct JobOutcome {
    has_fault: bool,
    /// Whether the stragglers are exactly the planted one, with its cause.
    is_correct: bool,
    has_correct_clocks: bool,
}

fn diagnose_job(seed: u64) -> JobOutcome {
    let scenario = ParallelJobScenario::from_seed(seed);
    let directory = tempfile::tempdir().unwrap();
    let setup = DumpConfig { metrics: None, has_done_markers: false, ..DumpConfig::new(5) };
    let dumps = scenario.write_dumps(directory.path(), &setup).unwrap();
    let summaries = dumps
        .iter()
        .map(|dump| Summary::of(&Dump::open(&dump.path).unwrap().profile().unwrap().view()));
    let job = JobSummary::merge(summaries.collect());
    assert_eq!(job.runs.len(), 0, "{scenario:?}");

    let stragglers = &job.job.stragglers;
    let actual: Vec<_> = stragglers.iter().map(|found| (found.origin.rank, found.cause)).collect();
    let expected = scenario.fault.map(|fault| (Some(fault.rank), get_expected_cause(fault.kind)));
    let outcome = JobOutcome {
        has_fault: expected.is_some(),
        is_correct: actual == expected.as_slice(),
        has_correct_clocks: job.ranks.iter().zip(&dumps).all(|(rank, dump)| {
            let error_ns = rank.clock_offset_ns.map(|ns| ns.abs_diff(dump.clock_offset_nanos));
            error_ns.is_some_and(|error_ns| error_ns <= MAX_CLOCK_ERROR_NS)
        }),
    };
    if !outcome.is_correct {
        println!("{scenario:?} has the stragglers {actual:?}");
    }
    if !outcome.has_correct_clocks {
        println!("{scenario:?} has a wrong clock offset");
    }
    outcome
}

fn assert_detection_rates(seeds: Range<u64>) {
    let outcomes: Vec<_> = seeds.clone().into_par_iter().map(diagnose_job).collect();
    let (faulty, healthy): (Vec<_>, Vec<_>) = outcomes.iter().partition(|job| job.has_fault);
    let found_count = faulty.iter().filter(|job| job.is_correct).count();
    let false_alarm_count = healthy.iter().filter(|job| !job.is_correct).count();
    let misaligned_count = outcomes.iter().filter(|job| !job.has_correct_clocks).count();
    println!(
        "seeds {seeds:?}: {found_count} of {} faults found, {false_alarm_count} of {} healthy jobs \
         with a straggler, {misaligned_count} jobs with a wrong clock offset",
        faulty.len(),
        healthy.len()
    );
    assert!(100 * found_count >= MIN_FOUND_PERCENT * faulty.len());
    assert!(100 * false_alarm_count <= MAX_FALSE_ALARM_PERCENT * healthy.len());
    assert!(100 * misaligned_count <= MAX_MISALIGNED_PERCENT * outcomes.len());
}

#[test]
fn finds_planted_faults_in_40_jobs() {
    assert_detection_rates(0..40);
}

#[test]
#[ignore = "summarizes about 4,000 dumps"]
fn finds_planted_faults_in_200_jobs() {
    assert_detection_rates(0..200);
}

#[test]
#[ignore = "summarizes about 4,000 dumps"]
fn finds_planted_faults_in_200_validation_jobs() {
    assert_detection_rates(1000..1200);
}
