//! The device source of collectives that the AI CPU drives.

use super::Source;

/// The HCCL tasks and KFC phases of those collectives. Other sources read the file's other records.
pub(crate) const KFC_RECORDS: Source = Source {
    name: "kfc",
    file_patterns: &["aicpu.data"],
    outputs: &["Communication", "Ascend Hardware", "COMMUNICATION_OP", "COMMUNICATION_TASK_INFO"],
    ..Source::DEVICE
};
