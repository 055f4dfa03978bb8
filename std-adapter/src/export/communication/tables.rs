//! The `CommAnalyzer` tables, which have the values of the JSON files without their sums.

use super::{format_group, get_start_micros, round_ratio, to_megabytes, to_millis};
use crate::analysis::communication::CollectiveExecution;
use crate::dataset::{LinkTraffic, PacketStats, TransitInfo, TransportType};
use crate::table::{Cell, Column, ColumnKind, Table};

const KEY_COLUMNS: [&str; 2] = ["hccl_op_name", "group_name"];
const TIME_COLUMNS: [&str; 6] = [
    "start_timestamp",
    "elapse_time",
    "transit_time",
    "wait_time",
    "synchronization_time",
    "idle_time",
];
const TRANSIT_COLUMNS: [&str; 3] = ["transit_size", "transit_time", "bandwidth"];
const PACKET_COLUMNS: [&str; 4] = ["large_packet_ratio", "package_size", "count", "total_duration"];
const LINK_COLUMNS: [&str; 3] = ["src_rank", "dst_rank", "transport_type"];

/// Appends the rows of one execution. Each row starts with the given cells of [`KEY_COLUMNS`].
type AppendRows = for<'a> fn(&CollectiveExecution<'_>, [Cell<'a>; 2], &mut Vec<Cell<'a>>);

/// Executions of collectives, with the text that their tables borrow.
pub(crate) struct CommunicationTables<'a> {
    executions: &'a [CollectiveExecution<'a>],
    /// The `group_name` of each entry of `executions`.
    group_names: Vec<String>,
}

impl<'a> CommunicationTables<'a> {
    pub fn new(executions: &'a [CollectiveExecution<'a>]) -> Self {
        let group_names = executions.iter().map(|execution| format_group(execution.group));
        Self { executions, group_names: group_names.collect() }
    }

    /// Declares the tables of times, of bandwidths and of links.
    pub fn declare_tables(&self) -> [Table<'_>; 3] {
        let traffic_columns = [&TRANSIT_COLUMNS[..], &PACKET_COLUMNS].concat();
        [
            self.declare_table("CommAnalyzerTime", &[], &TIME_COLUMNS, append_time_row),
            self.declare_table(
                "CommAnalyzerBandwidth",
                &["transport_type"],
                &traffic_columns,
                append_traffic_rows,
            ),
            self.declare_table(
                "CommAnalyzerMatrix",
                &LINK_COLUMNS,
                &TRANSIT_COLUMNS,
                append_link_rows,
            ),
        ]
    }

    fn declare_table(
        &self,
        name: &'static str,
        text_columns: &[&'static str],
        numeric_columns: &[&'static str],
        append_rows: AppendRows,
    ) -> Table<'_> {
        let columns = [
            create_columns(&KEY_COLUMNS, ColumnKind::Text),
            create_columns(text_columns, ColumnKind::Text),
            create_columns(numeric_columns, ColumnKind::Numeric),
        ];
        Table::new(name, columns.concat(), self.executions.len(), move |index, cells| {
            let execution = &self.executions[index];
            let key = [Cell::Text(execution.name), Cell::Text(&self.group_names[index])];
            append_rows(execution, key, cells);
        })
    }
}

pub(super) fn create_columns(names: &[&'static str], kind: ColumnKind) -> Vec<Column> {
    names.iter().map(|&name| Column::new(name, kind)).collect()
}

fn append_time_row<'a>(
    execution: &CollectiveExecution<'_>,
    key: [Cell<'a>; 2],
    cells: &mut Vec<Cell<'a>>,
) {
    let times = execution.cost.times;
    let times_ns = [times.elapsed, times.transit, times.wait, times.synchronization, times.idle()];
    cells.extend(key);
    cells.push(get_start_micros(execution).into());
    cells.extend(times_ns.map(to_millis).map(Cell::from));
}

/// Appends one row for each used transport type and packet size.
fn append_traffic_rows<'a>(
    execution: &CollectiveExecution<'_>,
    key: [Cell<'a>; 2],
    cells: &mut Vec<Cell<'a>>,
) {
    for (&transport_type, traffic) in &execution.cost.traffic {
        if traffic.transit == TransitInfo::default() {
            continue;
        }
        let large_packet_ratio = round_ratio(traffic.large_packet_ratio(transport_type));
        // A transport type that lists no sizes still has one row.
        let placeholder = traffic.sizes.is_empty().then_some((0, PacketStats::default()));
        let sizes = traffic.sizes.iter().map(|(&size_bytes, &packets)| (size_bytes, packets));
        for (size_bytes, packets) in sizes.chain(placeholder) {
            let packet_values = [
                large_packet_ratio,
                to_megabytes(size_bytes),
                packets.count as f64,
                to_millis(packets.duration_ns),
            ];
            cells.extend(key);
            cells.push(transport_type.name().into());
            append_transit_cells(traffic.transit, cells);
            cells.extend(packet_values.map(Cell::from));
        }
    }
}

fn append_link_rows<'a>(
    execution: &CollectiveExecution<'_>,
    key: [Cell<'a>; 2],
    cells: &mut Vec<Cell<'a>>,
) {
    for (&ranks, &link) in &execution.cost.routes {
        cells.extend(key);
        append_link_cells(ranks, link, cells);
    }
}

/// Appends the cells of [`LINK_COLUMNS`] and [`TRANSIT_COLUMNS`].
pub(super) fn append_link_cells(
    (source_rank, destination_rank): (u32, u32),
    link: LinkTraffic,
    cells: &mut Vec<Cell<'_>>,
) {
    let transport_name = link.transport_type.map(TransportType::name);
    cells.extend([Cell::from(source_rank), destination_rank.into(), transport_name.into()]);
    append_transit_cells(link.transit, cells);
}

fn append_transit_cells(transit: TransitInfo, cells: &mut Vec<Cell<'_>>) {
    let values = [
        to_megabytes(transit.bytes),
        to_millis(transit.duration_ns),
        round_ratio(transit.bandwidth()),
    ];
    cells.extend(values.map(Cell::from));
}
