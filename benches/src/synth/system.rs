//! Writers of the device's memory, bus and network samplers.
//!
//! ```
//! use ascprof_benches::synth::system::Sampler;
//!
//! let parent = tempfile::tempdir()?;
//! let path = Sampler::from_name("hbm").expect("`hbm` should be in `SAMPLERS`").write_dump(parent.path(), 100)?;
//! let samples = std::fs::read(path.join("device_0/data/hbm.data.0.slice_0"))?;
//! assert_eq!(samples.len(), 100 * 8 * 24);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::array::from_fn;
use std::io;
use std::path::{Path, PathBuf};

use ascprof_core::record::NO_ID;
use ascprof_core::record::power::PowerChangeBatch;
use ascprof_core::record::stars::{MAGIC, StarsHeader};
use ascprof_core::record::system::bus::{PcieRecord, QosRecord, UnifiedBusRecord};
use ascprof_core::record::system::memory::{
    DdrRecord, HbmRecordV2, LlcRecordV2, ModuleMemoryRecord, NpuMemoryRecord, TrafficRecord,
};
use ascprof_core::record::system::soc::{
    DieTransferBody, DieValuesBody, SioBody, SocPmuRecord, SocPmuRecordV6, SocSample,
    UnitValuesBody, soc_type, unit_type,
};
use zerocopy::{IntoBytes, transmute};

use super::metadata::{DEVICE_UPTIME, HOST_UPTIME};
use super::{DumpConfig, DumpWriter, KernelSpec, START_TIME};

/// The interval between samples, and before the first. It is a multiple of 256, so that msprof's
/// doubles represent the times exactly.
pub const SAMPLE_PERIOD_NANOS: u64 = 1_024_000;

/// One source in one of its layouts.
pub struct Sampler {
    /// The source's name, with a suffix for each further layout.
    pub name: &'static str,
    /// A platform that has the layout.
    pub platform: u8,
    /// Its keys in `sample.json`.
    settings: &'static [(&'static str, &'static str)],
    write_sample: fn(&mut DumpWriter, SamplePoint),
}

const HBM_SETTINGS: &[(&str, &str)] = &[("hbm_profiling_events", "read,write")];
const QOS_SETTINGS: &[(&str, &str)] = &[("qosEvents", "0:OTHERS,1:AIC_DAT")];
const SOC_PMU_SETTINGS: &[(&str, &str)] = &[
    ("npuEvents", "SMMU:0x2,0x8a,0x8c,0x8d"),
    ("l2CacheTaskProfilingEvents", "0x00,0x81,0x82,0x83,0x74,0x75"),
];

/// Every sampler that can be written.
pub const SAMPLERS: &[Sampler] = &[
    Sampler::new("hbm", 5, HBM_SETTINGS, write_hbm),
    Sampler::new("hbm_v2", 5, HBM_SETTINGS, write_hbm),
    Sampler::new("ddr", 4, &[], write_ddr),
    Sampler::new("llc", 5, &[("llc_profiling", "read")], write_llc),
    Sampler::new("llc_v2", 5, &[("llc_profiling", "write")], write_llc),
    Sampler::new("llc_310", 0, &[("llc_profiling", "bandwidth")], write_llc_text),
    Sampler::new("llc_310_capacity", 0, &[("llc_profiling", "capacity")], write_llc_text),
    Sampler::new("npu_mem", 5, &[], write_memory),
    Sampler::new("npu_mem_v2", 5, &[], write_memory),
    Sampler::new("npu_module_mem", 5, &[], write_module_memory),
    Sampler::new("pcie", 5, &[], write_pcie),
    Sampler::new("pcie_910", 1, &[], write_pcie),
    Sampler::new("hccs", 5, &[], write_hccs),
    Sampler::new("ub", 15, &[], write_ub),
    Sampler::new("nic", 5, &[], |dump, point| write_port(dump, point, "nic.data")),
    Sampler::new("roce", 5, &[], |dump, point| write_port(dump, point, "roce.data")),
    Sampler::new("netdev_stats", 5, &[], write_netdev_stats),
    Sampler::new("qos", 5, QOS_SETTINGS, write_qos),
    Sampler::new("dvpp", 5, &[], write_dvpp),
    Sampler::new("dvpp_310", 0, &[], write_dvpp),
    Sampler::new("stars_soc_profile", 5, &[], write_soc),
    Sampler::new("stars_soc_profile_v6", 15, QOS_SETTINGS, write_soc_v6),
    Sampler::new("socpmu", 5, SOC_PMU_SETTINGS, write_soc_pmu),
    Sampler::new("socpmu_v6", 15, SOC_PMU_SETTINGS, write_soc_pmu),
    Sampler::new("voltage", 5, &[], write_voltage),
];

