//! `analyze`: the wait, transit and bandwidth of collectives.

use crate::common::{ExportedFiles, Fixture, create_exact_setup};
use ascprof_benches::synth::{self, CollectiveSpec, CommunicatorSpec, KernelSpec, TaskType};
use ascprof_core::code::{HcclLinkType, HcclTransportType, RdmaSendType, ReportLevel};
use ascprof_core::record::NO_ID;
use ascprof_core::record::hccl::HcclInfoRecord;
use ascprof_std::analyze;
use ascprof_std::dataset::TransportType;
use ascprof_std::export::Progress;
use serde_json::{Value, json};

const GROUP: CommunicatorSpec<'_> =
    CommunicatorSpec { name: "world", rank: 1, rank_count: 4, stream: 4 };

/// Each transfer is 1.9 MB and takes 102 us. Each notification takes 0.5 us, if no peer is late.
fn create_all_reduce() -> CollectiveSpec<'static> {
    CollectiveSpec::all_reduce(GROUP, 1_900_000)
}

fn run_analyze(fixture: &Fixture) -> ExportedFiles {
    let profile = fixture.profile();
    let directory = tempfile::tempdir().unwrap();
    let files = analyze::write(&profile.view(), directory.path(), &Progress::default()).unwrap();
    ExportedFiles { files: files.into_iter().map(|file| file.path).collect(), directory }
}

/// Returns the members of the JSON `file`, sorted by key. The total is first.
fn read_members(output: &ExportedFiles, file: &str) -> Vec<(String, Value)> {
    let bytes = std::fs::read(output.directory.path().join("analyze").join(file)).unwrap();
    let members: std::collections::BTreeMap<_, _> = serde_json::from_slice(&bytes).unwrap();
    members.into_iter().collect()
}

/// Writes the collective `name`, whose `tasks` run consecutively on the main stream for 1 us each.
fn write_collective_tasks(
    dump: &mut synth::DumpWriter,
    name: &str,
    tasks: &[(&str, HcclInfoRecord)],
) {
    for (start, &(task_name, info)) in (10_000..).step_by(1_000).zip(tasks) {
        let task = dump.enqueue_task(TaskType::RDMA_SEND, GROUP.stream, "", start + 100, start);
        dump.host.write_hccl_info(
            task_name,
            &GROUP,
            HcclInfoRecord { context_id: NO_ID.into(), ..info },
            start + 200,
        );
        dump.host.write_api_call(ReportLevel::HCCL, "master", task_name, start..start + 300);
        dump.device().run_task(task, start + 100_000..start + 101_000);
    }
    dump.host.write_api_call(ReportLevel::NODE, "launch", name, 9_000..50_000);
}

fn create_rdma_send(rdma: RdmaSendType, size: u64) -> (&'static str, HcclInfoRecord) {
    let transport = u32::from(HcclTransportType::RDMA.0).into();
    let rdma = u32::from(rdma.0).into();
    let info = HcclInfoRecord {
        transport_type: transport,
        rdma_type: rdma,
        size: size.into(),
        ..Default::default()
    };
    ("RDMASend", HcclInfoRecord { remote_rank: 9.into(), ..info })
}

fn create_notify_wait() -> (&'static str, HcclInfoRecord) {
    ("Notify_Wait", HcclInfoRecord { rdma_type: NO_ID.into(), ..Default::default() })
}

#[test]
fn splits_collective_into_wait_transit_and_idle_time() {
    // A peer is 6 us late.
    let output = run_analyze(&Fixture::new(create_exact_setup(5), |dump| {
        dump.add_collective(&create_all_reduce(), 100_000..210_000);
    }));
    let [(total, _), (key, run)] = &read_members(&output, "communication.json")[..] else {
        panic!()
    };
    assert_eq!(total, "Total HCCL Operators");
    let (name, group) = key.split_once('@').unwrap();
    assert_eq!(name, format!("hcom_allReduce__{}_0_1", &group[group.len() - 3..]));
    let times = json!({
        "Start Timestamp(us)": 1_767_225_600_000_100.0, "Elapse Time(ms)": 0.11,
        "Transit Time(ms)": 0.102, "Wait Time(ms)": 0.007, "Synchronization Time(ms)": 0.0065,
        "Idle Time(ms)": 0.001, "Wait Time Ratio": 0.0642, "Synchronization Time Ratio": 0.0599,
    });
    assert_eq!(run["Communication Time Info"], times);
    let hccs = json!({
        "Transit Size(MB)": 1.9, "Transit Time(ms)": 0.102, "Bandwidth(GB/s)": 18.6275,
        "Large Packet Ratio": 0.0, "Size Distribution": { "1.9": [1, 0.102] },
    });
    assert_eq!(run["Communication Bandwidth Info"]["HCCS"], hccs);
    // The slave stream's copy within the rank is in the matrix only.
    assert_eq!(run["Communication Bandwidth Info"]["SDMA"]["Transit Size(MB)"], 1.9);
    let matrix = &read_members(&output, "communication_matrix.json")[1].1;
    assert_eq!(matrix["1-1"]["Transport Type"], "LOCAL");
    assert_eq!(matrix["1-2"]["Transport Type"], "HCCS");
    assert_eq!(matrix["1-2"]["Bandwidth(GB/s)"], 18.6275);
}

