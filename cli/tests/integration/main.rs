//! Integration tests that run the `ascprof` program.

mod answer;
mod archive;
mod common;
mod conversion;
mod damage;
mod export;
mod import;
mod incomplete_input;
mod job;
mod memory;
mod msprof;
mod output_safety;
mod query;
mod records;
mod sources;
