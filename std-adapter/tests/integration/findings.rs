//! Inputs on which the fuzz targets broke an invariant, each reduced to a minimal case.

use crate::common::Fixture;
use ascprof_benches::synth::DumpConfig;
use ascprof_benches::synth::torch::TorchCaptureWriter;
use ascprof_core::record::system::bus::UnifiedBusRecord;
use ascprof_core::record::system::memory::NpuMemoryRecord;
use ascprof_core::record::units::biu::VectorSample;
use ascprof_std::Profile;
use ascprof_std::damage::Loss;
use ascprof_std::table::Cell;

/// Asserts the value of `column_name` in the first row of the database table `table_name`.
#[track_caller]
fn assert_first_row_cell(
    profile: &Profile,
    table_name: &str,
    column_name: &str,
    expected: Cell<'_>,
) {
    let view = profile.view();
    let table = view.database().into_iter().find(|table| table.name == table_name).unwrap();
    let mut cells = Vec::new();
    for batch in table.batches() {
        batch.append_cells(&mut cells);
    }
    let column_index = table.columns.iter().position(|column| column.name == column_name).unwrap();
    assert_eq!(cells[column_index], expected);
}

#[test]
fn value_above_i64_max_stays_positive_in_numeric_column() {
    let profile = Fixture::new(DumpConfig::new(15), |dump| {
        let max_value = u64::MAX.into();
        let usage = NpuMemoryRecord {
            time_micros: 1_000.into(),
            ddr_bytes: 7.into(),
            hbm_bytes: max_value,
            ..NpuMemoryRecord::default()
        };
        dump.device().append_bytes("npu_mem.data", &usage);
        dump.device().append_bytes(
            "ub.data",
            &UnifiedBusRecord {
                time_micros: 1_000.into(),
                tx_bandwidth: max_value,
                ..UnifiedBusRecord::default()
            },
        );
    })
    .profile();
    assert_first_row_cell(&profile, "NPU_MEM", "ddr", Cell::Integer(7));
    assert_first_row_cell(&profile, "NPU_MEM", "hbm", Cell::Real(u64::MAX as f64));
    assert_first_row_cell(&profile, "UB", "txUdmaBind", Cell::Real(u64::MAX as f64));
}

#[test]
fn reports_empty_parallel_strategy_as_missing_slice() {
    let fixture = Fixture::new(DumpConfig::new(5), |_| {});
    let path = fixture.path.join("device_0/data/Framework.parallel_strategy.0.slice_0");
    std::fs::write(path, "").unwrap();
    let profile = fixture.profile();
    let damage: Vec<_> =
        profile.damage().iter().map(|damage| (damage.loss, damage.count)).collect();
    assert_eq!(damage, [(Loss::MissingSlices, 1)]);
}

#[test]
fn creates_biu_track_for_maximum_group_number() {
    let profile = Fixture::new(DumpConfig::new(7), |dump| {
        dump.device().append_bytes("instr.group_4294967295_aiv1", &VectorSample::default());
    })
    .profile();
    let view = profile.view();
    let name = "aiv1_core8589934616_group4294967295";
    assert!(view.timeline().iter().any(|track| track.process.name == name));
}

#[test]
fn reports_empty_capture_metadata_as_missing_slice() {
    for name in ["profiler_info.json", "profiler_metadata.json"] {
        let fixture = Fixture::write(|parent| {
            TorchCaptureWriter::create(parent, DumpConfig::new(5))?.finish()
        });
        std::fs::write(fixture.path.join(name), "").unwrap();
        let profile = fixture.profile();
        let damage = profile.damage().iter().map(|damage| (damage.loss, damage.count));
        assert_eq!(damage.collect::<Vec<_>>(), [(Loss::MissingSlices, 1)], "{name}");
    }
}
