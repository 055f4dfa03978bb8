//! Compares the estimates of the critical path with dumps that were regenerated with each change.

use ascprof_benches::synth::scenario::CausalScenario;
use ascprof_std::Selection;
use ascprof_std::analysis::critical_path::{PathPart, RunTimes, WhatIf};
use ascprof_std::analysis::idle::IdleCause;
use ascprof_std::answer::{JobSummary, Summary};

use crate::common::{Fixture, create_exact_setup};

const MAX_RELATIVE_ERROR: f64 = 0.1;

fn write_scenario(scenario: CausalScenario) -> Fixture {
    Fixture::write(|parent| scenario.write_dump(parent, create_exact_setup(5)))
}

fn summarize_scenario(scenario: CausalScenario) -> JobSummary {
    JobSummary::merge(vec![Summary::of(&write_scenario(scenario).profile().view())])
}

fn estimate_scenario(scenario: CausalScenario) -> WhatIf {
    summarize_scenario(scenario).host.unwrap().what_if.unwrap()
}

/// Lists runs that range from device-bound to host-bound, with each kind of dependency.
fn list_scenarios() -> Vec<CausalScenario> {
    let mut scenarios = Vec::new();
    for launch_micros in [10, 75, 250] {
        let base = CausalScenario { launch_micros, ..CausalScenario::default() };
        let overlapped = CausalScenario { overlaps_collectives: true, ..base };
        scenarios.extend([
            base,
            CausalScenario { synchronization_period: Some(2), clock_skew_nanos: -40_000, ..base },
            CausalScenario { collective_micros: Some(300), ..overlapped },
            CausalScenario { collective_micros: Some(600), input_micros: 3000, ..overlapped },
        ]);
    }
    scenarios
}

fn assert_estimate(estimate: RunTimes, regenerated: CausalScenario) {
    let job = summarize_scenario(regenerated);
    let run_ns = job.host.unwrap().what_if.unwrap().measured.run_ns;
    let expected = [run_ns, job.step_time.unwrap().mean.duration_ns];
    for (actual_ns, expected_ns) in
        [estimate.run_ns, estimate.step_ns.unwrap()].into_iter().zip(expected)
    {
        let error = actual_ns as f64 / expected_ns as f64 - 1.0;
        assert!(error.abs() < MAX_RELATIVE_ERROR, "error {error} for {regenerated:?}");
    }
}

#[test]
fn estimates_host_that_is_never_late() {
    for scenario in list_scenarios() {
        let estimate = estimate_scenario(scenario).host_never_late.unwrap();
        assert_estimate(estimate, CausalScenario { launch_micros: 0, input_micros: 0, ..scenario });
    }
}

#[test]
fn estimates_free_collectives() {
    for scenario in list_scenarios() {
        let estimate = estimate_scenario(scenario).collectives_free.unwrap();
        assert_estimate(estimate, CausalScenario { collective_micros: Some(1), ..scenario });
    }
}

#[test]
fn estimates_op_type_that_is_twice_as_fast() {
    for scenario in list_scenarios() {
        let estimates = estimate_scenario(scenario).twice_as_fast;
        for name in ["MatMulV2", "SwiGlu"] {
            let estimate = estimates.iter().find(|estimate| estimate.name == name).unwrap();
            assert_estimate(
                estimate.times,
                CausalScenario { faster_op_type: Some(name), ..scenario },
            );
        }
    }
}

#[test]
fn path_and_idle_causes_sum_to_measured_times() {
    for scenario in list_scenarios() {
        let job = summarize_scenario(scenario);
        let split = job.split.unwrap();
        let host = job.host.unwrap();
        assert_eq!(job.idle_causes_ns.unwrap().values().sum::<i64>(), split.idle_ns);
        let run_ns = host.what_if.unwrap().measured.run_ns;
        assert_eq!(host.critical_path_ns.unwrap().values().sum::<i64>(), run_ns);
    }
}

#[test]
fn path_of_selected_step_covers_only_that_step() {
    let profile = write_scenario(CausalScenario::default()).profile();
    let mut selection = Selection::default();
    selection.steps = Some(2..=2);
    let job = JobSummary::merge(vec![Summary::of(&profile.select(&selection).unwrap())]);
    let host = job.host.unwrap();
    assert_eq!(host.what_if.unwrap().measured.step_ns, Some(job.steps[0].duration_ns));
    assert!(host.critical_path_ns.unwrap()[&PathPart::Kernel] < job.steps[0].duration_ns);
    let launches = host.calls.iter().find(|call| call.name == "launch").unwrap();
    assert_eq!(launches.time.count, host.operation_count);
}

#[test]
fn clock_skew_is_reported_and_is_not_lateness() {
    let base = CausalScenario { launch_micros: 85, collective_micros: None, ..Default::default() };
    let expected_ns = summarize_scenario(base).idle_causes_ns.unwrap()[&IdleCause::LateLaunch];
    for clock_skew_nanos in [-2_000_000, -60_000, 60_000, 2_000_000] {
        let job = summarize_scenario(CausalScenario { clock_skew_nanos, ..base });
        // The bounds include the latency of a launch or of a wake-up.
        assert!((job.ranks[0].clock_skew_ns.unwrap() + clock_skew_nanos).abs() < 15_000);
        assert!(job.notes.iter().any(|note| note.contains("clock")));
        let late_ns = job.idle_causes_ns.unwrap()[&IdleCause::LateLaunch];
        assert!((late_ns - expected_ns).abs() < expected_ns / 20, "{late_ns} of {expected_ns}");
    }
}
