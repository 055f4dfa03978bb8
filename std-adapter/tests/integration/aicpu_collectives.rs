//! Tests collectives that the AI CPU expands, and collectives fused with computation (MC2).

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::kfc::KfcServer;
use ascprof_benches::synth::{self, CollectiveSpec, CommunicatorSpec, DumpConfig, KernelSpec};
use ascprof_core::code::EngineType;
use ascprof_core::record::kfc::{Mc2CommunicationBody, Mc2ComputeBody, kfc_type};
use ascprof_std::dataset::Activity;
use zerocopy::transmute;

const GROUP: CommunicatorSpec<'_> =
    CommunicatorSpec { name: "world", rank: 1, rank_count: 4, stream: 4 };
const SERVER: KfcServer = KfcServer { kernel_stream: 20, main_stream: 30 };

/// Each transfer is 190 kB and takes 12 us.
fn create_all_reduce() -> CollectiveSpec<'static> {
    CollectiveSpec::all_reduce(GROUP, 190_000)
}

/// Writes an ordinary collective, a replayed expanded one and another ordinary one, in one group.
fn write_expanded_collectives(dump: &mut synth::DumpWriter) {
    dump.host.write_communicator_info(&GROUP, SERVER, 1_000);
    dump.add_collective(&create_all_reduce(), 100_000..120_000);
    let tasks = dump.launch_expanded_collective(&create_all_reduce(), SERVER, 200_000);
    dump.run_expanded_collective(&create_all_reduce(), SERVER, tasks, 200_000..230_000);
    dump.run_expanded_collective(&create_all_reduce(), SERVER, tasks, 300_000..340_000);
    dump.add_collective(&create_all_reduce(), 400_000..420_000);
}

/// Writes two fused operators. Each computes for the first 10 us of its KFC kernel's 30 us.
fn write_fused_operators(dump: &mut synth::DumpWriter) {
    dump.host.write_communicator_info(&GROUP, SERVER, 1_000);
    dump.add_collective(&create_all_reduce(), 20_000..40_000);
    let computing = KernelSpec::cube("MatmulAllReduce_1", "MatmulAllReduce");
    let kfc_kernel =
        KernelSpec { name: "MatmulAllReduceServer", engine: EngineType::AI_CPU, ..computing };
    for start in [100_000, 200_000] {
        let server = dump.launch_kernel(&kfc_kernel, SERVER.kernel_stream, start);
        let kernel = dump.add_kernel(&computing, 2, start..start + 10_000);
        dump.run_fused_collective(&create_all_reduce(), SERVER, server, start..start + 30_000);

        let device = dump.device();
        let times = [0, 1, 2, 3, 4, 28, 30]
            .map(|micros| device.convert_to_ticks(start + micros * 1_000).into());
        let ids = device.pack_ids(server).into();
        let turn = Mc2CommunicationBody {
            timestamps: times,
            packed_ids: ids,
            round_count: 1,
            ..Default::default()
        };
        device.write_aicpu_record(kfc_type::MC2_COMMUNICATION, transmute!(turn), start + 30_000);
        let times = [times[0], times[1], times[4]];
        let ids = device.pack_ids(kernel).into();
        let turn = Mc2ComputeBody {
            timestamps: times,
            packed_ids: ids,
            round_count: 1,
            ..Default::default()
        };
        device.write_aicpu_record(kfc_type::MC2_COMPUTE, transmute!(turn), start + 30_000);
    }
}

/// Returns the microseconds of computing, communication and exposed communication.
fn measure_overlap(fixture: &Fixture) -> [i64; 3] {
    let profile = fixture.profile();
    let view = profile.view();
    [Activity::Computing, Activity::Communication, Activity::ExposedCommunication].map(|activity| {
        let intervals = view.devices()[0].overlap().get_intervals(activity).iter();
        intervals.map(|interval| interval.end.duration_since(interval.start)).sum::<i64>() / 1_000
    })
}

#[test]
fn numbers_expanded_collective_with_ordinary_ones_of_its_group() {
    let fixture = Fixture::new(create_exact_setup(5), write_expanded_collectives);
    let output = fixture.export();
    let rows = output.read_csv("op_summary");
    let runs = rows.iter().filter(|row| row["Task Type"] == "COMMUNICATION").map(|row| {
        let name = &row["Op Name"];
        format!("{} {}", &name[name.len() - 3..], row["Task Duration(us)"])
    });
    assert_eq!(Vec::from_iter(runs), ["0_1 20.000", "1_1 30.000", "1_2 40.000", "2_1 20.000"]);
    assert_eq!(output.column("communication_statistic", "Count"), ["4"]);
    // The KFC kernel does not count as computing.
    assert_eq!(measure_overlap(&fixture), [0, 110, 110]);
}

