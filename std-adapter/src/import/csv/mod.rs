//! Reads exported CSV files, also after a spreadsheet saved them.

mod kernels;
pub(super) mod number;
mod record;
mod steps;
mod table;
mod torch;
mod typed;

pub(super) use self::kernels::KernelTableReader;
use self::table::{ColumnNames, CsvHeader};
#[cfg(feature = "sqlite")]
pub(super) use self::torch::TENSOR_COMPONENT;
pub(super) use self::typed::read_table;
use super::ExportKind;

/// The columns by which each kind of table is recognized.
const SIGNATURES: &[(&[ColumnNames], ExportKind)] = &[
    (kernels::SIGNATURE, ExportKind::Kernels),
    (&steps::ITERATION_COLUMNS, ExportKind::Iterations),
    (&steps::STEP_TIME_COLUMNS, ExportKind::StepTimes),
    (&torch::OPERATOR_COLUMNS, ExportKind::TorchOperators),
];

/// Returns the kind of the table that starts with `head`.
pub(super) fn identify_table(head: &[u8]) -> Option<ExportKind> {
    let signature = SIGNATURES.iter().find(|(columns, _)| CsvHeader::find(head, columns).is_some());
    signature.map(|&(_, kind)| kind)
}
