//! Compares the process times of ascprof and msprof with the I/O baseline of any exporter.

mod baseline;
mod dumps;
mod process;
mod sources;
mod timeline;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use ascprof_benches::archive::{EXTENSIONS, encode_archive, read_members};
use ascprof_std::{Dump, Export};
use lexopt::prelude::*;

use self::process::ProcessTime;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
Usage: cargo bench --bench compare -- [OPTIONS] [DUMP...]

With no DUMP, it writes small and large dumps with a new seed.

  --msprof FILE   also time this msprof.py, on a fresh copy of each dump
  --ascprof FILE  time this program, and build none
  --sources MB    write one dump of about this size for each separate source
  --only TEXT     only the dumps that it writes whose name contains TEXT
  --case TEXT     only the cases whose name contains TEXT; may be repeated
  --seed N        the seed of the dumps that it writes
  --runs N        runs of each case, of which the median is reported (default 5)";

/// The arguments of each case, with `IN` for the dump and `OUT` for an empty directory.
/// `EXPORTED:FORMAT` is a directory with the export of the dump in that format.
const CASES: &[(&str, &str)] = &[
    ("export", "export IN -o OUT"),
    ("export -j 1", "export IN -o OUT -j 1"),
    ("export, one step", "export IN -o OUT --steps 2"),
    ("csv,timeline", "export IN -o OUT --format csv,timeline"),
    ("csv", "export IN -o OUT --format csv"),
    ("timeline", "export IN -o OUT --format timeline"),
    ("timeline --gzip", "export IN -o OUT --format timeline --gzip"),
    ("db", "export IN -o OUT --format db"),
    ("json", "export IN -o OUT --format json"),
    ("perfetto", "export IN -o OUT --format perfetto"),
    ("parquet", "export IN -o OUT --format parquet"),
    ("analyze", "analyze IN -o OUT"),
    ("summary", "summary IN"),
    ("summary -j 1", "summary IN -j 1"),
    ("summary, one step", "summary IN --steps 2"),
    ("summary of op_summary", "summary EXPORTED:csv"),
    ("summary of the database", "summary EXPORTED:db"),
    ("report", "report IN -o OUT/report.html"),
    ("diff", "diff IN IN"),
    ("records", "records IN --kind kernels"),
    ("info", "info IN"),
    // This executable acts as a client of the library.
    (LIBRARY_CASE, "--library IN OUT"),
];
const LIBRARY_CASE: &str = "library export";

#[derive(Default)]
struct Options {
    ascprof: Option<PathBuf>,
    msprof: Option<PathBuf>,
    dumps: Vec<PathBuf>,
    source_megabytes: Option<u64>,
    name_filter: String,
    case_filters: Vec<String>,
    seed: Option<u64>,
    run_count: Option<usize>,
}

fn main() -> Result<()> {
    let mut options = Options::default();
    let mut parser = lexopt::Parser::from_env();
    let mut is_benchmark = false;
    while let Some(argument) = parser.next()? {
        match argument {
            Long("bench") => is_benchmark = true,
            Long("library") => {
                return export_with_library(parser.value()?.as_ref(), parser.value()?.as_ref());
            }
            Long("ascprof") => options.ascprof = Some(parser.value()?.into()),
            Long("msprof") => options.msprof = Some(parser.value()?.into()),
            Long("sources") => options.source_megabytes = Some(parser.value()?.parse()?),
            Long("only") => options.name_filter = parser.value()?.string()?,
            Long("case") => options.case_filters.push(parser.value()?.string()?),
            Long("seed") => options.seed = Some(parser.value()?.parse()?),
            Long("runs") => options.run_count = Some(parser.value()?.parse()?),
            Value(dump) => options.dumps.push(dump.into()),
            _ => return Err(format!("{}\n\n{USAGE}", argument.unexpected()).into()),
        }
    }
    // `cargo test --all-targets` runs this too, without `--bench`.
    if is_benchmark { options.run_benchmark() } else { Ok(()) }
}

