//! Writes the seed corpus of each target under the directory given as the argument.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ascprof_benches::archive::{EXTENSIONS, encode_archive};
use ascprof_benches::synth::IdEncoding;
use ascprof_core::collector::Channel;
use ascprof_fuzz::bases::{self, BaseDump};
use ascprof_fuzz::decoders::DECODER_CHECKS;
use ascprof_fuzz::script::{self, ScriptHeader};
use ascprof_fuzz::{edit, exports};
// This program is built with the targets, and their instrumentation calls into the fuzzer.
use libfuzzer_sys as _;
use zerocopy::IntoBytes;

fn main() -> io::Result<()> {
    let root = env::args_os().nth(1).map(PathBuf::from);
    let root = root.ok_or_else(|| io::Error::other("usage: seeds DIRECTORY"))?;
    let bases = bases::build_all();
    let scripts = bases.iter().filter_map(build_push_script).chain([build_step_script()]).collect();
    write_seeds(&root.join("decoders"), &build_decoder_seeds(&bases))?;
    write_seeds(&root.join("collector"), &scripts)?;
    write_seeds(&root.join("capi"), &scripts)?;
    write_seeds(&root.join("import"), &build_import_seeds(&exports::export_bases(&bases)))?;
    write_seeds(&root.join("timeline"), &build_timeline_seeds())?;
    write_seeds(&root.join("archive"), &build_archive_seeds(&bases[0])?)?;
    write_seeds(&root.join("dump"), &build_dump_seeds(&bases))
}

type Seeds = BTreeSet<Vec<u8>>;

fn write_seeds(directory: &Path, seeds: &Seeds) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(directory.join(format!("seed-{index}")), seed)?;
    }
    Ok(())
}

/// Makes a seed of each unmodified export, and one that replaces each file with its start.
fn build_import_seeds(exports: &[bases::DumpFiles]) -> Seeds {
    let mut seeds = Seeds::new();
    for (export_index, files) in exports.iter().enumerate() {
        seeds.insert(vec![export_index as u8]);
        for (file_index, (_, bytes)) in files.iter().enumerate() {
            let mut seed = vec![export_index as u8];
            edit::encode_replacement(&mut seed, file_index, &bytes[..bytes.len().min(8192)]);
            seeds.insert(seed);
        }
    }
    seeds
}

fn is_data_file(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with("data") || parent.ends_with("FRAMEWORK"))
        && path.extension().is_none_or(|extension| extension != "done")
}

/// Pairs the start of each kind of file with every decoder. The fuzzer keeps the useful pairs.
fn build_decoder_seeds(bases: &[BaseDump]) -> Seeds {
    let mut seeds = Seeds::new();
    let mut seen = BTreeSet::new();
    for (path, bytes) in bases.iter().flat_map(|base| &base.files) {
        if is_data_file(path) && seen.insert((path, bytes.first())) {
            let prefix = &bytes[..bytes.len().min(1024)];
            for decoder_index in 0..DECODER_CHECKS.len() {
                seeds.insert([&[decoder_index as u8, 36], prefix].concat());
            }
        }
    }
    seeds
}

/// Builds a script that pushes the device's files, if there are any that a collector reads.
fn build_push_script(BaseDump { setup, files, .. }: &BaseDump) -> Option<Vec<u8>> {
    let platform = setup.chip.platform;
    let expanded_ids = (setup.id_encoding == IdEncoding::Expanded).into();
    let mut header =
        ScriptHeader { platform, expanded_ids, hertz_shift: 33, ..ScriptHeader::default() };
    let metrics = setup.metrics.as_ref()?;
    for (core, (group, events)) in [&metrics.cube, &metrics.vector].into_iter().enumerate() {
        header.groups[core] =
            script::list_metric_groups(platform).iter().position(|name| name == group)? as u8;
        header.event_counts[core] = events.len() as u8;
        header.events[core][..events.len()].copy_from_slice(events);
    }
    let mut input = header.as_bytes().to_vec();
    for (path, bytes) in files.iter().filter(|(path, _)| is_data_file(path)) {
        let channel = match path.file_prefix()?.to_str()? {
            "ts_track" => Channel::Steps,
            "stars_soc" | "hwts" => Channel::Tasks,
            "ffts_profile" | "aicore" => Channel::Counters,
            _ => continue,
        };
        script::encode_pushes(&mut input, channel, &bytes[..bytes.len().min(2048)]);
    }
    (input.len() > size_of::<ScriptHeader>()).then_some(input)
}

/// Builds two iterations for the step machine alone.
fn build_step_script() -> Vec<u8> {
    let header = ScriptHeader { platform: u8::MAX, ..ScriptHeader::default() };
    let iteration = [10, 0, 8, 9, 2, 3, 6, 7, 4, 1, 11].map(|tag| [tag, 1, 10]);
    [header.as_bytes(), iteration.as_bytes(), iteration.as_bytes()].concat()
}

/// Encodes `base` in every format, and each result again as the only member of a tar file.
fn build_archive_seeds(base: &BaseDump) -> io::Result<Seeds> {
    let mut members = Vec::new();
    for (path, bytes) in &base.files {
        if path.extension().is_none_or(|extension| extension != "done") {
            members.push((format!("{}/{}", base.name, path.display()), bytes.clone()));
        }
    }
    let mut seeds = Seeds::new();
    for extension in EXTENSIONS {
        let bytes = encode_archive(&members, extension)?;
        seeds.insert(encode_archive(&[(format!("rank.{extension}"), bytes.clone())], "tar")?);
        seeds.insert(bytes);
    }
    Ok(seeds)
}

/// Builds one edit per file that replaces it with itself, skipping metadata of earlier bases.
fn build_dump_seeds(bases: &[BaseDump]) -> Seeds {
    let mut seeds = Seeds::new();
    let mut seen = BTreeSet::new();
    for (base_index, base) in bases.iter().enumerate() {
        for (file_index, (path, bytes)) in base.files.iter().enumerate() {
            if is_data_file(path) || seen.insert((path, bytes.len())) {
                let mut input = vec![base_index as u8, seeds.len() as u8];
                edit::encode_replacement(&mut input, file_index, bytes);
                seeds.insert(input);
            }
        }
    }
    seeds
}

/// Builds one timeline as an array and as an object.
fn build_timeline_seeds() -> Seeds {
    let events = include_str!("timeline_seed.json");
    Seeds::from([events.into(), format!(r#"{{"traceEvents":{events},"other":[]}}"#).into()])
}
