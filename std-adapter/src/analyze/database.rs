//! Writes `communication_analyzer.db`.

use crate::analysis::communication::CommunicationAnalysis;
use crate::base::{Result, Strings};
use crate::export::communication::tables::CommunicationTables;
use crate::writer::{OutputFileSet, Progress, sqlite};

pub(super) fn write_database(
    analysis: &CommunicationAnalysis<'_>,
    progress: &Progress,
    mut output: OutputFileSet,
) -> Result<OutputFileSet> {
    let source = CommunicationTables::new(&analysis.runs);
    let tables = source.declare_tables();
    sqlite::write(&tables, "communication_analyzer", &Strings::default(), progress, &mut output)?;
    Ok(output)
}