fn export_with_library(dump: &Path, output_directory: &Path) -> Result<()> {
    let profile = Dump::open(dump)?.profile()?;
    Export::default().write(&profile.view(), output_directory)?;
    Ok(())
}

impl Options {
    fn run_benchmark(&self) -> Result<()> {
        let ascprof = self.ascprof.clone().map_or_else(build_ascprof, Ok)?;
        for dump in &self.dumps {
            self.compare_exporters(&ascprof, &dump.display().to_string(), dump)?;
        }
        if self.dumps.is_empty() {
            let seed = self.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
            println!("Seed {seed}");
            let generators = match self.source_megabytes {
                Some(megabytes) => sources::list_generators(megabytes),
                None => dumps::list_generators(seed),
            };
            for generator in generators {
                if generator.name.contains(&self.name_filter) {
                    let parent = tempfile::tempdir()?;
                    let dump = (generator.write)(parent.path())?;
                    self.compare_exporters(&ascprof, generator.name, &dump)?;
                }
            }
        }
        Ok(())
    }

    fn compare_exporters(&self, ascprof: &Path, name: &str, dump: &Path) -> Result<()> {
        let msprof = self.msprof.as_ref().map(|script| time_msprof(script, dump)).transpose()?;
        print!("\n{name}: {:.1} MB", convert_to_megabytes(baseline::measure_directory_size(dump)?));
        match msprof {
            Some(ProcessTime { wall, cpu }) => {
                println!("; msprof takes {wall:.2?} ({cpu:.2?} of CPU)\n")
            }
            None => println!("\n"),
        }
        println!("| Case | Time | CPU | Times faster | Read and write | Heap MB | Output MB |");
        println!("| --- | --: | --: | --: | --: | --: | --: |");
        for &(case, arguments) in CASES.iter().filter(|(case, _)| self.is_case_selected(case)) {
            let program = if case == LIBRARY_CASE { env::current_exe()? } else { ascprof.into() };
            match self.measure_case(&program, arguments, dump, msprof) {
                Ok(cells) => println!("| {case} | {cells} |"),
                Err(error) => println!("| {case} | {error} |"),
            }
        }
        if self.is_case_selected(timeline::CASE_GROUP)
            && let Err(error) = timeline::print_rows(self, ascprof, dump)
        {
            println!("| {} | {error} |", timeline::CASE_GROUP);
        }
        self.compare_archives(ascprof, dump)
    }

    /// Prints the rows for `summary` of each archive of `dump`, and for the extraction by tar.
    fn compare_archives(&self, ascprof: &Path, dump: &Path) -> Result<()> {
        let directory = tempfile::tempdir()?;
        for extension in EXTENSIONS {
            let mut cases = vec![(format!("summary of .{extension}"), ascprof, "summary IN")];
            if extension == "tar.gz" {
                cases.push(("tar xzf of .tar.gz".into(), Path::new("tar"), "xzf IN -C OUT"));
            }
            cases.retain(|(case, ..)| self.is_case_selected(case));
            if cases.is_empty() {
                continue;
            }
            let archive = directory.path().join(format!("dump.{extension}"));
            fs::write(&archive, encode_archive(&read_members(dump, "dump/")?, extension)?)?;
            for (case, program, arguments) in cases {
                println!("| {case} | {} |", self.measure_case(program, arguments, &archive, None)?);
            }
        }
        Ok(())
    }

    fn is_case_selected(&self, case: &str) -> bool {
        self.case_filters.is_empty() || self.case_filters.iter().any(|text| case.contains(text))
    }

