//! Writes a synthetic dump and prints its path.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use ascprof_benches::synth::scenario::{
    ConcurrentStreams, GraphScenario, StepMarkScenario, TrainingScenario,
};
use ascprof_benches::synth::{DumpConfig, IdEncoding};
use ascprof_core::chip::Chip;
use lexopt::prelude::*;

const USAGE: &str = "\
Writes a synthetic dump under DIR and prints its path.

Usage: synth training|graph|steps|concurrent DIR [OPTIONS]

  --steps N        steps or iterations
  --layers N       training: layers, of 12 kernels each
  --ranks N        training: ranks in the job
  --slow-rank N    training: the rank that the others wait for
  --kernels N      graph: kernels per iteration; crowd: total kernels
  --streams N      crowd: streams, each with a separate host thread
  --collectives    concurrent: follow each kernel with a short all-reduce
  --seed N         the seed of the durations
  --platform N     platform_version (default 5, Ascend 910B)
  --rank N         the rank, and the device, to write
  --level N        the profiling level, 0 or 1
  --ids PACKING    plain, folded or expanded
  --slice-bytes N  the size of a slice
  --ragged         allow slices to end within a record";

fn main() -> ExitCode {
    match run_command() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("synth: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_command() -> Result<(), Box<dyn Error>> {
    let mut training = TrainingScenario::default();
    let mut graph = GraphScenario::default();
    let mut steps = StepMarkScenario::default();
    let mut concurrent = ConcurrentStreams::default();
    let mut setup = DumpConfig::new(5);
    let mut positional = Vec::new();
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("steps") => {
                training.step_count = parser.value()?.parse()?;
                graph.step_count = training.step_count;
                steps.step_count = training.step_count;
            }
            Long("seed") => {
                training.seed = parser.value()?.parse()?;
                graph.seed = training.seed;
                steps.seed = training.seed;
                concurrent.seed = training.seed;
            }
            Long("layers") => training.layer_count = parser.value()?.parse()?,
            Long("ranks") => training.rank_count = parser.value()?.parse()?,
            Long("slow-rank") => training.slow_rank = Some(parser.value()?.parse()?),
            Long("kernels") => {
                graph.kernel_count = parser.value()?.parse()?;
                concurrent.kernel_count = graph.kernel_count;
            }
            Long("streams") => concurrent.stream_count = parser.value()?.parse()?,
            Long("collectives") => concurrent.has_collectives = true,
            Long("platform") => {
                let platform = parser.value()?.parse()?;
                let chip = Chip::from_platform(platform)
                    .ok_or_else(|| format!("unknown platform {platform}"))?;
                let DumpConfig { hardware, metrics, .. } = DumpConfig::new(chip.platform);
                setup = DumpConfig { chip, hardware, metrics, ..setup };
            }
            Long("rank") => {
                let rank: u16 = parser.value()?.parse()?;
                setup.rank = Some(rank.into());
                setup.device_ids = vec![rank % 8];
            }
            Long("level") => setup.level = parser.value()?.parse()?,
            Long("ids") => setup.id_encoding = parser.value()?.parse_with(parse_id_encoding)?,
            Long("slice-bytes") => setup.slice_bytes = parser.value()?.parse()?,
            Long("ragged") => setup.splits_records = true,
            Short('h') | Long("help") => {
                println!("{USAGE}");
                return Ok(());
            }
            Value(value) => positional.push(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let path = match &positional[..] {
        [scenario, parent] if scenario == "training" => training.write_dump(parent, setup)?,
        [scenario, parent] if scenario == "graph" => graph.write_dump(parent, setup)?,
        [scenario, parent] if scenario == "steps" => steps.write_dump(parent, setup)?,
        [scenario, parent] if scenario == "crowd" => concurrent.write_dump(parent, setup)?,
        _ => return Err(format!("expected a scenario and a directory\n\n{USAGE}").into()),
    };
    eprintln!("Wrote a synthetic dump: it was not captured on a device.");
    println!("{}", path.display());
    Ok(())
}

fn parse_id_encoding(name: &str) -> Result<IdEncoding, &'static str> {
    match name {
        "plain" => Ok(IdEncoding::Plain),
        "folded" => Ok(IdEncoding::Folded),
        "expanded" => Ok(IdEncoding::Expanded),
        _ => Err("expected plain, folded or expanded"),
    }
}
