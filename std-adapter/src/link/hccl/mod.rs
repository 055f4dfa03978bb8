//! Groups matched device tasks into HCCL operators, including those that the AI CPU drives (KFC).

mod bandwidth;
mod kfc_records;
mod kfc_tasks;
mod operators;

pub(super) use self::kfc_tasks::add_kfc_tasks;
pub(super) use self::operators::HcclExecutions;