    /// Runs one case, and returns the cells of its table row.
    fn measure_case(
        &self,
        program: &Path,
        arguments: &str,
        dump: &Path,
        msprof: Option<ProcessTime>,
    ) -> Result<String> {
        let export_directory = tempfile::tempdir()?;
        let mut arguments = arguments.to_owned();
        let mut dump = dump;
        if let Some((command, format)) = arguments.split_once("EXPORTED:") {
            let export = format!("export IN -o OUT --format {format}");
            process::time_command(&mut create_command(
                program,
                &export,
                dump,
                export_directory.path(),
            ))?;
            arguments = format!("{command}IN");
            dump = export_directory.path();
        }
        let arguments = &arguments;

        // Sampling the heap adds overhead, so it uses a separate run, which also warms the page cache.
        let output_directory = tempfile::tempdir()?;
        let mut command = create_command(program, arguments, dump, output_directory.path());
        let heap_size = process::measure_peak_heap(&mut command)?;
        let output_size = baseline::measure_directory_size(output_directory.path())?;
        drop(output_directory);

        let mut process_times = Vec::new();
        let mut baseline_times = Vec::new();
        for _ in 0..self.run_count.unwrap_or(5).max(1) {
            let output_directory = tempfile::tempdir()?;
            let mut command = create_command(program, arguments, dump, output_directory.path());
            process_times.push(process::time_command(&mut command)?);
            drop(output_directory);
            baseline_times.push(baseline::time_read_and_write(dump, output_size)?);
        }
        let ProcessTime { wall, cpu } = compute_median(process_times);
        let speedup = msprof.map(|msprof| format!("{:.0}", msprof.wall.div_duration_f64(wall)));
        let cells = [
            format_milliseconds(wall),
            format_milliseconds(cpu),
            speedup.unwrap_or_default(),
            format_milliseconds(compute_median(baseline_times)),
            format!("{:.0}", convert_to_megabytes(heap_size)),
            format!("{:.1}", convert_to_megabytes(output_size)),
        ];
        Ok(cells.join(" | "))
    }
}

/// Substitutes `dump` for `IN` and `output_directory` for `OUT` in `arguments`.
fn create_command(
    program: &Path,
    arguments: &str,
    dump: &Path,
    output_directory: &Path,
) -> Command {
    let mut command = Command::new(program);
    for argument in arguments.split(' ') {
        match argument.strip_prefix("OUT") {
            Some(name) => command.arg(output_directory.join(name.trim_start_matches('/'))),
            None if argument == "IN" => command.arg(dump),
            None => command.arg(argument),
        };
    }
    command
}

/// Builds the release binary, which Cargo writes one directory above this executable.
fn build_ascprof() -> Result<PathBuf> {
    let arguments = ["build", "--release", "--package", "ascprof", "--features", "parquet"];
    process::time_command(Command::new(env!("CARGO")).args(arguments))?;
    let executable = env::current_exe()?;
    Ok(executable.ancestors().nth(2).ok_or("no target directory")?.join("ascprof"))
}

/// Runs the two commands that `msprof --export=on` does. They write into the dump, and need `PROF` in
/// its name.
fn time_msprof(script: &Path, dump: &Path) -> Result<ProcessTime> {
    let parent = tempfile::tempdir()?;
    let copy = parent.path().join("PROF_000001_20260101120000123_COPY");
    for entry in walkdir::WalkDir::new(dump) {
        let entry = entry?;
        let target = copy.join(entry.path().strip_prefix(dump)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else {
            fs::write(target, fs::read(entry.path())?)?;
        }
    }
    let mut total = ProcessTime::default();
    for subcommand in ["timeline", "summary"] {
        let mut command = Command::new("python3");
        command.arg(script).args(["export", subcommand, "-dir"]).arg(&copy);
        let time = process::time_command(&mut command)?;
        total.wall += time.wall;
        total.cpu += time.cpu;
    }
    Ok(total)
}

fn compute_median<T: Ord + Copy>(mut values: Vec<T>) -> T {
    values.sort();
    values[values.len() / 2]
}

fn format_milliseconds(time: Duration) -> String {
    let milliseconds = time.as_secs_f64() * 1e3;
    format!("{milliseconds:.*} ms", usize::from(milliseconds < 10.0))
}

fn convert_to_megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
