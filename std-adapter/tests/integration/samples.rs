//! Sample-based collection.

use std::time::Duration;

use ascprof_benches::synth::{DumpConfig, MetricConfig, TaskType};
use ascprof_core::pmu::PmuCounters;
use ascprof_std::{Export, Selection};

use crate::common::{Fixture, create_exact_setup};

/// Creates a dump with two cube cores and a vector core at 1 GHz, sampled after 10 and after 30 ms.
fn create_fixture(platform: u8, [cube_file, vector_file]: [&str; 2], scalar_event: u16) -> Fixture {
    let mut setup = DumpConfig {
        metrics: Some(MetricConfig::new("PipeUtilization", &[scalar_event])),
        ..create_exact_setup(platform)
    };
    setup.hardware.core_megahertz = 1000;
    for key in ["ai_core_profiling_mode", "aiv_profiling_mode"] {
        setup.sample_overrides.insert(key.into(), "sample-based".into());
    }
    Fixture::new(setup, |dump| {
        dump.add_task(TaskType::EVENT_RECORD, 2, 25_000_000..25_001_000);
        let samples =
            [(0, 10, 5, 1), (1, 10, 10, 5), (40, 10, 4, 3), (0, 30, 5, 3), (1, 30, 10, 5)];
        for (core, millis, cycles, scalar) in samples {
            let counters =
                PmuCounters { cycles: cycles * 1_000_000, counts: [scalar * 1_000_000; 10] };
            let file = if core == 40 { vector_file } else { cube_file };
            dump.device().write_core_sample(file, core, &counters, millis * 1_000_000);
        }
    })
}

#[test]
fn exports_same_tables_and_track_for_every_scheduler() {
    let legacy_files = ["aicore.data", "aiVectorCore.data"];
    let stars_files = ["ffts_profile.data"; 2];
    for (platform, files, event) in
        [(4, legacy_files, 0x9), (5, stars_files, 0x9), (15, stars_files, 0x1)]
    {
        let exported = create_fixture(platform, files, event).export();
        assert_eq!(
            exported.column("ai_core_utilization", "Core ID"),
            ["Core0", "Core1", "Average"]
        );
        assert_eq!(
            exported.column("ai_core_utilization", "scalar_ratio"),
            ["0.400", "0.500", "0.450"]
        );
        assert_eq!(
            exported.column("ai_vector_core_utilization", "scalar_ratio"),
            ["0.750", "0.750"]
        );
        let events = exported.events("AI Core Utilization", "C");
        let usage: Vec<_> =
            events.iter().filter_map(|event| event["args"]["Utilization(%)"].as_f64()).collect();
        assert_eq!(usage, [50.0, 25.0, 100.0, 50.0, 75.0, 37.5]);
        #[cfg(feature = "sqlite")]
        {
            let timeline = "SELECT timestampNs, usage FROM SAMPLE_PMU_TIMELINE WHERE coreId = 40";
            assert_eq!(exported.query(timeline), ["1767225600010000000|40"]);
            let summary = "SELECT value FROM SAMPLE_PMU_SUMMARY WHERE coreId = 0";
            assert_eq!(exported.query(summary), ["10000000", "0.4"]);
        }
    }
}

#[test]
fn sums_only_selected_samples() {
    let mut selection = Selection::default();
    selection.window = Some(Duration::from_millis(20)..Duration::MAX);
    let exported =
        create_fixture(0, ["aicore.data"; 2], 0x9).export_with(&Export::default(), &selection);
    assert_eq!(exported.column("ai_core_utilization", "scalar_ratio"), ["0.600", "0.500", "0.550"]);
}
