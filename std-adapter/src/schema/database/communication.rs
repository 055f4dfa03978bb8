//! The database tables of HCCL operators and their tasks.

use ascprof_core::code::{HcclDataType, HcclLinkType, HcclTransportType, RdmaSendType};
use ascprof_core::record::NO_ID;

use crate::select::DeviceView;
use crate::table::{Cell, Table, table};

/// Encodes `flag` as 0 or 1, or as -1 if it is unknown.
fn encode_flag(flag: Option<bool>) -> i32 {
    flag.map_or(-1, i32::from)
}

/// Declares the tables of one device. `first_operator_id` is the `opId` of its first operator.
pub(super) fn declare_tables<'a>(
    view: &'a DeviceView<'_>,
    first_operator_id: usize,
) -> [Table<'a>; 2] {
    let DeviceView { linked, device, .. } = *view;
    [
        table!("COMMUNICATION_OP", &id in &view.hccl_operators, {
            let operator = &device.hccl_operators[id];
            let operator_info = linked.host.get_hccl_operator_info(operator.call);
        }
            "opName": Integer = Cell::from_string_id(operator.name),
            "startNs": Time = device.clock.convert_timestamp(operator.start),
            "endNs": Time = device.clock.convert_timestamp(operator.end),
            "connectionId": Integer = linked.host.calls.get_connection_id(linked.host.get_issuing_call(operator)),
            "groupName": Integer = Cell::from_string_id(operator.group.map(|group| group.name)),
            "opId": Key = (first_operator_id + id.index()) as i64,
            "relay": Integer = encode_flag(operator.relay),
            "retry": Integer = encode_flag(operator.retry),
            "dataType": Integer = operator_info.data_type.0,
            "algType": Integer = Cell::from_string_id(operator_info.algorithm),
            "count": Integer = operator_info.element_count.unwrap_or(u64::MAX),
            "opType": Integer = Cell::from_string_id(operator_info.op_type),
            "deviceId": Integer = device.id,
            "rankSize": Integer = operator.rank_count,
        ),
        table!("COMMUNICATION_TASK_INFO", index < view.hccl_tasks.len(), {
            let hccl_task = &device.hccl_tasks[view.hccl_tasks.get(index)];
            let operator = &device.hccl_operators[hccl_task.operator];
            let info = linked.get_hccl_task_info(hccl_task);
        }
            "name": Integer = Cell::from_string_id(operator.name),
            "globalTaskId": Integer = device.get_global_id(hccl_task.task),
            "taskType": Integer = Cell::from_string_id(info.map(|info| info.name)),
            "planeId": Integer = info.map_or(NO_ID, |info| info.plane_id),
            "groupName": Integer = Cell::from_string_id(info.map(|info| info.group).or(operator.group).map(|group| group.name)),
            "notifyId": Integer = info.map_or(u64::MAX, |info| info.notify_id),
            "rdmaType": Integer = info.map_or(RdmaSendType::ABSENT, |info| info.rdma_type).0,
            "srcRank": Integer = info.map_or(NO_ID, |info| info.local_rank),
            "dstRank": Integer = info.map_or(NO_ID, |info| info.remote_rank),
            "transportType": Integer = info.map_or(HcclTransportType::ABSENT, |info| info.transport_type).0,
            "size": Integer = info.map_or(u64::MAX, |info| info.size),
            "dataType": Integer = info.map_or(HcclDataType::ABSENT, |info| info.data_type).0,
            "linkType": Integer = info.map_or(HcclLinkType::ABSENT, |info| info.link_type).0,
            "opId": Integer = (first_operator_id + hccl_task.operator.index()) as i64,
            "isMaster": Integer = hccl_task.is_master,
            "bandwidth": Numeric = device.get_bandwidth(hccl_task, info) * 1e9,
        )
        .with_index("CommunicationTaskIndex", "globalTaskId"),
    ]
}