#[test]
fn sums_planes_links_and_executions() {
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        for (start, link) in (1..=600)
            .map(|n| n * 200_000)
            .zip([HcclLinkType::PCIE, HcclLinkType::UB].iter().cycle())
        {
            let collective =
                CollectiveSpec { uses_contexts: true, link: *link, ..create_all_reduce() };
            dump.add_collective(&collective, start..start + 104_000);
        }
    });
    let total = fixture.profile().view().devices()[0].analysis().total();
    assert_eq!(total.times.transit, 600.0 * 102_000.0);
    assert_eq!(total.traffic[&TransportType::Pcie].transit.bytes, 300 * 3 * 1_900_000);
    assert_eq!(total.traffic[&TransportType::Sdma].transit.bytes, 600 * 3 * 1_900_000);
    assert_eq!(total.routes.into_keys().collect::<Vec<_>>(), [(1, 0), (1, 2), (1, 3)]);
    assert_eq!(read_members(&run_analyze(&fixture), "communication.json").len(), 601);
}

#[test]
fn rdma_transit_ends_with_confirming_task() {
    let payload = create_rdma_send(RdmaSendType::PAYLOAD, 300_000);
    let notify = create_rdma_send(RdmaSendType::NOTIFY, 4);
    let wait = create_notify_wait();
    let tasks = [wait, payload, payload, notify, wait, notify, wait, payload];
    for (name, transit_ns, wait_ns) in [("hcom_allReduce_", 6e3, 1e3), ("hcom_send_", 4e3, 2e3)] {
        let profile =
            Fixture::new(create_exact_setup(5), |dump| write_collective_tasks(dump, name, &tasks))
                .profile();
        let cost = profile.view().devices()[0].analysis().total();
        assert_eq!((cost.times.transit, cost.times.wait), (transit_ns, wait_ns), "{name}");
        // Nothing confirms the last payload.
        let rdma = &cost.traffic[&TransportType::Rdma];
        assert_eq!(
            (rdma.transit.bytes, rdma.large_packet_ratio(TransportType::Rdma)),
            (600_000, 1.0)
        );
        assert_eq!(cost.routes[&(1, 9)].transport_type, Some(TransportType::Rdma));
    }
}

#[test]
fn formats_small_sizes_with_two_digit_exponent() {
    let output = run_analyze(&Fixture::new(create_exact_setup(5), |dump| {
        dump.add_collective(&CollectiveSpec::all_reduce(GROUP, 4), 100_000..110_000);
    }));
    let run = &read_members(&output, "communication.json")[1].1;
    assert_eq!(run["Communication Bandwidth Info"]["HCCS"]["Size Distribution"]["4e-06"][0], 1);
}

#[test]
fn writes_separate_files_for_each_device() {
    let output = run_analyze(&Fixture::new(
        synth::DumpConfig { device_ids: vec![0, 2, 3], ..create_exact_setup(5) },
        |dump| {
            for (device, end) in [(2, 210_000), (3, 220_000)] {
                dump.select_device(device);
                dump.add_collective(&create_all_reduce(), 100_000..end);
            }
        },
    ));
    for (file, elapsed) in [("communication.json", 0.11), ("communication_device_3.json", 0.12)] {
        let run = &read_members(&output, file)[1].1;
        assert_eq!(run["Communication Time Info"]["Elapse Time(ms)"], elapsed);
    }
}

#[test]
fn writes_nothing_without_collectives() {
    let output = run_analyze(&Fixture::new(create_exact_setup(5), |dump| {
        dump.add_kernel(&KernelSpec::cube("MatMul_1", "MatMul"), 2, 100_000..140_000);
    }));
    assert_eq!(output.directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn writes_nothing_at_level_0() {
    let fixture = Fixture::new(synth::DumpConfig { level: 0, ..create_exact_setup(5) }, |dump| {
        dump.add_collective(&create_all_reduce(), 100_000..210_000);
    });
    assert_eq!(fixture.export().events("Communication", "X").len(), 1);
    assert_eq!(run_analyze(&fixture).files.len(), 0);
}

/// Returns `columns` of `table`, with `|` between cells and a space between rows.
#[cfg(feature = "sqlite")]
fn query_rows(database: &rusqlite::Connection, columns: &str, table: &str) -> String {
    let sql = format!("SELECT group_concat(concat_ws('|', {columns}), ' ') FROM {table}");
    database.query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[cfg(feature = "sqlite")]
#[test]
fn database_has_same_values_as_json() {
    let output = run_analyze(&Fixture::new(create_exact_setup(5), |dump| {
        dump.add_collective(&create_all_reduce(), 100_000..210_000);
    }));
    let path = output.directory.path().join("analyze/communication_analyzer.db");
    let database = rusqlite::Connection::open(path).unwrap();
    assert_eq!(
        query_rows(&database, "elapse_time, wait_time, idle_time", "CommAnalyzerTime"),
        "0.11|0.007|0.001"
    );
    assert_eq!(
        query_rows(
            &database,
            "transport_type, bandwidth, package_size, count",
            "CommAnalyzerBandwidth"
        ),
        "HCCS|18.6275|1.9|1 SDMA|18.6275|0|0"
    );
    assert_eq!(
        query_rows(
            &database,
            "src_rank, dst_rank, transport_type, transit_size",
            "CommAnalyzerMatrix"
        ),
        "1|1|LOCAL|1.9 1|2|HCCS|1.9"
    );
}

#[cfg(feature = "sqlite")]
#[test]
fn exports_worker_threads_of_collective() {
    use ascprof_core::record::hccl::WorkerThreadsRecord;
    let fixture = Fixture::new(create_exact_setup(5), |dump| {
        dump.host.thread_id = 70;
        let threads = std::array::from_fn(|index| (71 + index as u32).into());
        dump.host.write_record(ReportLevel::HCCL, "Multi_Thread", 5_000, |header| {
            WorkerThreadsRecord { header, thread_count: 2.into(), threads, ..Default::default() }
        });
    });
    let rows = fixture.export().query("SELECT * FROM COMMUNICATION_THREAD");
    assert_eq!(rows, ["1767225600000005000|70|71", "1767225600000005000|70|72"]);
}