impl Sampler {
    const fn new(
        name: &'static str,
        platform: u8,
        settings: &'static [(&'static str, &'static str)],
        write_sample: fn(&mut DumpWriter, SamplePoint),
    ) -> Self {
        Self { name, platform, settings, write_sample }
    }

    /// Returns the entry of [`SAMPLERS`] with this `name`.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        SAMPLERS.iter().find(|sampler| sampler.name == name)
    }

    /// Builds the configuration that enables this sampler.
    pub fn create_config(&self) -> DumpConfig {
        let mut setup = DumpConfig::new(self.platform);
        setup
            .sample_overrides
            .extend(self.settings.iter().map(|&(key, value)| (key.into(), value.into())));
        if self.name.ends_with("_v2") {
            setup.info_overrides.insert("version".into(), "2.0".into());
        }
        setup
    }

    /// Appends `count` samples of every unit to `dump`, which must use [`Sampler::create_config`].
    pub fn write_samples(&self, dump: &mut DumpWriter, count: u64) {
        for number in 1..=count {
            let ticks = dump.device().convert_to_ticks(number * SAMPLE_PERIOD_NANOS);
            let load = 1 + (number as u32 - 1) % 4;
            (self.write_sample)(dump, SamplePoint { number, ticks, load });
        }
    }

    /// Writes a dump of `count` samples under `parent`, and returns its directory.
    pub fn write_dump(&self, parent: &Path, count: u64) -> io::Result<PathBuf> {
        let mut dump = DumpWriter::create(parent, self.create_config())?;
        self.write_samples(&mut dump, count);
        dump.finish()
    }
}

#[derive(Clone, Copy)]
struct SamplePoint {
    /// The 1-based sample number.
    number: u64,
    ticks: u64,
    /// Cycles through 1 to 4, and scales every value that is not cumulative.
    load: u32,
}

impl SamplePoint {
    fn nanos(self) -> u64 {
        self.number * SAMPLE_PERIOD_NANOS
    }

    fn micros(self) -> u64 {
        self.nanos() / 1000
    }

    fn epoch_nanos(self) -> u64 {
        START_TIME.0 as u64 + self.nanos()
    }

    /// Formats the device's uptime as in its text files.
    fn format_uptime(self) -> String {
        let uptime = DEVICE_UPTIME + self.nanos();
        format!("{}:{:09}", uptime / 1_000_000_000, uptime % 1_000_000_000)
    }

    /// Returns the first `N` multiples of `step * load`.
    fn generate_ramp<T: From<u32>, const N: usize>(self, step: u32) -> [T; N] {
        from_fn(|index| (self.load * step * (index as u32 + 1)).into())
    }
}

fn is_version_2(dump: &DumpWriter) -> bool {
    dump.setup.info_overrides.get("version").is_some_and(|version| version == "2.0")
}

fn write_hbm(dump: &mut DumpWriter, point: SamplePoint) {
    for (event, unit) in (0..8).map(|series| (series / 4, series % 4)) {
        let count = u64::from(32_768 * point.load * (unit + 1) / (event + 1)).into();
        let event = event.into();
        let unit = unit.into();
        if is_version_2(dump) {
            let record = HbmRecordV2 {
                time: point.epoch_nanos().into(),
                event_count: count,
                event,
                unit,
                ..Default::default()
            };
            dump.device().append_bytes("hbm.data", &record);
        } else {
            dump.device().append_bytes(
                "hbm.data",
                &TrafficRecord {
                    time_micros: point.micros().into(),
                    event_count: count,
                    event,
                    unit,
                },
            );
        }
    }
}