#[test]
fn attributes_kfc_task_traffic_to_expanded_collective() {
    for platform in [5, 15] {
        let profile =
            Fixture::new(create_exact_setup(platform), write_expanded_collectives).profile();
        let runs = profile.view().devices()[0].analysis().runs;
        let sent_bytes = runs.iter().map(|run| run.cost.routes[&(1, 2)].transit.bytes);
        assert_eq!(Vec::from_iter(sent_bytes), [190_000; 4], "platform {platform}");
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn numbers_kfc_planes_after_host_plane() {
    let output = Fixture::new(create_exact_setup(5), write_expanded_collectives).export();
    let sql = "SELECT planeId, count(*), sum(isMaster) FROM COMMUNICATION_TASK_INFO
        JOIN COMMUNICATION_OP USING (opId) WHERE retry GROUP BY planeId";
    assert_eq!(output.query(sql), ["0|4|4", "1|12|10", "2|2|0"]);
    let sql = "SELECT value FROM COMMUNICATION_SCHEDULE_TASK_INFO JOIN STRING_IDS ON id = name";
    assert_eq!(output.query(sql), ["hcom_allReduce_AicpuKernel"]);
}

#[test]
fn matches_task_infos_when_task_ids_are_reused() {
    let profile = Fixture::new(create_exact_setup(5), |dump| {
        dump.host.write_communicator_info(&GROUP, SERVER, 1_000);
        for (count, start) in [(1_000, 100_000), (2_000, 200_000)] {
            let collective = CollectiveSpec::all_reduce(GROUP, count);
            dump.device().set_next_task_id(SERVER.main_stream, 1);
            let tasks = dump.launch_expanded_collective(&collective, SERVER, start);
            dump.run_expanded_collective(&collective, SERVER, tasks, start..start + 30_000);
        }
    })
    .profile();
    let runs = profile.view().devices()[0].analysis().runs;
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| run.cost.routes[&(1, 2)].transit.bytes)),
        [1_000, 2_000]
    );
}

#[test]
fn overlaps_communication_and_computing_of_fused_operator() {
    let fixture = Fixture::new(create_exact_setup(5), write_fused_operators);
    // Each fused collective takes 27 us, and starts 1 us after its KFC kernel.
    assert_eq!(measure_overlap(&fixture), [20, 20 + 2 * 27, 20 + 2 * 18]);
    let output = fixture.export();
    assert_eq!(output.column("communication_statistic", "Count"), ["1"]);
    let events = output.events("Communication", "X");
    let names = events.iter().filter_map(|event| event["name"].as_str());
    let fused = names.filter_map(|name| name.strip_prefix("MatmulAllReduceServer_"));
    assert_eq!(Vec::from_iter(fused.map(|name| &name[4..])), ["0_1", "1_1"]);
    let rows = output.events("Communication", "M");
    assert!(rows.iter().any(|row| row["args"]["name"] == "Group world Aicpu Communication"));
}

#[test]
fn omits_fused_collective_from_op_summary() {
    let types = Fixture::new(create_exact_setup(5), write_fused_operators)
        .export()
        .column("op_summary", "Task Type");
    assert_eq!(types.iter().filter(|kind| *kind == "COMMUNICATION").count(), 1);
}

#[test]
fn shows_turn_phases_on_stream_of_their_kernel() {
    let events = Fixture::new(create_exact_setup(5), write_fused_operators)
        .export()
        .events("Ascend Hardware", "X");
    for (name, stream, micros) in [("TaskExecute 0", 20, 24.0), ("Compute 0", 2, 3.0)] {
        let phase = events.iter().find(|event| event["name"] == name).unwrap();
        assert_eq!((phase["tid"].as_u64(), phase["dur"].as_f64()), (Some(stream), Some(micros)));
    }
}

#[test]
fn computes_same_overlap_at_level_0() {
    for fill in [write_expanded_collectives, write_fused_operators] {
        let [level_0, level_1] =
            [0, 1].map(|level| Fixture::new(DumpConfig { level, ..create_exact_setup(5) }, fill));
        assert_eq!(measure_overlap(&level_0), measure_overlap(&level_1));
    }
}

#[test]
fn links_kfc_kernels_per_device() {
    let fixture =
        Fixture::new(DumpConfig { device_ids: vec![0, 1], ..create_exact_setup(5) }, |dump| {
            write_expanded_collectives(dump);
            dump.select_device(1);
            dump.host.thread_id += 1;
            dump.host.current_time = 0;
            write_fused_operators(dump);
        });
    let profile = fixture.profile();
    let view = profile.view();
    let counts = view.devices().iter().map(|device| device.analysis().runs.len());
    assert_eq!(Vec::from_iter(counts), [4, 3]);
}
