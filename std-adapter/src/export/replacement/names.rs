//! The names of output files: the standard ones, and those of each selection.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::raw_inputs::compute_checksum;
use super::sample::Encoding;
use crate::base::Result;
use crate::base::error::PathContext;
use crate::dataset::Selection;
use crate::dataset_tables::DatasetTables;
use crate::dump::format_stamp;
use crate::export::torch::TABLES as TORCH_TABLES;
use crate::export::{ANALYSIS_DIRECTORY, Format, TEXT_DIRECTORY};
use crate::profile::{Profile, View};
use crate::source::Source;
use crate::torch;

/// The number of stamps that selections are hashed to. They cover 17 years.
const SELECTION_STAMP_COUNT: u32 = 1 << 28;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const TIMELINE_STEMS: &[&str] = &["msprof", "step_trace", "msprof_tx"];
const COMMUNICATION_STEMS: &[&str] = &["communication", "communication_matrix"];

/// A set of file names that only one dump can use in a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NamingScheme {
    /// msprof's names, with the stamp of `start_time`.
    Msprof { start_time: Nanos },
    /// torch_npu's names.
    Torch,
    #[cfg(feature = "parquet")]
    Parquet { start_time: Nanos, rank: Option<u32> },
    /// The names of `analyze`.
    Analysis,
    /// `merged.pftrace`.
    Merged,
}

/// Matches `<directory>/<prefix><stem>[_slice_N]<suffix>`.
pub(super) struct NamePattern {
    directory: PathBuf,
    prefix: String,
    /// `#` at the end stands for a number. An empty list stands for the name of any table.
    stems: &'static [&'static str],
    suffix: String,
    pub format: Format,
    pub encoding: Encoding,
}

/// The parts of a file name that are the same for every selection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OutputName {
    pattern_index: usize,
    pub stem: String,
    pub slice_index: Option<u64>,
}

/// The names of one scheme for one selection. Paths are relative to the output directory.
pub(super) struct NameSet(Vec<NamePattern>);

impl NamingScheme {
    pub(super) fn format_manifest_name(self) -> String {
        let key = match self {
            Self::Msprof { start_time } => format_stamp(start_time),
            Self::Torch => "torch".into(),
            #[cfg(feature = "parquet")]
            Self::Parquet { start_time, rank } => {
                format!("columnar{}", format_rank_suffix(start_time, rank))
            }
            Self::Analysis => "analyze".into(),
            Self::Merged => "merged".into(),
        };
        format!(".ascprof-{key}.manifest")
    }

    /// Whether these names are meant for a directory that holds the outputs of many dumps.
    pub(super) fn shares_directory(self) -> bool {
        !matches!(self, Self::Msprof { .. } | Self::Torch | Self::Analysis)
    }

    /// Identifies the raw files of the selection with this `label`. Only the selections of a merged
    /// trace differ in those, since they select dumps.
    pub(super) fn get_input_key(self, label: Option<&str>) -> &str {
        label.filter(|_| self == Self::Merged).unwrap_or_default()
    }

    /// The names of the selection with this `label`, or else the standard names.
    pub(super) fn build_names(self, label: Option<&str>) -> NameSet {
        NameSet(match self {
            Self::Msprof { start_time } => build_msprof_patterns(start_time, label),
            Self::Torch => build_torch_patterns(&join_label(torch::OUTPUT_DIRECTORY, label)),
            #[cfg(feature = "parquet")]
            Self::Parquet { start_time, rank } => {
                let directory = Path::new(crate::export::PARQUET_DIRECTORY);
                let suffix = format!("{}.parquet", format_rank_suffix(start_time, rank));
                // With a prefix, a glob of the table's name matches no row twice.
                let prefix = label.map(|label| format!("{label}_")).unwrap_or_default();
                let pattern =
                    NamePattern::new(directory, &[], &suffix, Format::Parquet, Encoding::Parquet);
                vec![NamePattern { prefix, ..pattern }]
            }
            Self::Analysis => build_analysis_patterns(&join_label(ANALYSIS_DIRECTORY, label)),
            Self::Merged => {
                let infix = label.map(|label| format!("_{label}")).unwrap_or_default();
                let suffix = format!("{infix}.pftrace");
                let root = Path::new("");
                vec![NamePattern::new(
                    root,
                    &["merged"],
                    &suffix,
                    Format::Perfetto,
                    Encoding::Perfetto,
                )]
            }
        })
    }
}

#[cfg(feature = "parquet")]
pub(in crate::export) fn format_rank_suffix(start_time: Nanos, rank: Option<u32>) -> String {
    let rank = rank.map_or("none".into(), |rank| rank.to_string());
    format!("_rank_{rank}_{}", format_stamp(start_time))
}

fn join_label(directory: &str, label: Option<&str>) -> PathBuf {
    [directory].into_iter().chain(label).collect()
}

