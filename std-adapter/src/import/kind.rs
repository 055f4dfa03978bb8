//! Recognizes exported files by their names, or else by their contents.

use std::path::Path;

use serde::Serialize;

use super::contents::read_head;
use super::csv::identify_table;
use crate::input::InputPath;

/// What an exported file contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExportKind {
    /// `ascend_pytorch_profiler*.db` or `msprof*.db`.
    Database,
    /// `trace_view.json` or `msprof*.json`.
    Timeline,
    /// `kernel_details.csv` or `op_summary*.csv`.
    Kernels,
    /// `step_trace*.csv`: the iterations that the device marked.
    Iterations,
    /// `step_trace_time.csv`: the time breakdown of PyTorch's steps.
    StepTimes,
    /// `communication.json`.
    Communication,
    /// `communication_matrix.json`.
    CommunicationMatrix,
    /// `analysis.db` or `communication_analyzer.db`.
    AnalysisDatabase,
    /// `operator_details.csv`.
    TorchOperators,
    /// `memory_record.csv`.
    TorchMemory,
    /// `msprof_tx*.csv`.
    Marks,
    /// `profiler_info*.json`.
    TorchInfo,
    /// `profiler_metadata.json`.
    TorchMetadata,
}

impl ExportKind {
    /// Whether a file of this kind is a run without any other file.
    pub(super) fn is_standalone(self) -> bool {
        self <= Self::TorchOperators
    }
}

/// The start and the extension of each known name. The first match applies, so a name precedes its
/// prefixes. Among the names of one kind, the earlier has more data.
const KNOWN_NAMES: &[(&str, &str, Option<ExportKind>)] = &[
    ("ascend_pytorch_profiler", "db", Some(ExportKind::Database)),
    ("ascend_mindspore_profiler", "db", Some(ExportKind::Database)),
    ("msprof", "db", Some(ExportKind::Database)),
    ("trace_view", "json", Some(ExportKind::Timeline)),
    ("msprof_tx", "json", None),
    ("msprof", "json", Some(ExportKind::Timeline)),
    ("kernel_details", "csv", Some(ExportKind::Kernels)),
    ("op_summary", "csv", Some(ExportKind::Kernels)),
    ("step_trace_time", "csv", Some(ExportKind::StepTimes)),
    ("step_trace", "csv", Some(ExportKind::Iterations)),
    ("step_trace", "json", None),
    ("task_time", "csv", None),
    ("task_time", "json", None),
    ("communication_matrix", "json", Some(ExportKind::CommunicationMatrix)),
    ("communication_group", "json", None),
    ("communication", "json", Some(ExportKind::Communication)),
    ("analysis", "db", Some(ExportKind::AnalysisDatabase)),
    ("communication_analyzer", "db", Some(ExportKind::AnalysisDatabase)),
    ("operator_details", "csv", Some(ExportKind::TorchOperators)),
    ("memory_record", "csv", Some(ExportKind::TorchMemory)),
    ("msprof_tx", "csv", Some(ExportKind::Marks)),
    ("profiler_info", "json", Some(ExportKind::TorchInfo)),
    ("profiler_metadata", "json", Some(ExportKind::TorchMetadata)),
];

/// The extensions of the files in a directory whose contents are examined.
const EXAMINED_EXTENSIONS: [&str; 5] = ["csv", "tsv", "json", "db", "sqlite"];

/// The number of digits of the export time in a name, `YYYYMMDDhhmmss`.
const TIMESTAMP_LENGTH: usize = 14;

/// An exported file, and what its name says.
#[derive(Clone, Debug)]
pub(super) struct ExportFile {
    pub path: InputPath,
    pub kind: ExportKind,
    /// The index in [`KNOWN_NAMES`], or its length for a renamed file.
    pub name_index: usize,
    /// The export time in the name.
    pub timestamp: Option<u64>,
    /// `N` of `_slice_N`, in a file that the exporter split.
    pub slice_index: Option<u32>,
    /// The words of the name that are none of the above, such as `rank3`.
    pub label: String,
}

