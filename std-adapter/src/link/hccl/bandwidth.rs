//! Computes the bandwidth of RDMA payload tasks.

use ascprof_core::code::Rdma;

use crate::base::Strings;
use crate::base::statistics::compute_bandwidth;
use crate::dataset::iter_transit_groups;
use crate::model::{CollectiveStep, Device, Host, Transfer};

/// Sets the bandwidth of each RDMA payload task of `device` to that of its transit group.
pub(super) fn compute_payload_bandwidths(host: &Host, device: &mut Device, strings: &Strings) {
    if !host.collective_steps.iter().any(is_payload) {
        return;
    }
    let mut hccl_tasks: Vec<&Transfer> = device.transfers.iter().collect();
    hccl_tasks.sort_by_key(|task| (task.collective, get_plane(host, task)));
    let planes = hccl_tasks.chunk_by(|left, right| {
        left.collective == right.collective && get_plane(host, left) == get_plane(host, right)
    });
    for plane_tasks in planes {
        let operator_name = &strings[device.collectives[plane_tasks[0].collective].name];
        let transits = iter_transit_groups(operator_name, plane_tasks, |task: &&Transfer| {
            get_task_info(host, task).is_some_and(is_payload)
        });
        for transit in transits.filter(|transit| transit.payload_count > 0) {
            let transit_tasks = &plane_tasks[transit.task_indices];
            let start = device.tasks[transit_tasks[0].task].start;
            let end = device.tasks[transit_tasks[transit_tasks.len() - 1].task].end;
            let payload_tasks = &transit_tasks[..transit.payload_count];
            let infos = payload_tasks.iter().filter_map(|task| get_task_info(host, task));
            let byte_count = infos.map(|info| info.size).fold(0, u64::saturating_add);
            let bandwidth =
                compute_bandwidth(byte_count, device.clock.precise_duration(end.since(start)));
            device.payload_rates.extend(payload_tasks.iter().map(|task| (task.task, bandwidth)));
        }
    }
}

fn get_task_info<'a>(host: &'a Host, task: &Transfer) -> Option<&'a CollectiveStep> {
    task.step.map(|id| &host.collective_steps[id])
}

fn get_plane(host: &Host, task: &Transfer) -> Option<u32> {
    get_task_info(host, task).map(|info| info.plane)
}

fn is_payload(info: &CollectiveStep) -> bool {
    info.rdma == Rdma::PAYLOAD
}