#[rustfmt::skip]
fn build_msprof_patterns(start_time: Nanos, label: Option<&str>) -> Vec<NamePattern> {
    // A selection's stamp is earlier, so that a tool that opens the latest gets the full export.
    // Each takes two seconds, the second of them for its JSON tables.
    let offset = label.map_or(0, |label| 1 + compute_checksum(label.as_bytes()) % SELECTION_STAMP_COUNT);
    let time = start_time.saturating_add(-2 * NANOS_PER_SECOND * i64::from(offset));
    let stamp = format_stamp(time);
    let next_stamp = format_stamp(time.saturating_add(NANOS_PER_SECOND));
    let directory = Path::new(TEXT_DIRECTORY);
    vec![
        NamePattern::new(directory, &[], &format!("_{stamp}.csv"), Format::Csv, Encoding::Csv),
        NamePattern::new(directory, &[], &format!("_{next_stamp}.json"), Format::Json, Encoding::Json),
        NamePattern::new(directory, TIMELINE_STEMS, &format!("_{stamp}.json"), Format::Timeline, Encoding::Json),
        NamePattern::new(directory, TIMELINE_STEMS, &format!("_{stamp}.json.gz"), Format::Timeline, Encoding::GzipJson),
        NamePattern::new(directory, &["msprof"], &format!("_{stamp}.pftrace"), Format::Perfetto, Encoding::Perfetto),
        #[cfg(feature = "sqlite")]
        NamePattern::new(Path::new(""), &["msprof"], &format!("_{stamp}.db"), Format::Database, Encoding::Sqlite),
    ]
}

#[rustfmt::skip]
fn build_torch_patterns(directory: &Path) -> Vec<NamePattern> {
    vec![
        NamePattern::new(directory, &TORCH_TABLES, ".csv", Format::Csv, Encoding::Csv),
        NamePattern::new(directory, COMMUNICATION_STEMS, ".json", Format::Csv, Encoding::Json),
        NamePattern::new(directory, &["trace_view"], ".json", Format::Timeline, Encoding::Json),
        NamePattern::new(directory, &["trace_view"], ".json.gz", Format::Timeline, Encoding::GzipJson),
        NamePattern::new(directory, &["analyse"], ".done", Format::Csv, Encoding::Marker),
        #[cfg(feature = "sqlite")]
        NamePattern::new(
            directory, &["ascend_pytorch_profiler", "ascend_pytorch_profiler_#", "analysis"], ".db",
            Format::Database, Encoding::Sqlite,
        ),
    ]
}

#[rustfmt::skip]
fn build_analysis_patterns(directory: &Path) -> Vec<NamePattern> {
    vec![
        NamePattern::new(directory, COMMUNICATION_STEMS, ".json", Format::Json, Encoding::Json),
        NamePattern::new(
            directory, &["communication_device_#", "communication_matrix_device_#"], ".json",
            Format::Json, Encoding::Json,
        ),
        #[cfg(feature = "sqlite")]
        NamePattern::new(
            directory, &["communication_analyzer", "communication_analyzer_device_#"], ".db",
            Format::Database, Encoding::Sqlite,
        ),
    ]
}

impl NamePattern {
    fn new(
        directory: &Path,
        stems: &'static [&'static str],
        suffix: &str,
        format: Format,
        encoding: Encoding,
    ) -> Self {
        let directory = directory.into();
        Self { directory, prefix: String::new(), stems, suffix: suffix.into(), format, encoding }
    }

    /// Whether `stem` names a common table, which only Parquet exports have.
    fn is_common_table(&self, stem: &str) -> bool {
        self.suffix.ends_with(".parquet") && DatasetTables::iter_names().any(|name| name == stem)
    }

    fn parse_path(&self, pattern_index: usize, path: &Path) -> Option<OutputName> {
        let file_name = path.strip_prefix(&self.directory).ok()?.to_str()?;
        let name = file_name.strip_prefix(&self.prefix)?.strip_suffix(&self.suffix)?;
        let is_table = self.encoding == Encoding::Csv || self.stems.is_empty();
        let (stem, slice_index) = match name.rsplit_once("_slice_") {
            Some((stem, index)) if is_table || self.format == Format::Timeline => {
                (stem, Some(parse_number(index)?))
            }
            _ => (name, None),
        };
        let is_match =
            self.stems.is_empty() || self.stems.iter().any(|pattern| matches_stem(pattern, stem));
        is_match.then(|| OutputName { pattern_index, stem: stem.into(), slice_index })
    }
}

fn matches_stem(pattern: &str, stem: &str) -> bool {
    match pattern.strip_suffix('#') {
        Some(prefix) => stem.strip_prefix(prefix).and_then(parse_number).is_some(),
        None => stem == pattern,
    }
}

/// Parses a decimal number that has no sign and no leading zero.
fn parse_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

/// Whether some dump gives a table called `stem`. The registry's other outputs have capitals.
fn is_table_name(stem: &str) -> bool {
    let is_registered = Source::all().any(|source| source.outputs.contains(&stem));
    TORCH_TABLES.contains(&stem) || (is_registered && !stem.contains(char::is_uppercase))
}

impl OutputName {
    /// Whether both name different files of one format and encoding.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.pattern_index == other.pattern_index && self.stem != other.stem
    }

    /// Whether both name slices of one file.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.pattern_index == other.pattern_index
            && self.stem == other.stem
            && self.slice_index.is_some()
            && other.slice_index.is_some()
    }
}

