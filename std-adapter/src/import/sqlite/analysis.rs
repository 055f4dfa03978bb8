//! Reads `analysis.db` and `communication_analyzer.db`.

use ascprof_core::time::Nanos;

use super::connection::{ExportedDatabase, SqlValue};
use crate::base::{IndexMap, Result};
use crate::dataset::{
    CommunicationStats, LinkTraffic, OwnedDataset, ReportedCollectiveRow, ReportedLinkRow,
    ReportedStepRow,
};
use crate::import::communication::{
    convert_times, convert_transit, is_total_entry, parse_link_op_type, parse_step_key,
    parse_transport_type, set_traffic,
};
use crate::import::load::RunLoader;
use crate::input::InputPath;

impl RunLoader {
    /// Reads the tables that no device has from another file.
    pub(in crate::import) fn read_analysis_database(&mut self, path: &InputPath) -> Result<()> {
        let device_id = self.get_default_device_id(path);
        let database = ExportedDatabase::open(path, &self.damage)?;
        let dataset = &mut self.dataset;
        if dataset.devices.iter().all(|device| device.reported_steps.is_empty()) {
            read_step_times(&database, device_id, dataset);
        }
        let device_id = dataset.devices.first().map_or(device_id, |device| device.device_id);
        if dataset.devices.iter().all(|device| device.reported_collectives.is_empty()) {
            read_collectives(&database, device_id, dataset);
        }
        if dataset.devices.iter().all(|device| device.reported_links.is_empty()) {
            read_links(&database, device_id, dataset);
        }
        Ok(())
    }
}

fn read_step_times(database: &ExportedDatabase<'_>, default_id: u16, dataset: &mut OwnedDataset) {
    let columns =
        ["deviceId", "step", "computing", "communication", "communication_not_overlapped", "free"];
    database.read_table("StepTraceTime", columns, |[device_id, number, durations @ ..]| {
        let [computing_ns, communication_ns, exposed_communication_ns, idle_ns] =
            durations.map(|value| Some((value.to_real()? * 1e3).round().max(0.0) as i64));
        let row = ReportedStepRow {
            number: number.to_integer(),
            computing_ns: computing_ns?,
            communication_ns: communication_ns?,
            exposed_communication_ns: exposed_communication_ns?,
            idle_ns: idle_ns?,
        };
        let device = dataset.get_or_insert_device(device_id.to_integer().unwrap_or(default_id));
        device.reported_steps.push(row);
        Some(())
    });
}

fn parse_group(hash: SqlValue<'_>) -> Option<u64> {
    hash.to_text()?.parse().ok()
}

/// Converts microseconds, whole and fractional part separately so that no more precision is lost.
fn convert_timestamp(microseconds: f64) -> Nanos {
    let whole = Nanos((microseconds as i64).saturating_mul(1000));
    whole.saturating_add((microseconds.fract() * 1e3).round() as i64)
}

fn read_collectives(database: &ExportedDatabase<'_>, device_id: u16, dataset: &mut OwnedDataset) {
    let mut rows = IndexMap::default();
    let columns = [
        "hccl_op_name",
        "group_name",
        "step",
        "start_timestamp",
        "elapse_time",
        "transit_time",
        "wait_time",
        "synchronization_time",
    ];
    database.read_table("CommAnalyzerTime", columns, |[name, group, step, start, times @ ..]| {
        if !is_total_entry(name.to_text()?) {
            let name = dataset.strings.intern(name.to_text()?);
            let times = convert_times(times.map(|time| time.to_real().unwrap_or(0.0)));
            let cost = CommunicationStats { times, ..CommunicationStats::default() };
            let group = parse_group(group);
            let start = convert_timestamp(start.to_real()?);
            let step = step.to_text().and_then(parse_step_key);
            rows.insert((name, group), ReportedCollectiveRow { name, group, step, start, cost });
        }
        Some(())
    });
    let columns = [
        "hccl_op_name",
        "group_name",
        "transport_type",
        "transit_size",
        "transit_time",
        "package_size",
        "count",
        "total_duration",
    ];
    database.read_table("CommAnalyzerBandwidth", columns, |values| {
        let [name, group, transport_type, size, duration, packets @ ..] = values;
        let name = dataset.strings.find(name.to_text()?);
        if let Some(row) = name.and_then(|name| rows.get_mut(&(name, parse_group(group)))) {
            let transit = convert_transit(size.to_real()?, duration.to_real()?);
            let packets = packets.map(|value| value.to_real().unwrap_or(0.0));
            set_traffic(&mut row.cost, transport_type.to_text()?, transit, [packets]);
        }
        Some(())
    });
    for row in rows.into_values() {
        dataset.get_or_insert_device(device_id).reported_collectives.push(row);
    }
}

fn read_links(database: &ExportedDatabase<'_>, device_id: u16, dataset: &mut OwnedDataset) {
    let columns = [
        "hccl_op_name",
        "group_name",
        "step",
        "src_rank",
        "dst_rank",
        "transport_type",
        "transit_size",
        "transit_time",
    ];
    database.read_table("CommAnalyzerMatrix", columns, |values| {
        let [name, group, step, source, destination, transport_type, size, duration] = values;
        let op_type = parse_link_op_type(name.to_text()?);
        if let Some((op_type, ranks)) =
            op_type.zip(source.to_integer().zip(destination.to_integer()))
        {
            let row = ReportedLinkRow {
                op_type: dataset.strings.intern(&op_type),
                group: parse_group(group),
                step: step.to_text().and_then(parse_step_key),
                ranks,
                traffic: LinkTraffic {
                    transport_type: transport_type.to_text().and_then(parse_transport_type),
                    transit: convert_transit(size.to_real()?, duration.to_real()?),
                },
            };
            dataset.get_or_insert_device(device_id).reported_links.push(row);
        }
        Some(())
    });
}
