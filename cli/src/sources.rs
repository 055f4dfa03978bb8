//! `ascprof sources`.

use ascprof_std::Result;
use ascprof_std::source::Source;
use clap::Args;

use crate::status::ExitStatus;
use crate::terminal;

/// Lists the kinds of raw file that are read, and the outputs of each.
#[derive(Args)]
pub struct SourcesCommand {
    /// Print the whole registry as JSON.
    #[arg(long)]
    json: bool,
}

impl SourcesCommand {
    pub fn run(&self) -> Result<ExitStatus> {
        if self.json {
            terminal::print_json(&Source::all().collect::<Vec<_>>())?;
        } else {
            terminal::print_lines(format_table())?;
        }
        Ok(ExitStatus::Success)
    }
}

fn format_table() -> impl Iterator<Item = String> {
    let mut rows = vec![["SOURCE", "FILES", "OUTPUTS"].map(String::from)];
    for source in Source::all() {
        rows.push([source.name.into(), source.file_patterns.join(", "), source.outputs.join(", ")]);
    }
    let name_width = rows.iter().map(|[name, ..]| name.len()).max().unwrap_or(0);
    let files_width = rows.iter().map(|[_, files, _]| files.len()).max().unwrap_or(0);
    rows.into_iter().map(move |[name, files, outputs]| {
        format!("{name:name_width$}  {files:files_width$}  {outputs}")
    })
}
