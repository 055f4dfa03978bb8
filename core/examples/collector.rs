//! A collector that reads a device's three channels in small chunks and prints the results.
//! Files replace the driver as the input. `capi/examples/collector.c` is the same program in C.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::num::ParseIntError;

use ascprof_core::collector::{Channel, Collector, Config, Counting, Kernel, Loss, Sink, Stats};
use ascprof_core::pmu::{Core, Scope};
use ascprof_core::record::NO_ID;
use ascprof_core::step::{Iteration, SpanKind, Spans};
use ascprof_core::task::{TaskKey, TaskRun};

const USAGE: &str = "usage: collector PLATFORM EXPANDED_IDS HERTZ CUBE_GROUP CUBE_EVENTS \
                     VECTOR_GROUP VECTOR_EVENTS TS_TRACK STARS_SOC FFTS_PROFILE";

/// Not a multiple of any record size, so records span chunks.
const CHUNK_SIZE: usize = 777;

struct Printer;

impl Sink for Printer {
    fn iteration(&mut self, iteration: &Iteration, spans: Spans<'_>, earlier: &Stats) {
        let Iteration { model, number, start, end, .. } = iteration;
        print!("iteration {model} {number} {} {}", start.0, end.0);
        for span in spans {
            let kind = if span.kind == SpanKind::GetNext { "get_next" } else { "all_reduce" };
            print!(" {kind} {} {}", span.start.0, span.end.0);
        }
        println!();
        if earlier.count >= 3 && iteration.duration() as f64 > 1.5 * earlier.mean() {
            println!("slow {model} {number}");
        }
    }

    fn task(&mut self, run: &TaskRun) {
        print_key("task", run.key);
        println!(" {} {}", run.start.0, run.end.0);
    }

    fn kernel(&mut self, kernel: &Kernel<'_>) {
        let reading = kernel.reading;
        print_key(if reading.core == Core::Vector { "vector" } else { "cube" }, reading.key);
        let scope = if reading.scope == Scope::Main { "main" } else { "other" };
        print!(" {scope} {}", reading.counters.cycles);
        for (metric, value) in kernel.metrics() {
            print!(" {}={value:.6}", metric.name());
        }
        println!();
    }

    fn loss(&mut self, channel: Channel, loss: Loss, amount: u64) {
        println!("loss {} {} {amount}", channel as u8, loss as u8);
    }
}

fn print_key(label: &str, TaskKey { stream, task, context }: TaskKey) {
    print!("{label} {stream} {task} {}", context.map_or(NO_ID, u32::from));
}

/// Parses a list of event codes such as `0x8,0xa`, the format of `sample.json`.
fn parse_events(text: &str) -> Result<Vec<u16>, ParseIntError> {
    let codes = text.split_terminator(',');
    codes.map(|code| u16::from_str_radix(code.trim_start_matches("0x"), 16)).collect()
}

/// Pushes the contents of the file at `path` to `channel`, then finishes the channel.
fn push_file(collector: &mut Collector, channel: Channel, path: &str) -> std::io::Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = [0; CHUNK_SIZE];
    while let len @ 1.. = file.read(&mut buffer)? {
        collector.push(channel, &buffer[..len], &mut Printer);
    }
    collector.finish(channel, &mut Printer);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: [String; 10] = arguments.try_into().map_err(|_| USAGE)?;
    let [
        platform,
        expanded_ids,
        hertz,
        cube_group,
        cube_events,
        vector_group,
        vector_events,
        paths @ ..,
    ] = &arguments;
    let hertz = hertz.parse()?;
    let mut collector = Collector::new(&Config {
        platform: platform.parse()?,
        expanded_ids: expanded_ids != "0",
        cube: Counting { group: cube_group, events: &parse_events(cube_events)?, hertz },
        vector: Counting { group: vector_group, events: &parse_events(vector_events)?, hertz },
    })?;
    for (channel, path) in Channel::ALL.into_iter().zip(paths) {
        push_file(&mut collector, channel, path).map_err(|error| format!("{path}: {error}"))?;
    }
    Ok(())
}