fn write_ddr(dump: &mut DumpWriter, point: SamplePoint) {
    for (event, unit) in (0..4).map(|series| (series / 2, series % 2)) {
        let micros = (point.micros() as u32).into();
        let count = (16_384 * point.load / (event + 1)).into();
        let record = DdrRecord {
            time_micros: micros,
            event_count: count,
            event: event.into(),
            unit: unit.into(),
            master_id: NO_ID.into(),
        };
        dump.device().append_bytes("ddr.data", &record);
    }
}

fn write_llc(dump: &mut DumpWriter, point: SamplePoint) {
    let counts_writes = dump.setup.sample_overrides["llc_profiling"] == "write";
    let counts =
        [(0, 192), (1, 64), (2, 10), (0x13, 20), (0x20, 150), (0x22, 30), (0x34, 50), (0x36, 40)];
    for (unit, (event, count)) in (0..2).flat_map(|unit| counts.map(|count| (unit, count))) {
        // Except for the two command events, a write event's code is that of the read plus 1.
        let event = (event + u32::from(counts_writes && event > 1)).into();
        let count = count * point.load * (unit + 1);
        let unit = unit.into();
        if is_version_2(dump) {
            let record = LlcRecordV2 {
                time: point.epoch_nanos().into(),
                event_count: count.into(),
                event,
                unit,
                ..Default::default()
            };
            dump.device().append_bytes("llc.data", &record);
        } else {
            let record = TrafficRecord {
                time_micros: point.micros().into(),
                event_count: u64::from(count).into(),
                event,
                unit,
            };
            dump.device().append_bytes("llc.data", &record);
        }
    }
}

fn write_llc_text(dump: &mut DumpWriter, point: SamplePoint) {
    let mut events = Vec::new();
    if dump.setup.sample_overrides["llc_profiling"] == "capacity" {
        events.extend((0..8).map(|cpu| (format!("dsid{cpu}"), 1024 * (cpu + 1))));
    } else {
        for (direction, divisor) in [("read", 1), ("write", 2)] {
            for (kind, count) in [("allocate", 3072), ("noallocate", 1024), ("hit", 2048)] {
                events.push((format!("{direction}_{kind}"), count / divisor));
            }
        }
    }
    let seconds = point.nanos() as f64 / 1e9;
    for (event, base_count) in events {
        let count = base_count * point.load;
        let line = format!("{seconds:16.9} {count:18}      hisi_l3c0_1/{event}/\n");
        dump.device().append_bytes("llc.data", line.as_str());
    }
}

fn write_memory(dump: &mut DumpWriter, point: SamplePoint) {
    for (owner, file) in (0..).zip(["npu_mem.app", "npu_mem.data"]) {
        let [ddr, hbm] = point.generate_ramp::<u64, 2>((owner + 1) << 20).map(From::from);
        let mut record = NpuMemoryRecord {
            scope: owner.into(),
            ddr_bytes: ddr,
            hbm_bytes: hbm,
            ..Default::default()
        };
        if is_version_2(dump) {
            record.time_micros_v2 = point.micros().into();
        } else {
            record.time_micros = (point.micros() as u32).into();
        }
        dump.device().append_bytes(file, &record);
    }
}

fn write_module_memory(dump: &mut DumpWriter, point: SamplePoint) {
    let time = dump.host.convert_to_ticks(point.nanos()).into();
    for (module, bytes) in [3, 7, 33].into_iter().zip(point.generate_ramp::<u64, 3>(1 << 20)) {
        let record = ModuleMemoryRecord {
            module_id: module.into(),
            time,
            reserved_bytes: bytes.into(),
            ..Default::default()
        };
        dump.device().append_bytes("npu_module_mem.data", &record);
    }
}

