//! Decides where the files of an export go, and which existing files they may replace.
//!
//! A file is replaced or deleted only if it has exactly one of the export's [`names`], and the
//! export regenerates what it holds. The [`manifest`] proves that for the files that it lists.
//! Every other file is compared with its replacement by a [`comparison`] of samples.

mod capture;
mod comparison;
mod manifest;
mod names;
mod ownership;
mod plan;
mod raw_inputs;
mod sample;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub(super) use self::capture::check_capture_outputs;
pub(crate) use self::names::NamingScheme;
#[cfg(feature = "parquet")]
pub(super) use self::names::format_rank_suffix;
pub(super) use self::names::format_selection_label;
use self::plan::ReplacementPlan;
pub(super) use self::raw_inputs::RawInputs;
use super::{Format, Layers};
use crate::base::error::PathContext;
use crate::base::temporary::defer_abort;
use crate::base::{Error, Result};
use crate::profile::{Profile, View};
use crate::writer::output::{OutputFile, OutputFileSet, StagedFile, create_directory};

/// The suffixes of the files that SQLite keeps beside a database, and applies to any of that name.
const SQLITE_SIDECAR_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The destination and the origin of a set of output files.
pub(crate) struct Publication<'a> {
    pub(super) directory: &'a Path,
    /// Existing files of other formats are left unchanged.
    pub(super) formats: &'a [Format],
    pub(super) schemes: Vec<NamingScheme>,
    /// `None` for a full export.
    pub(super) selection_label: Option<String>,
    pub(super) raw_inputs: RawInputs,
    /// Whether `directory` is the dump itself.
    pub(super) is_in_place: bool,
    /// `None` for the outputs of several dumps.
    pub(super) profile: Option<&'a Profile>,
}

impl<'a> Publication<'a> {
    pub fn new(
        view: &View<'a>,
        directory: &'a Path,
        formats: &'a [Format],
        schemes: Vec<NamingScheme>,
    ) -> Result<Self> {
        Ok(Self {
            directory,
            formats,
            schemes,
            selection_label: names::format_view_label(view),
            raw_inputs: RawInputs::from_profile(view.profile())?,
            is_in_place: is_same_directory(directory, view.profile().dump().path()),
            profile: Some(view.profile()),
        })
    }

    /// Makes this a selection, if `layers` omit a track from the timelines of `view`.
    pub(super) fn select_layers(&mut self, view: &View<'_>, layers: &Layers) {
        if self.formats.contains(&Format::Timeline) {
            let mut parts: Vec<_> = self.selection_label.take().into_iter().collect();
            parts.extend(names::format_layer_label(&layers.list_disabled_keys(&view.timeline())));
            self.selection_label = (!parts.is_empty()).then(|| parts.join("_"));
        }
    }

    /// Renames the files of `outputs` into place, in order. If it refuses, no file has changed.
    pub fn publish(
        &self,
        outputs: impl IntoIterator<Item = OutputFileSet>,
    ) -> Result<Vec<OutputFile>> {
        if let Some(profile) = self.profile {
            profile.dump().input_path().check_loaded_files()?;
        }
        let mut files: Vec<_> =
            outputs.into_iter().flat_map(OutputFileSet::into_staged_files).collect();
        let _directory_lock = lock_directory(self.directory);
        let mut plans = Vec::new();
        for scheme in &self.schemes {
            plans.push(ReplacementPlan::new(self, scheme, &mut files)?);
        }
        if let Some(profile) = self.profile
            && !self.is_in_place
            && self.schemes.iter().any(|scheme| !scheme.shares_directory())
        {
            ownership::check_directory_owner(profile, self.directory)?;
        }

        let _abort_guard = defer_abort();
        for plan in &plans {
            for (source, destination) in &plan.renames {
                rename_output(source, destination)?;
            }
            for path in &plan.stale_paths {
                remove_sidecars(path)?;
                ignore_not_found(fs::remove_file(path)).with_path(path)?;
            }
        }
        // Consumers start when the last output appears, so the manifests are written first.
        for (path, manifest) in plans.iter().filter_map(|plan| plan.manifest.as_ref()) {
            manifest.write(path)?;
        }
        files.into_iter().map(publish_file).collect()
    }
}

fn publish_file(file: StagedFile) -> Result<OutputFile> {
    prepare_destination(&file.destination)?;
    file.persist()
}

fn prepare_destination(path: &Path) -> Result<()> {
    create_directory(path.parent().unwrap_or(path))?;
    remove_sidecars(path)
}

fn rename_output(source: &Path, destination: &Path) -> Result<()> {
    prepare_destination(destination)?;
    for (source, destination) in list_sidecars(source).zip(list_sidecars(destination)) {
        ignore_not_found(fs::rename(&source, destination)).with_path(&source)?;
    }
    fs::rename(source, destination).with_path(source)
}

fn remove_sidecars(path: &Path) -> Result<()> {
    for sidecar in list_sidecars(path) {
        ignore_not_found(fs::remove_file(&sidecar)).with_path(&sidecar)?;
    }
    Ok(())
}

/// Yields nothing unless `path` names a database.
fn list_sidecars(path: &Path) -> impl Iterator<Item = PathBuf> {
    let is_database = path.extension().is_some_and(|extension| extension == "db");
    let suffixes = SQLITE_SIDECAR_SUFFIXES.iter().filter(move |_| is_database);
    suffixes.map(|suffix| path.with_extension(format!("db{suffix}")))
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Serializes the publications into `directory`. Some network file systems cannot lock one.
fn lock_directory(directory: &Path) -> Option<File> {
    let file = File::open(directory).ok()?;
    file.lock().ok()?;
    Some(file)
}

pub(super) fn is_same_directory(first: &Path, second: &Path) -> bool {
    first.canonicalize().is_ok_and(|first| second.canonicalize().is_ok_and(|path| path == first))
}

/// The error of an export that would destroy the file at `path`, or mix with it.
fn create_refusal(path: &Path, reason: &str) -> Error {
    Error::new(path, format!("{reason}; nothing was replaced. Choose another directory with -o"))
}
