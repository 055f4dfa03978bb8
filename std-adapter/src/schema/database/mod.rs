//! The tables of msprof's database. Times are nanoseconds, and names are ids in `STRING_IDS`.

mod communication;
pub(crate) mod constants;
mod tasks;

use ascprof_core::record::NO_ID;

use crate::base::damage::Damage;
use crate::base::{StringId, Strings};
use crate::dataset::Activity;
use crate::dump::TorchCapture;
use crate::model::{MarkApi, encode_mark_connection_id};
use crate::select::{DeviceView, LinkedView};
use crate::table::{Cell, Column, ColumnKind, Table, table};

/// The string constants that the database refers to by id.
const LABELS: [&str; 2] = ["", "MsTx"];

pub(crate) fn intern_labels(strings: &mut Strings) {
    for label in LABELS {
        strings.intern(label);
    }
}

fn find_label(view: &LinkedView<'_>, label: &str) -> Option<StringId> {
    view.linked.strings.find(label)
}

pub(crate) fn declare_tables<'a>(
    view: &'a LinkedView<'_>,
    damage_list: &'a [Damage],
) -> Vec<Table<'a>> {
    let mut tables = constants::declare_tables();
    tables.extend(declare_session_tables(view));
    tables.extend([
        declare_string_ids(view),
        declare_cann_api(view),
        declare_mstx_events(view),
        declare_damage(view, damage_list),
    ]);
    tables.extend(tasks::declare_host_tables(view));
    let mut first_operator_id = 0;
    for device in &view.devices {
        tables.extend(tasks::declare_device_tables(view, device));
        tables.extend(communication::declare_tables(device, first_operator_id));
        tables.push(declare_aicore_freq(device));
        first_operator_id += device.device.hccl_operators.len();
    }
    tables.extend(declare_overlap_analysis(view));
    tables
}

fn declare_string_ids<'a>(view: &'a LinkedView<'_>) -> Table<'a> {
    let strings = &view.linked.strings;
    let columns = vec![Column::new("id", ColumnKind::Key), Column::new("value", ColumnKind::Text)];
    Table::new("STRING_IDS", columns, strings.iter().len(), |id, cells| {
        cells.extend([Cell::Integer(id as i64), Cell::Text(strings.get_by_index(id))]);
    })
}

fn declare_session_tables<'a>(view: &'a LinkedView<'_>) -> [Table<'a>; 4] {
    let main_directory = view.linked.dump.primary_directory();
    let mut chips: Vec<_> = view
        .devices
        .iter()
        .map(|device| (i32::from(device.id()), device.directory().chip.name))
        .collect();
    if chips.is_empty() {
        chips.push((-1, None));
    }
    // msprof leaves the rank for the framework's profiler to fill in.
    let rank = view.linked.dump.capture().and_then(TorchCapture::rank).map_or(-1, i64::from);
    [
        table!("SESSION_TIME_INFO", directory in [main_directory], {}
            "startTimeNs": Time = directory.start_time,
            "endTimeNs": Time = directory.end_time,
        ),
        table!("HOST_INFO", directory in [main_directory], {
            let [host_uid, host_name] = ["hostUid", "hostname"].map(|key| directory.info.root()[key].as_str().map(Cell::Text));
        }
            "hostUid": Text = host_uid.unwrap_or(directory.info.get_number::<u64>("hostUid").unwrap_or(0).into()),
            "hostName": Text = host_name,
        ),
        table!("NPU_INFO", &(id, name) in chips.clone(), {}
            "id": Integer = id,
            "name": Text = name.unwrap_or("UNKNOWN"),
        ),
        table!("RANK_DEVICE_MAP", &(id, _) in chips, {} "rankId": Integer = rank, "deviceId": Integer = id,),
    ]
}

/// Packs `pid` and `thread` into a `globalTid`.
pub(crate) fn encode_global_thread_id(pid: u32, thread: u32) -> u64 {
    u64::from(pid) << 32 | u64::from(thread)
}

fn declare_cann_api<'a>(view: &'a LinkedView<'_>) -> Table<'a> {
    let calls = &view.linked.host.calls;
    let pid = view.linked.dump.pid();
    let clock = view.linked.dump.primary_directory().clock;
    let call_ids = view.calls();
    table!("CANN_API", index < call_ids.len(), {
        let id = call_ids.get(index);
        let call = calls.get(id);
        let call_type = calls.get_type(id);
    }
        "startNs": Time = clock.convert_timestamp(call.start),
        "endNs": Time = clock.convert_timestamp(call.end),
        "type": Integer = call_type.level.0,
        "globalTid": Integer = encode_global_thread_id(pid, call.thread_id),
        "connectionId": Key = calls.get_connection_id(id),
        "name": Integer = Cell::from_string_id(call_type.name),
    )
}

fn declare_mstx_events<'a>(view: &'a LinkedView<'_>) -> Table<'a> {
    let pid = view.linked.dump.pid();
    table!("MSTX_EVENTS", &id in &view.marks, {
        let mark = &view.linked.host.marks[id];
        let (category, domain, connection) = match mark.api {
            MarkApi::Mstx { id, domain } => (NO_ID, Some(domain), encode_mark_connection_id(id)),
            MarkApi::Msproftx { category, .. } => (category, find_label(view, ""), NO_ID.into()),
        };
    }
        "startNs": Time = mark.start,
        "endNs": Time = mark.end,
        "eventType": Integer = mark.kind.0,
        "rangeId": Integer = NO_ID,
        "category": Integer = category,
        "message": Integer = Cell::from_string_id(mark.message),
        "globalTid": Integer = encode_global_thread_id(pid, mark.thread_id),
        "endGlobalTid": Integer = encode_global_thread_id(pid, mark.thread_id),
        "domainId": Integer = Cell::from_string_id(domain),
        "connectionId": Integer = connection,
    )
}

fn declare_aicore_freq<'a>(view: &'a DeviceView<'_>) -> Table<'a> {
    table!("AICORE_FREQ", &(time, megahertz) in view.compute_frequency_samples(), {}
        "deviceId": Integer = view.id(),
        "timestampNs": Time = time,
        "freq": Integer = megahertz,
        "dieId": Integer = -1,
    )
}

fn declare_overlap_analysis<'a>(view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
    let mut tables = Vec::new();
    let mut first_id = 0;
    for device in &view.devices {
        for activity in Activity::ALL {
            let intervals = device.overlap().get_intervals(activity);
            tables.push(table!("OVERLAP_ANALYSIS", index < intervals.len(), {}
                "id": Key = (first_id + index) as i64,
                "deviceId": Integer = device.id(),
                "startNs": Time = intervals[index].start,
                "endNs": Time = intervals[index].end,
                "type": Integer = activity as u8,
            ));
            first_id += intervals.len();
        }
    }
    tables
}

/// Declares the table of unreadable data. msprof has no such table.
fn declare_damage<'a>(view: &'a LinkedView<'_>, damage_list: &'a [Damage]) -> Table<'a> {
    let root = view.linked.dump.path();
    table!("DAMAGE", damage in damage_list, {}
        "file": Text = damage.file.strip_prefix(root).unwrap_or(&damage.file).to_str().map(Cell::Text),
        "offset": Integer = damage.offset,
        "loss": Text = damage.loss.description(),
        "count": Integer = damage.count,
    )
}