fn write_pcie(dump: &mut DumpWriter, point: SamplePoint) {
    let statistics =
        point.generate_ramp::<u32, 7>(100).map(|mean| [mean / 2, mean * 2, mean].map(From::from));
    let record = PcieRecord {
        uptime_nanos: (DEVICE_UPTIME + point.nanos()).into(),
        statistics,
        ..Default::default()
    };
    dump.device().append_bytes("pcie.data", &record);
}

fn write_ub(dump: &mut DumpWriter, point: SamplePoint) {
    let [received, sent] = point.generate_ramp::<u64, 2>(100).map(From::from);
    for port in [0, 12].map(From::from) {
        let record = UnifiedBusRecord {
            port_id: port,
            time_micros: point.micros().into(),
            rx_bandwidth: received,
            tx_bandwidth: sent,
            ..Default::default()
        };
        dump.device().append_bytes("ub.data", &record);
    }
}

fn write_qos(dump: &mut DumpWriter, point: SamplePoint) {
    let record = QosRecord {
        time: point.ticks.into(),
        bandwidths: point.generate_ramp(100),
        ..Default::default()
    };
    dump.device().append_bytes("qos.data", &record);
}

/// Appends a line of `values` to `file`, preceded by `header` for the first sample.
fn write_line(dump: &mut DumpWriter, point: SamplePoint, file: &str, header: &str, values: &str) {
    let header = if point.number == 1 { header } else { "" };
    dump.device()
        .append_bytes(file, format!("{header}{} {values}\n", point.format_uptime()).as_str());
}

fn join_numbers(numbers: impl IntoIterator<Item = u64>) -> String {
    let fields: Vec<_> = numbers.into_iter().map(|number| number.to_string()).collect();
    fields.join(" ")
}

fn write_hccs(dump: &mut DumpWriter, point: SamplePoint) {
    let total = point.number * point.number;
    write_line(
        dump,
        point,
        "hccs.data",
        "timestamp tx rx\n",
        &join_numbers([total << 20, total << 19]),
    );
}

/// The port receives a million 1 KiB packets per second, and sends half as many.
fn write_port(dump: &mut DumpWriter, point: SamplePoint, file: &str) {
    let header = "timestamp bandwidth rxPacket/s rxByte/s rxPackets rxBytes rxErrors rxDropped \
                   txPacket/s txByte/s txPackets txBytes txErrors txDropped funcId\n";
    let received = format_traffic(point, 1_000_000);
    let sent = format_traffic(point, 500_000);
    write_line(dump, point, file, header, &format!("100000 {received} {sent} 0"));
}

fn format_traffic(point: SamplePoint, packet_rate: u64) -> String {
    let packets = packet_rate * point.micros() / 1_000_000;
    let errors = packets / 128;
    let dropped = packets / 64;
    join_numbers([packet_rate, packet_rate << 10, packets, packets << 10, errors, dropped])
}

fn write_netdev_stats(dump: &mut DumpWriter, point: SamplePoint) {
    let totals = join_numbers((1..=15).map(|column| column * 1024 * point.number));
    let line = format!("{} {totals}\n", HOST_UPTIME + point.nanos());
    dump.device().append_bytes("netdev_stats.data", line.as_str());
}

fn write_dvpp(dump: &mut DumpWriter, point: SamplePoint) {
    let id = if dump.setup.chip.platform == 0 { "" } else { "1 " };
    let SamplePoint { number, load, .. } = point;
    let values = format!(
        "{id}4 2 {} {} {}% 500 3 {}% 160 1",
        number * 500,
        number * 3,
        10 * load,
        20 * load
    );
    write_line(dump, point, "dvpp.data", "timestamp engine_type engine_id all_time\n", &values);
}

fn write_soc_sample(
    dump: &mut DumpWriter,
    point: SamplePoint,
    func: u8,
    origin: u8,
    body: [u8; 48],
) {
    let bits = (u16::from(origin) << 10 | u16::from(func)).into();
    let head = StarsHeader { bits, magic: MAGIC.into(), ..Default::default() };
    dump.device().append_bytes(
        "stars_soc_profile.data",
        &SocSample { header: head, time: point.ticks.into(), body },
    );
}