impl ExportFile {
    /// Returns the file if its name is a known one.
    pub fn from_name(path: &InputPath) -> Option<Self> {
        let (stem, extension) = split_name(path);
        let name_index = find_known_name(&stem, &extension)?;
        let (prefix, _, kind) = KNOWN_NAMES[name_index];
        Some(Self::new(path, kind?, name_index, &stem.replacen(prefix, "", 1)))
    }

    /// Returns any CSV file, with the name of its table as its label.
    pub fn from_table_name(path: &InputPath) -> Option<Self> {
        let (stem, extension) = split_name(path);
        let is_table = ["csv", "tsv"].contains(&extension.as_str()) && !stem.starts_with('.');
        is_table.then(|| Self::new(path, ExportKind::Kernels, KNOWN_NAMES.len(), &stem))
    }

    /// Returns the file if its first bytes are those of an export.
    pub fn from_contents(path: &InputPath) -> Option<Self> {
        let kind = identify_contents(path)?;
        Some(Self::new(path, kind, KNOWN_NAMES.len(), &split_name(path).0))
    }

    /// Whether `path` has an unknown name and the extension of an export.
    pub fn may_be_renamed(path: &Path) -> bool {
        let (stem, extension) = split_name(path);
        EXAMINED_EXTENSIONS.contains(&extension.as_str())
            && find_known_name(&stem, &extension).is_none()
    }

    fn new(path: &InputPath, kind: ExportKind, name_index: usize, suffix: &str) -> Self {
        let mut timestamp = None;
        let mut slice_index = None;
        let mut label_words = Vec::new();
        let mut words = suffix.split(['_', '-', ' ', '.']).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            match word.parse() {
                Ok(number) if word.len() >= TIMESTAMP_LENGTH => timestamp = Some(number),
                _ if word == "slice" => slice_index = words.next().and_then(|n| n.parse().ok()),
                _ => label_words.push(word),
            }
        }
        let label = label_words.join("_");
        Self { path: path.clone(), kind, name_index, timestamp, slice_index, label }
    }

    /// Returns the rank in a name such as `profiler_info_3.json` or `kernel_details_rank3.csv`.
    pub fn parse_rank(&self) -> Option<u32> {
        if let Some((_, suffix)) = self.label.split_once("rank") {
            return suffix.trim_start_matches('_').split('_').next()?.parse().ok();
        }
        let (prefix, ..) = KNOWN_NAMES.get(self.name_index)?;
        prefix.contains("profiler").then(|| self.label.parse().ok())?
    }
}

fn find_known_name(stem: &str, extension: &str) -> Option<usize> {
    KNOWN_NAMES.iter().position(|name| name.1 == extension && stem.starts_with(name.0))
}

/// Returns the stem and the extension of `path` in lower case, without `.gz`.
fn split_name(path: &Path) -> (String, String) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.into(), extension.into())
}

/// A text that occurs near the start of each kind of JSON file.
const JSON_SIGNATURES: [(&str, ExportKind); 5] = [
    ("\"Communication Time Info\"", ExportKind::Communication),
    ("\"Transport Type\"", ExportKind::CommunicationMatrix),
    ("\"process_name\"", ExportKind::Timeline),
    ("\"cpu_op\"", ExportKind::Timeline),
    ("\"connection_id\"", ExportKind::Timeline),
];

fn identify_contents(path: &InputPath) -> Option<ExportKind> {
    let head = read_head(path).ok()?;
    #[cfg(feature = "sqlite")]
    if head.starts_with(b"SQLite format 3\0") {
        return super::sqlite::identify_database(path);
    }
    let text = encoding_rs::UTF_8.decode(&head).0;
    if text.trim_start().starts_with(['[', '{']) {
        let signature = JSON_SIGNATURES.iter().find(|(signature, _)| text.contains(signature));
        return signature.map(|&(_, kind)| kind);
    }
    identify_table(text.as_bytes())
}
