//! The host's two dictionaries: names by hash, and type names by level and type code.

use std::hash::Hash;
use std::ops::Range;

use ascprof_core::code::ReportLevel;

use super::ResultDirectory;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::{Map, Result, StringId, Strings};
use crate::source::{Source, host};

/// Task types that some runtimes launch but omit from the dictionary.
const UNLISTED_TASK_TYPES: &[(u64, &str)] = &[(27, "DYNAMIC_ENABLE"), (28, "DYNAMIC_DISABLE")];

/// The task types that linking depends on, with the codes that they have in all known real captures.
/// A killed job has no dictionary, and without these it would appear to have run no kernel.
const DEFAULT_TASK_TYPES: &[(u64, &str)] = &[
    (0, "KERNEL_AICORE"),
    (1, "KERNEL_AICPU"),
    (5, "MEMCPY_ASYNC"),
    (50, "STARS_COMMON"),
    (52, "FFTS_PLUS"),
    (64, "PROFILING_ENABLE"),
    (65, "PROFILING_DISABLE"),
    (66, "KERNEL_AIVEC"),
    (108, "KERNEL_MIX_AIC"),
    (109, "KERNEL_MIX_AIV"),
];

#[derive(Debug, Default)]
pub(crate) struct NameDictionary {
    names: Map<u64, Box<str>>,
    type_names: Map<(ReportLevel, u64), Box<str>>,
}

impl NameDictionary {
    /// Reads both dictionaries of `directory`. Reading them again adds nothing to `damage`.
    pub fn read(directory: &ResultDirectory, damage: &DamageCollector) -> Result<Self> {
        let names = read_entries(directory, &host::HASH_DICTIONARY, damage)?;
        Ok(Self { names, ..Self::read_types(directory, damage)? })
    }

    /// Reads only the type names of `directory`.
    pub(super) fn read_types(
        directory: &ResultDirectory,
        damage: &DamageCollector,
    ) -> Result<Self> {
        let mut type_names = read_entries(directory, &host::TYPE_DICTIONARY, damage)?;
        let default_types = if type_names.is_empty() { DEFAULT_TASK_TYPES } else { &[] };
        for &(code, name) in UNLISTED_TASK_TYPES.iter().chain(default_types) {
            type_names.entry((ReportLevel::RUNTIME, code)).or_insert_with(|| name.into());
        }
        Ok(Self { names: Map::default(), type_names })
    }

    /// Reports each required dictionary that `directory` lacks. A run without operators may have
    /// no hashed names.
    pub fn report_missing_files(
        directory: &ResultDirectory,
        has_operators: bool,
        damage: &DamageCollector,
    ) {
        let has_type_codes =
            directory.has_source(&host::API_CALLS) || directory.has_source(&host::TASK_TRACK);
        let requirements =
            [(&host::TYPE_DICTIONARY, has_type_codes), (&host::HASH_DICTIONARY, has_operators)];
        for (source, is_required) in requirements {
            if is_required && !directory.has_data(source) {
                let file = directory
                    .path
                    .join(format!("data/unaging.{}.slice_0", source.file_patterns[0]));
                damage.report_file(&file, Loss::MissingDictionary);
            }
        }
    }

    pub fn get_name(&self, hash: u64) -> Option<&str> {
        self.names.get(&hash).map(Box::as_ref)
    }

    /// Interns the name of `hash`, or the decimal hash if it has no entry.
    pub fn intern_name(&self, hash: u64, strings: &mut Strings) -> StringId {
        intern_name_or_key(self.get_name(hash), hash, strings)
    }

    /// Iterates over the code and name of each type of `level`.
    pub fn iter_types(&self, level: ReportLevel) -> impl Iterator<Item = (u64, &str)> {
        let entries = self.type_names.iter().filter(move |(key, _)| key.0 == level);
        entries.map(|(&(_, code), name)| (code, name.as_ref()))
    }

