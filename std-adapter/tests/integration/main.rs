//! Integration tests of `ascprof-std`, from generated dumps to exported values.

mod acl_graph;
mod aicpu_collectives;
mod analyze;
mod answer;
mod common;
mod cpu;
mod damage;
mod damage_properties;
mod export;
mod exported_values;
mod findings;
mod graph;
mod layers;
mod linking;
mod parquet;
mod partial_profile;
mod perfetto;
mod platforms;
mod ranges;
mod records;
mod samples;
mod selection;
mod steps;
mod system;
mod torch;
mod units;