fn encode_levels(point: SamplePoint, unit: u16, step: u32) -> [u8; 48] {
    let values = point.generate_ramp::<u64, 4>(step).map(From::from);
    transmute!(UnitValuesBody { unit_id: unit.into(), values, ..Default::default() })
}

fn encode_words(point: SamplePoint, step: u32) -> [u8; 48] {
    transmute!(DieValuesBody { values: point.generate_ramp(step), ..Default::default() })
}

fn write_soc(dump: &mut DumpWriter, point: SamplePoint) {
    for unit in 0..2 {
        let levels = encode_levels(point, unit, u32::from(unit) + 1);
        write_soc_sample(dump, point, soc_type::ACCELERATOR, 0, levels);
        let bytes = point.generate_ramp(1 << (20 + unit));
        let sio = SioBody { die_id: unit.into(), byte_counts: bytes, ..Default::default() };
        write_soc_sample(dump, point, soc_type::SIO, 0, transmute!(sio));
    }
    write_soc_sample(dump, point, soc_type::BANDWIDTH, 0, encode_levels(point, 0, 0x29));
    write_soc_sample(
        dump,
        point,
        soc_type::TRANSFER,
        SocSample::PA_LINK,
        encode_levels(point, 3, 100),
    );
    write_soc_sample(
        dump,
        point,
        soc_type::TRANSFER,
        SocSample::PCIE,
        encode_levels(point, 5, 1000),
    );
}

fn write_soc_v6(dump: &mut DumpWriter, point: SamplePoint) {
    for die in 0..2 {
        write_soc_sample(dump, point, soc_type::QOS, die, encode_words(point, 100 << die));
        write_soc_sample(dump, point, soc_type::SIO, 2 * die, encode_words(point, 1 << (20 + die)));
        write_soc_sample(dump, point, soc_type::LOW_POWER, die, encode_words(point, 50 << 16));
    }
    let [written, read] = point.generate_ramp::<u64, 2>(100).map(From::from);
    let transfer =
        DieTransferBody { write_bandwidth: written, read_bandwidth: read, ..Default::default() };
    write_soc_sample(dump, point, soc_type::TRANSFER, 1, transmute!(transfer));
}

/// Only the first sample has its kernel in the dump.
fn write_soc_pmu(dump: &mut DumpWriter, point: SamplePoint) {
    if point.number == 1 {
        dump.add_kernel(
            &KernelSpec::cube("MatMul_1", "MatMul"),
            2,
            point.nanos()..point.nanos() + 40_000,
        );
    }
    let has_wide_ids = dump.setup.chip.has_wide_ids();
    let counts =
        [25, 200, 100, 75, 20, 10, 0, 0].map(|count: u64| (count * u64::from(point.load)).into());
    let mut units = vec![unit_type::SMMU, unit_type::PAGE_FAULTS];
    if has_wide_ids {
        units.push(unit_type::HOME_AGENT);
    }
    let stream = 2.into();
    let task = point.number as u32;
    for unit in units {
        let unit = unit.into();
        let narrow = SocPmuRecord {
            unit,
            stream_id: stream,
            task_id: (task as u16).into(),
            event_counts: counts,
            ..Default::default()
        };
        let v6 = SocPmuRecordV6 {
            unit,
            stream_id: stream,
            task_id: task.into(),
            event_counts: counts,
            ..Default::default()
        };
        dump.device().append_bytes(
            "socpmu.data",
            if has_wide_ids { v6.as_bytes() } else { narrow.as_bytes() },
        );
    }
}

fn write_voltage(dump: &mut DumpWriter, point: SamplePoint) {
    for quantity in [PowerChangeBatch::CORE_VOLTAGE, PowerChangeBatch::BUS_VOLTAGE] {
        let mut batch = PowerChangeBatch {
            change_count: 1.into(),
            quantity: quantity.into(),
            ..Default::default()
        };
        batch.changes[0].time = point.ticks.into();
        batch.changes[0].value = (700 + 100 * quantity + 10 * point.load).into();
        dump.device().append_bytes("lpmInfoConv.data", &batch);
    }
}