    /// Interns the name of a type, or the decimal `code` if it has no entry.
    pub fn intern_type_name(
        &self,
        level: ReportLevel,
        code: u64,
        strings: &mut Strings,
    ) -> StringId {
        intern_name_or_key(self.type_names.get(&(level, code)).map(Box::as_ref), code, strings)
    }
}

fn intern_name_or_key(name: Option<&str>, key: u64, strings: &mut Strings) -> StringId {
    match name {
        Some(name) => strings.intern(name),
        None => strings.intern_display(key),
    }
}

fn read_entries<K: DictionaryKey>(
    directory: &ResultDirectory,
    source: &Source,
    damage: &DamageCollector,
) -> Result<Map<K, Box<str>>> {
    let mut entries = Map::default();
    let pass_damage = DamageCollector::default();
    for file in directory.iter_source_files(source) {
        for segment in file.load_segments()? {
            let mut parser = DictionaryParser::default();
            for slice in &segment.slices {
                parser.push(&slice.bytes, &mut entries, |range| {
                    segment.report_skipped(range, &pass_damage);
                });
            }
            segment.report_skipped(parser.discard_partial_line(), &pass_damage);
        }
    }
    damage.merge(pass_damage);
    Ok(entries)
}

/// The key of a dictionary entry.
pub(crate) trait DictionaryKey: Eq + Hash + Sized {
    fn parse_key(text: &str) -> Option<Self>;
}

/// `HASH`.
impl DictionaryKey for u64 {
    fn parse_key(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// `LEVEL_CODE`.
impl DictionaryKey for (ReportLevel, u64) {
    fn parse_key(text: &str) -> Option<Self> {
        let (level, code) = text.split_once('_')?;
        Some((ReportLevel(level.parse().ok()?), code.parse().ok()?))
    }
}

/// Parses `KEY:NAME` lines from bytes that arrive in chunks.
#[derive(Default)]
pub(crate) struct DictionaryParser {
    /// The bytes after the last newline.
    partial_line: Vec<u8>,
    /// The offset of `partial_line` in the stream.
    line_offset: u64,
}

impl DictionaryParser {
    /// Adds the lines that `chunk` completes to `entries`. Passes the byte range of each invalid
    /// line to `on_invalid_line`.
    pub fn push<K: DictionaryKey>(
        &mut self,
        chunk: &[u8],
        entries: &mut Map<K, Box<str>>,
        mut on_invalid_line: impl FnMut(Range<u64>),
    ) {
        for part in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.partial_line.extend_from_slice(part);
            if !part.ends_with(b"\n") {
                break;
            }
            let line = encoding_rs::UTF_8.decode(&self.partial_line).0;
            if let Some((key, name)) = parse_entry(&line) {
                entries.insert(key, name.into());
                self.consume_line();
            } else {
                on_invalid_line(self.discard_partial_line());
            }
        }
    }

    /// The number of bytes after the last newline.
    pub fn partial_line_length(&self) -> usize {
        self.partial_line.len()
    }

    /// Drops the buffered line, whose name may be truncated. Returns its byte range, which is empty
    /// if the line is blank.
    pub fn discard_partial_line(&mut self) -> Range<u64> {
        let is_blank = encoding_rs::UTF_8.decode(&self.partial_line).0.trim().is_empty();
        let range = self.consume_line();
        if is_blank { range.end..range.end } else { range }
    }

    fn consume_line(&mut self) -> Range<u64> {
        let start = self.line_offset;
        self.line_offset += self.partial_line.len() as u64;
        self.partial_line.clear();
        start..self.line_offset
    }
}

fn parse_entry<K: DictionaryKey>(line: &str) -> Option<(K, &str)> {
    // Names can contain colons, but keys cannot.
    let (key, name) = line.strip_suffix('\n')?.split_once(':')?;
    Some((K::parse_key(key)?, name.strip_suffix('\r').unwrap_or(name)))
}
