//! Writes `communication.json` and `communication_matrix.json`, with a member for each execution.

use crate::analysis::communication::CommunicationAnalysis;
use crate::base::Result;
use crate::base::parallel::try_run_ordered;
use crate::dataset::CommunicationStats;
use crate::export::communication::get_start_micros;
use crate::export::communication::json::{
    append_key, append_value, create_matrix_json, create_stats_json, format_execution_key,
};
use crate::writer::OutputFileSet;

/// The key of the sum over all executions.
const TOTAL_KEY: &str = "Total HCCL Operators";
/// The number of executions that a thread formats at a time.
const EXECUTIONS_PER_CHUNK: usize = 256;

/// Appends the value of a member, given its start in microseconds and its statistics.
type AppendMember = fn(&mut Vec<u8>, f64, &CommunicationStats);

const FILES: [(&str, AppendMember); 2] = [
    ("communication", |buffer, start_micros, stats| {
        append_value(buffer, create_stats_json(start_micros, stats));
    }),
    ("communication_matrix", |buffer, _, stats| append_value(buffer, create_matrix_json(stats))),
];

pub(super) fn write_json_files(
    analysis: &CommunicationAnalysis<'_>,
    mut output: OutputFileSet,
) -> Result<OutputFileSet> {
    let total = analysis.total();
    let chunks: Vec<_> = analysis.runs.chunks(EXECUTIONS_PER_CHUNK).collect();
    for (stem, append_member) in FILES {
        let mut file = output.create_file(stem)?;
        file.append(b"{")?;
        try_run_ordered(
            &chunks,
            |&executions, buffer: &mut Vec<u8>| {
                buffer.clear();
                for execution in executions {
                    append_key(buffer, "", &format_execution_key(execution));
                    append_member(buffer, get_start_micros(execution), &execution.cost);
                    buffer.extend_from_slice(b",\n");
                }
            },
            |_, buffer| file.append(buffer),
        )?;
        let mut last_member = Vec::new();
        append_key(&mut last_member, "", TOTAL_KEY);
        append_member(&mut last_member, 0.0, &total);
        last_member.extend_from_slice(b"}\n");
        file.append(&last_member)?;
        output.stage_file(stem, file);
    }
    Ok(output)
}
