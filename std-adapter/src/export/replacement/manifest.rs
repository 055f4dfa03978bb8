//! The hidden file that records from which raw files and selection each output was made.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::raw_inputs::InputFingerprint;
use crate::base::Result;
use crate::base::error::PathContext;
use crate::writer::output::replace_file;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// By [`NamingScheme::get_input_key`](super::NamingScheme::get_input_key).
    pub inputs: BTreeMap<String, InputFingerprint>,
    /// By path, relative to the output directory.
    pub outputs: BTreeMap<PathBuf, OutputRecord>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct OutputRecord {
    pub size: u64,
    pub selection_label: Option<String>,
    /// The total size of the raw files, which shows whether the dump has grown since.
    pub input_size: u64,
    /// The row count of a selection's database, which identifies it after a viewer enlarged it.
    pub row_count: Option<u64>,
}

impl Manifest {
    /// Reads the manifest at `path`, without the outputs that are no longer in `directory`.
    /// An absent or invalid manifest lists no outputs.
    pub fn read(path: &Path, directory: &Path) -> Self {
        let bytes = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
        let mut manifest: Self =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).unwrap_or_default();
        manifest.outputs.retain(|path, record| record.is_valid() && directory.join(path).is_file());
        manifest
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        replace_file(path, &serde_json::to_vec(self).with_path(path)?)
    }

    /// Whether the output at `path` in `directory` still has its recorded size.
    pub fn is_unchanged(&self, directory: &Path, path: &Path) -> bool {
        let size = directory.join(path).metadata().ok().map(|metadata| metadata.len());
        self.outputs.get(path).is_some_and(|record| Some(record.size) == size)
    }

    pub fn get_selection_label(&self, path: &Path) -> Option<&str> {
        self.outputs.get(path)?.selection_label.as_deref()
    }
}

impl OutputRecord {
    /// The label becomes part of a path, which must stay inside the output directory.
    fn is_valid(&self) -> bool {
        self.selection_label.as_ref().is_none_or(|label| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+".contains(&byte))
        })
    }
}
