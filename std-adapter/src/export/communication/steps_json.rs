//! Writes torch_npu's `communication.json` and `communication_matrix.json`.

use super::json::{
    MapJson, append_key, append_value, create_link_member, create_stats_json,
    create_step_total_json, format_execution_key,
};
use super::steps::build_sample_matrix;
use super::{StepCollectives, get_start_micros};
use crate::analysis::communication::{CollectiveExecution, sum_executions};
use crate::base::Result;
use crate::base::parallel::try_run_ordered;
use crate::writer::OutputFileSet;

/// Appends the object for the executions of one category in one step.
type AppendCategory = fn(&mut Vec<u8>, &[CollectiveExecution<'_>]);

/// Writes no file if `steps` is empty.
pub(crate) fn write_step_json(
    steps: &[StepCollectives<'_>],
    mut output: OutputFileSet,
) -> Result<OutputFileSet> {
    if steps.is_empty() {
        return Ok(output);
    }
    let files: [(&str, AppendCategory); 2] =
        [("communication", append_executions), ("communication_matrix", append_matrix)];
    let indexed_steps: Vec<_> = steps.iter().enumerate().collect();
    for (stem, append_category) in files {
        let mut file = output.create_file(stem)?;
        try_run_ordered(
            &indexed_steps,
            |&(index, step), buffer: &mut Vec<u8>| {
                buffer.clear();
                append_key(buffer, if index == 0 { "{" } else { "},\n" }, &step.name);
                for (prefix, (name, executions)) in ["{", ","].into_iter().zip(step.categories()) {
                    append_key(buffer, prefix, name);
                    append_category(buffer, executions);
                }
            },
            |_, buffer| file.append(buffer),
        )?;
        file.append(b"}}\n")?;
        output.stage_file(stem, file);
    }
    Ok(output)
}

fn append_executions(buffer: &mut Vec<u8>, executions: &[CollectiveExecution<'_>]) {
    buffer.push(b'{');
    for execution in executions {
        append_key(buffer, "", &format_execution_key(execution));
        append_value(buffer, create_stats_json(get_start_micros(execution), &execution.cost));
        buffer.extend_from_slice(b",\n");
    }
    if !executions.is_empty() {
        append_key(buffer, "", "Total Op Info");
        append_value(buffer, create_step_total_json(&sum_executions(executions)));
    }
    buffer.push(b'}');
}

fn append_matrix(buffer: &mut Vec<u8>, executions: &[CollectiveExecution<'_>]) {
    let matrix = build_sample_matrix(executions);
    let members = matrix.iter().map(|((name, group_name), samples)| {
        let links = samples
            .iter()
            .map(|sample| create_link_member(sample.ranks, sample.link, sample.collective_name));
        (format!("{name}@{group_name}"), MapJson(links))
    });
    append_value(buffer, MapJson(members));
}
