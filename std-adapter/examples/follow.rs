//! Prints each kernel of a running collection as it is written, with its busiest pipe.
//!
//!     cargo run -p ascprof-std --example follow -- PROFILER_OUTPUT_DIRECTORY

use ascprof_std::raw::{Kind, PATIENCE, Reader, Record};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: follow DIRECTORY")?;
    for kernel in Reader::follow(path, Kind::Kernels, PATIENCE)? {
        let kernel = kernel?;
        let (pipe, ratio) = find_busiest_pipe(&kernel).unwrap_or(("none", 0.0));
        let duration_us = kernel["duration_ns"].as_f64().unwrap_or_default() / 1e3;
        println!("{duration_us:10.2} us  {pipe:>8} {:3.0}%  {}", 100.0 * ratio, kernel["name"]);
    }
    Ok(())
}

/// Returns the name and utilization of the pipe with the highest `*_ratio` metric.
fn find_busiest_pipe(kernel: &Record) -> Option<(&str, f64)> {
    let cores = ["cube", "vector"].into_iter().filter_map(|core| kernel[core].as_object());
    let ratios = cores
        .flatten()
        .filter_map(|(name, value)| Some((name.strip_suffix("_ratio")?, value.as_f64()?)));
    ratios.max_by(|(_, left), (_, right)| left.total_cmp(right))
}