impl NameSet {
    pub fn get_pattern(&self, name: &OutputName) -> &NamePattern {
        &self.0[name.pattern_index]
    }

    pub fn parse_path(&self, path: &Path) -> Option<OutputName> {
        self.0.iter().enumerate().find_map(|(index, pattern)| pattern.parse_path(index, path))
    }

    pub fn format_path(&self, name: &OutputName) -> PathBuf {
        let NamePattern { directory, prefix, suffix, .. } = self.get_pattern(name);
        let slice = name.slice_index.map(|index| format!("_slice_{index}")).unwrap_or_default();
        directory.join(format!("{prefix}{}{slice}{suffix}", name.stem))
    }

    /// Lists the names of this set that exist under `root`, sorted. The stems of `new_names` count
    /// as names of tables.
    pub fn list_existing(&self, root: &Path, new_names: &[OutputName]) -> Result<Vec<OutputName>> {
        let mut directories: Vec<_> = self.0.iter().map(|pattern| &pattern.directory).collect();
        directories.dedup();
        let mut names = Vec::new();
        for directory in directories {
            let path = root.join(directory);
            let entries = match path.read_dir() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.with_path(&path)?,
            };
            for entry in entries {
                names.extend(self.parse_path(&directory.join(entry.with_path(&path)?.file_name())));
            }
        }
        names.retain(|name| {
            !self.get_pattern(name).stems.is_empty()
                || is_table_name(&name.stem)
                || self.get_pattern(name).is_common_table(&name.stem)
                || new_names.iter().any(|new_name| new_name.stem == name.stem)
        });
        names.sort();
        Ok(names)
    }
}

/// Names the part of its dump that `view` selects. `None` if that is the whole dump.
pub(super) fn format_view_label(view: &View<'_>) -> Option<String> {
    let mut selection = view.selected.selection.clone();
    selection.ranks.clear();
    selection.devices.clear();
    if view.devices().len() < view.profile().linked.devices.len() {
        selection.devices.extend(view.devices().iter().map(|device| device.id()));
    }
    if selection.steps.is_some() {
        selection.model.take_if(|model_id| is_only_model(view.profile(), *model_id));
    }
    format_selection_label(&selection)
}

/// Whether no iteration or task of `profile` belongs to another model than `model_id`.
fn is_only_model(profile: &Profile, model_id: u64) -> bool {
    let linked = &profile.linked;
    let tasks = linked.devices.iter().flat_map(|device| device.tasks.iter());
    let mut task_models = tasks.map(|task| linked.get_model_id(task));
    let mut iterations = linked.devices.iter().flat_map(|device| &device.steps.iterations);
    iterations.all(|iteration| iteration.model == model_id)
        && task_models.all(|id| id == NO_ID || u64::from(id) == model_id)
}

/// Names a timeline without the layers that have `disabled_keys`. `None` if there are none.
pub(super) fn format_layer_label(disabled_keys: &BTreeSet<&str>) -> Option<String> {
    let text = disabled_keys.iter().copied().collect::<Vec<_>>().join("+");
    (!text.is_empty()).then(|| format!("layers_{:08x}", compute_checksum(text.as_bytes())))
}

/// Names `selection`, as in `model_1_steps_5-8`. `None` if it has no condition.
pub(in crate::export) fn format_selection_label(selection: &Selection) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(model_id) = selection.model {
        parts.push(format!("model_{model_id}"));
    }
    if let Some(steps) = &selection.steps {
        parts.push(match (*steps.start(), *steps.end()) {
            (first, u64::MAX) => format!("steps_{first}-end"),
            (first, last) if first == last => format!("steps_{first}"),
            (first, last) => format!("steps_{first}-{last}"),
        });
        if let Some(pattern) = &selection.step_pattern {
            parts.push(format!("at_{:08x}", compute_checksum(pattern.as_bytes())));
        }
    }
    if let Some(window) = &selection.window {
        let start = window.start.as_nanos();
        parts.push(match window.end {
            Duration::MAX => format!("time_{start}ns-end"),
            end => format!("time_{start}ns-{}ns", end.as_nanos()),
        });
    }
    if let Some(message) = &selection.range {
        parts.push(format!("range_{:08x}", compute_checksum(message.as_bytes())));
    }
    if !selection.devices.is_empty() {
        parts.push(format!("device_{}", format_ids(selection.devices.iter().map(|&id| id.into()))));
    }
    if !selection.ranks.is_empty() {
        parts.push(format!("rank_{}", format_ids(selection.ranks.iter().copied())));
    }
    (!parts.is_empty()).then(|| parts.join("_"))
}

/// Joins the distinct `ids`, or gives their checksum if that is too long for a file name.
fn format_ids(ids: impl Iterator<Item = u32>) -> String {
    const MAX_LENGTH: usize = 32;
    let ids: BTreeSet<_> = ids.collect();
    let text = ids.iter().map(u32::to_string).collect::<Vec<_>>().join("+");
    if text.len() <= MAX_LENGTH {
        text
    } else {
        format!("{:08x}", compute_checksum(text.as_bytes()))
    }
}
