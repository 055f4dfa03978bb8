//! Writes files for each dump of a job, on behalf of `export` and `analyze`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use ascprof_std::damage::Damage;
use ascprof_std::export::perfetto::MergedTrace;
use ascprof_std::export::{Conversion, OutputFile, Progress, check_output_directory};
use ascprof_std::import::ExportedRun;
use ascprof_std::{Error, Export, Job, JobInput, Result, Selection, View};
use bytesize::ByteSize;
use clap::Args;

use crate::arguments::InputArgs;
use crate::merge::MergePlan;
use crate::status::{ExitStatus, report_failures, report_unread_files};
use crate::terminal;
use crate::timings::TimingArgs;

const MISSING_OUTPUT_MESSAGE: &str =
    "exported files are never modified, so converting them needs an output directory (-o)";

/// The arguments of a command that writes files for each dump.
#[derive(Args)]
pub struct OutputArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Write into this directory, and leave the dump unmodified
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    timings: TimingArgs,
}

struct DumpOutput {
    directory: PathBuf,
    files: Vec<OutputFile>,
    damage: Vec<Damage>,
    dump_path: PathBuf,
    unread_files: Vec<PathBuf>,
}

impl OutputArgs {
    /// Calls `write_view` for the selected part of each dump, and prints the result. If
    /// `should_merge` is set, also writes those parts into one Perfetto trace. An input that has
    /// only exported files is converted with the options `conversion`, or else is an error.
    pub fn write_outputs(
        &self,
        selection: &Selection,
        should_merge: bool,
        conversion: Option<&Export<'_>>,
        write_view: impl Fn(&View<'_>, &Path, &Progress) -> Result<Vec<OutputFile>> + Sync,
    ) -> Result<ExitStatus> {
        self.timings
            .measure_command(|| self.write_job(selection, should_merge, conversion, write_view))
    }

    fn write_job(
        &self,
        selection: &Selection,
        should_merge: bool,
        conversion: Option<&Export<'_>>,
        write_view: impl Fn(&View<'_>, &Path, &Progress) -> Result<Vec<OutputFile>> + Sync,
    ) -> Result<ExitStatus> {
        check_output_directory(self.output_root())?;
        let job = Job::open(&self.input.path, selection)?;
        let progress = Progress::default();
        let finished_count = AtomicUsize::new(0);
        let thread_count = self.input.threads.thread_count();
        let merge_plan = if should_merge {
            MergePlan::new(&job, selection, thread_count)?
        } else {
            MergePlan::default()
        };
        let merged_trace = MergedTrace::new(self.output_root())
            .with_clock_offsets(merge_plan.clock_offsets_ns.clone());
        let results = terminal::run_with_progress(
            || match job.dump_count() {
                1 => progress.fraction(),
                dump_count => finished_count.load(Ordering::Relaxed) as f64 / dump_count as f64,
            },
            || {
                job.process_inputs(thread_count, |input| {
                    let merge_index = merge_plan.find_index(input);
                    if let Some(mut export) = conversion.cloned()
                        && let Some((run, output_root)) = self.find_convertible_run(input)?
                    {
                        export.progress = Some(&progress);
                        let directory = job.mirror_path(input.path(), output_root);
                        let merge_target = merge_index.map(|index| (&merged_trace, index));
                        let Conversion { files, damage, .. } =
                            export.convert(run, selection, &directory, merge_target)?;
                        finished_count.fetch_add(1, Ordering::Relaxed);
                        let dump_path = input.path().into();
                        return Ok(DumpOutput {
                            directory,
                            files,
                            damage,
                            dump_path,
                            unread_files: Vec::new(),
                        });
                    }
                    let dump = input.require_dump()?;
                    let profile = dump.profile_selection(selection)?;
                    let view = profile.select(selection)?;
                    let directory = job.resolve_output_directory(dump, self.output.as_deref());
                    let files = write_view(&view, &directory, &progress)?;
                    if let Some(index) = merge_index {
                        merged_trace.add(index, &view, &progress)?;
                    }
                    finished_count.fetch_add(1, Ordering::Relaxed);
                    Ok(DumpOutput {
                        directory,
                        files,
                        damage: profile.damage().into(),
                        dump_path: dump.path().into(),
                        unread_files: dump.list_unread_files(),
                    })
                })
            },
        )?;
        let (outputs, status) = report_failures(results, |output| &output.damage);
        for output in &outputs {
            report_unread_files(&output.dump_path, &output.unread_files);
        }
        let merged_files = merged_trace.finish()?;
        terminal::print_lines(self.describe_outputs(&outputs, &merged_files, should_merge))?;
        for file in &merged_files {
            terminal::print_lines(merge_plan.describe_alignment())?;
            terminal::print_lines([format!("The merged trace is {}", file.path.display())])?;
        }
        Ok(status)
    }

    fn output_root(&self) -> &Path {
        self.output.as_ref().unwrap_or(&self.input.path)
    }

    /// Returns the exported files of `input` if they are all that it has, and the output directory.
    fn find_convertible_run<'a>(
        &'a self,
        input: &'a JobInput,
    ) -> Result<Option<(&'a ExportedRun, &'a Path)>> {
        match (input, self.output.as_deref()) {
            (JobInput::Export(run), None) => Err(Error::new(run.path(), MISSING_OUTPUT_MESSAGE)),
            (_, output_root) => Ok(input.get_export().zip(output_root)),
        }
    }

    /// Formats the count, size and location of the written files. Returns `None` if all dumps failed.
    fn describe_outputs(
        &self,
        outputs: &[DumpOutput],
        merged_files: &[OutputFile],
        should_merge: bool,
    ) -> Option<String> {
        let files = outputs.iter().flat_map(|output| &output.files).chain(merged_files);
        let file_count = files.clone().count();
        let total_size = ByteSize(files.map(|file| file.bytes).sum()).display().si();
        let root = self.output_root().display();
        let location = match outputs {
            [] => return None,
            [output] if !should_merge => format!("to {}", output.directory.display()),
            [_] => format!("under {root}"),
            _ => format!("for {} dumps under {root}", outputs.len()),
        };
        Some(match file_count {
            0 => "Wrote nothing: there is no data for these outputs".into(),
            1 => format!("Wrote 1 file ({total_size}) {location}"),
            _ => format!("Wrote {file_count} files ({total_size}) {location}"),
        })
    }
}
