//! Plans the changes to the files of one naming scheme, or refuses them.

use std::path::{Path, PathBuf};

use super::capture::list_absent_parts;
use super::comparison::FileComparison;
use super::manifest::{Manifest, OutputRecord};
use super::names::{NameSet, NamingScheme, OutputName};
use super::ownership::check_task_times;
use super::sample::{Encoding, SampleExtent, SlicedOutput, read_windows};
use super::{Publication, create_refusal};
use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::writer::output::StagedFile;

/// The tables that torch_npu and ascprof derive from the same raw data. torch_npu can write its
/// other files where ascprof has no rows.
const TORCH_CORE_TABLES: [&str; 4] =
    ["kernel_details", "operator_details", "operator_memory", "memory_record"];
const KERNEL_TABLES: [&str; 2] = ["op_summary", "kernel_details"];
/// The table that groups the rows of another. It can shrink when a dump grows and kernels get types.
const GROUPED_TABLE: &str = "op_statistic";
/// The number of leading bytes that all slices of one file share.
const SLICE_PREFIX_SIZE: u64 = 8;

#[derive(Default)]
pub(super) struct ReplacementPlan {
    /// The source and destination of each file of a selection that gives up the standard names.
    pub renames: Vec<(PathBuf, PathBuf)>,
    /// The files of an earlier variant of this export.
    pub stale_paths: Vec<PathBuf>,
    /// The manifest to write, and its path.
    pub manifest: Option<(PathBuf, Manifest)>,
}

struct Planner<'a> {
    publication: &'a Publication<'a>,
    scheme: NamingScheme,
    manifest: Manifest,
    standard_names: NameSet,
    new_names: Vec<OutputName>,
    /// The temporary path for each entry of `new_names`.
    temporary_paths: Vec<PathBuf>,
}

impl ReplacementPlan {
    /// Also sets the final destination of each of `files` that has a standard name of `scheme`.
    pub fn new(
        publication: &Publication<'_>,
        scheme: &NamingScheme,
        files: &mut [StagedFile],
    ) -> Result<Self> {
        let directory = publication.directory;
        let manifest_path = directory.join(scheme.format_manifest_name());
        let mut planner = Planner {
            publication,
            scheme: *scheme,
            manifest: Manifest::read(&manifest_path, directory),
            standard_names: scheme.build_names(None),
            new_names: Vec::new(),
            temporary_paths: Vec::new(),
        };
        let mut new_files = Vec::new();
        for file in files {
            let relative_path = file.destination.strip_prefix(directory).with_path(directory)?;
            if let Some(name) = planner.standard_names.parse_path(relative_path) {
                planner.new_names.push(name);
                planner.temporary_paths.push(file.temporary.path().into());
                new_files.push(file);
            }
        }
        planner.check_raw_inputs()?;
        planner.forget_overwritten_selections()?;

        let mut plan = Self::default();
        let names = planner.choose_names()?;
        let mut existing_names = planner.list_outputs(&names)?;
        if publication.selection_label.is_none() {
            plan.renames = planner.rename_selections(&mut existing_names)?;
        }
        let adds_file = planner.new_names.iter().any(|name| !existing_names.contains(name));
        existing_names
            .retain(|name| planner.is_replaced(name) || planner.is_outdated(&names, name));
        planner.check_unlisted_files(&names, &existing_names)?;
        if adds_file {
            planner.check_unlisted_owner()?;
        }
        plan.stale_paths = planner.find_stale_paths(&names, &existing_names);

        let mut manifest = planner.manifest;
        for (file, name) in new_files.into_iter().zip(&planner.new_names) {
            let path = names.format_path(name);
            file.destination = directory.join(&path);
            let mut record = OutputRecord {
                size: file.size()?,
                selection_label: publication.selection_label.clone(),
                input_size: publication.raw_inputs.get_total_size(),
                row_count: None,
            };
            if record.selection_label.is_some() {
                record.row_count = count_database_rows(&names, name, file.temporary.path())?;
            }
            manifest.outputs.insert(path, record);
        }
        let input_key = scheme.get_input_key(publication.selection_label.as_deref());
        manifest.inputs.insert(input_key.into(), publication.raw_inputs.fingerprint.clone());
        if adds_file || manifest_path.is_file() {
            plan.manifest = Some((manifest_path, manifest));
        }
        Ok(plan)
    }
}

impl Planner<'_> {
    fn check_raw_inputs(&self) -> Result<()> {
        let Publication { directory, raw_inputs, selection_label, .. } = self.publication;
        let input_key = self.scheme.get_input_key(selection_label.as_deref());
        // An empty marker holds nothing.
        let output = self.manifest.outputs.iter().find(|(_, record)| {
            record.size > 0
                && self.scheme.get_input_key(record.selection_label.as_deref()) == input_key
        });
        if let Some((path, _)) = output
            && let Some(inputs) = self.manifest.inputs.get(input_key)
            && let Some(reason) = raw_inputs.find_difference(inputs)
        {
            return Err(create_refusal(&directory.join(path), &reason));
        }
        Ok(())
    }

    /// Unlists the files of a selection that another program has since written over.
    fn forget_overwritten_selections(&mut self) -> Result<()> {
        let directory = self.publication.directory;
        let names = &self.standard_names;
        for name in names.list_existing(directory, &self.new_names)? {
            let path = names.format_path(&name);
            if self.manifest.get_selection_label(&path).is_some() && !self.is_recorded(names, &name)
            {
                let row_count = count_database_rows(names, &name, &directory.join(&path))?;
                if row_count.is_none() || row_count != self.manifest.outputs[&path].row_count {
                    self.manifest.outputs.remove(&path);
                }
            }
        }
        Ok(())
    }

    /// Lists the existing files that have one of `names`, except those that are only named like a
    /// slice. Unlisted slices are numbered from 0 without a gap, and at least two start alike.
    fn list_outputs(&self, names: &NameSet) -> Result<Vec<OutputName>> {
        let existing_names = names.list_existing(self.publication.directory, &self.new_names)?;
        let mut output_names = Vec::new();
        for slices in existing_names.chunk_by(OutputName::is_same_file) {
            let mut prefixes = Vec::new();
            for (index, path) in (0..).zip(self.locate_output(names, slices).paths) {
                if slices[prefixes.len()].slice_index != Some(index) || !path.is_file() {
                    break;
                }
                prefixes.push(read_windows(&path, 1, SLICE_PREFIX_SIZE)?);
            }
            let slice_count = prefixes.iter().take_while(|&prefix| *prefix == prefixes[0]).count();
            for (index, name) in slices.iter().enumerate() {
                if name.slice_index.is_none()
                    || (slice_count > 1 && index < slice_count)
                    || self.is_recorded(names, name)
                    || self.new_names.contains(name)
                {
                    output_names.push(name.clone());
                }
            }
        }
        Ok(output_names)
    }

    /// A full export has the standard names. A selection has them if they are free or hold it.
    fn choose_names(&self) -> Result<NameSet> {
        let Some(label) = self.publication.selection_label.as_deref() else {
            return Ok(self.scheme.build_names(None));
        };
        let selection_names = self.scheme.build_names(Some(label));
        if self.list_outputs(&selection_names)?.is_empty() && self.can_use_standard_names(label)? {
            return Ok(self.scheme.build_names(None));
        }
        Ok(selection_names)
    }

    fn can_use_standard_names(&self, label: &str) -> Result<bool> {
        let names = &self.standard_names;
        let existing_names = self.list_outputs(names)?;
        let raw_inputs = &self.publication.raw_inputs;
        let mut is_available = existing_names.is_empty();
        for slices in existing_names.chunk_by(OutputName::is_same_file) {
            let name = &slices[0];
            let old = self.locate_output(names, slices);
            let holds_selection = match self.manifest.outputs.get(&names.format_path(name)) {
                Some(record) => record.selection_label.as_deref() == Some(label),
                None if !self.is_replaced(name) || old.encoding == Encoding::Marker => continue,
                None if find_irregular_file(&old).is_some() => false,
                None => match self.locate_successor(name) {
                    Some(new) => FileComparison { old, new, raw_inputs, compares_times: true }
                        .has_equal_records()?,
                    None if self.is_dispensable(name, &old)? => continue,
                    None => false,
                },
            };
            if !holds_selection {
                return Ok(false);
            }
            is_available = true;
        }
        Ok(is_available)
    }

    /// Plans to give the files of a selection their own names, and removes them from `names`.
    fn rename_selections(
        &mut self,
        names: &mut Vec<OutputName>,
    ) -> Result<Vec<(PathBuf, PathBuf)>> {
        let directory = self.publication.directory;
        let mut renames = Vec::new();
        for name in std::mem::take(names) {
            let source = self.standard_names.format_path(&name);
            let Some(label) = self.manifest.get_selection_label(&source) else {
                names.push(name);
                continue;
            };
            let destination = self.scheme.build_names(Some(label)).format_path(&name);
            let destination_path = directory.join(&destination);
            if self.manifest.is_unchanged(directory, &destination) {
                // The selection has been exported again, under its own names.
                names.push(name);
                continue;
            }
            if destination_path.symlink_metadata().is_ok() {
                let reason = format!("has the name that {} must be renamed to", source.display());
                return Err(create_refusal(&destination_path, &reason));
            }
            renames.push((directory.join(&source), destination_path));
            if let Some(record) = self.manifest.outputs.remove(&source) {
                self.manifest.outputs.insert(destination, record);
            }
        }
        Ok(renames)
    }

    /// Whether this export is responsible for the file called `name`.
    fn is_replaced(&self, name: &OutputName) -> bool {
        self.publication.formats.contains(&self.standard_names.get_pattern(name).format)
            || self.new_names.contains(name)
    }

    /// Whether the file called `name` is this selection's, from before the dump grew.
    fn is_outdated(&self, names: &NameSet, name: &OutputName) -> bool {
        let Publication { raw_inputs, selection_label, .. } = self.publication;
        self.is_recorded(names, name)
            && self.manifest.outputs.get(&names.format_path(name)).is_some_and(|record| {
                record.selection_label == *selection_label
                    && record.input_size < raw_inputs.get_total_size()
            })
    }

    fn locate_output(&self, names: &NameSet, slices: &[OutputName]) -> SlicedOutput {
        let directory = self.publication.directory;
        let paths = slices.iter().map(|slice| directory.join(names.format_path(slice))).collect();
        SlicedOutput { paths, encoding: names.get_pattern(&slices[0]).encoding }
    }

    /// Returns the temporary files that supersede `name`, in any variant.
    fn locate_successor(&self, name: &OutputName) -> Option<SlicedOutput> {
        let format = self.standard_names.get_pattern(name).format;
        let mut paths = Vec::new();
        let mut encoding = None;
        for (new_name, path) in self.new_names.iter().zip(&self.temporary_paths) {
            let pattern = self.standard_names.get_pattern(new_name);
            if new_name.stem == name.stem && pattern.format == format {
                paths.push(path.clone());
                encoding = Some(pattern.encoding);
            }
        }
        Some(SlicedOutput { paths, encoding: encoding? })
    }

    fn is_recorded(&self, names: &NameSet, name: &OutputName) -> bool {
        self.manifest.is_unchanged(self.publication.directory, &names.format_path(name))
    }

    /// Whether only its times can show that the file called `name` is of this dump and selection.
    fn needs_time_check(&self, name: &OutputName, existing_names: &[OutputName]) -> bool {
        let Publication { raw_inputs, selection_label, is_in_place, .. } = self.publication;
        // Files inside a dump are its own, and the kernel table identifies the tables beside it.
        let is_identified = *is_in_place
            || existing_names.iter().any(|other| {
                KERNEL_TABLES.contains(&other.stem.as_str()) && other.is_sibling_of(name)
            });
        !is_identified || selection_label.is_some() || raw_inputs.has_missing_data
    }

    /// Refuses unless this export regenerates each of `existing_names` that is not recorded.
    fn check_unlisted_files(&self, names: &NameSet, existing_names: &[OutputName]) -> Result<()> {
        for slices in existing_names.chunk_by(OutputName::is_same_file) {
            let name = &slices[0];
            let old = self.locate_output(names, slices);
            if let Some(path) = find_irregular_file(&old) {
                let reason = "has the name of an output but is not a regular file";
                return Err(create_refusal(path, reason));
            }
            if slices.iter().all(|slice| self.is_recorded(names, slice)) {
                continue;
            }
            let path = old.paths[0].clone();
            let loss = match self.locate_successor(name) {
                Some(_) if name.stem == GROUPED_TABLE => None,
                Some(new) => {
                    let raw_inputs = &self.publication.raw_inputs;
                    let compares_times = self.needs_time_check(name, existing_names);
                    FileComparison { old, new, raw_inputs, compares_times }.find_loss()?
                }
                None if self.is_dispensable(name, &old)? => None,
                None => Some("records".into()),
            };
            if let Some(loss) = loss {
                return Err(self.create_loss_refusal(&path, &loss));
            }
        }
        Ok(())
    }

    fn create_loss_refusal(&self, path: &Path, loss: &str) -> Error {
        let mut reason = format!(
            "holds {loss} that this export does not regenerate: it was made from raw data that is \
             gone, or from another dump or selection"
        );
        if let Some(profile) = self.publication.profile
            && profile.dump().capture().is_some()
            && let parts @ [_, ..] = &list_absent_parts(profile.dump())[..]
        {
            reason += &format!(" (the capture has no {})", parts.join(", "));
        }
        create_refusal(path, &reason)
    }

    /// Refuses to add the first listed file beside the unlisted tasks of another dump.
    fn check_unlisted_owner(&self) -> Result<()> {
        let Publication { profile: Some(profile), is_in_place: false, .. } = self.publication
        else {
            return Ok(());
        };
        if !self.manifest.outputs.is_empty() {
            return Ok(());
        }
        let names = &self.standard_names;
        for slices in self.list_outputs(names)?.chunk_by(OutputName::is_same_file) {
            let table = self.locate_output(names, slices);
            let stem = slices[0].stem.as_str();
            let lists_tasks =
                KERNEL_TABLES.contains(&stem) || (stem == "msprof" && table.stores_record_count());
            if lists_tasks && find_irregular_file(&table).is_none() {
                return check_task_times(profile, &table);
            }
        }
        Ok(())
    }

    /// Whether the file `old` called `name`, which has no successor, can come from the same raw data.
    fn is_dispensable(&self, name: &OutputName, old: &SlicedOutput) -> Result<bool> {
        let is_optional =
            self.scheme == NamingScheme::Torch && !TORCH_CORE_TABLES.contains(&name.stem.as_str());
        Ok(is_optional || old.read_sample(SampleExtent::LEADING_RECORDS)?.is_empty())
    }

    /// Also removes those paths from the manifest.
    fn find_stale_paths(&mut self, names: &NameSet, existing_names: &[OutputName]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for name in existing_names {
            let is_regenerable =
                self.locate_successor(name).is_some() || self.is_recorded(names, name);
            if is_regenerable && !self.new_names.contains(name) {
                let path = names.format_path(name);
                self.manifest.outputs.remove(&path);
                paths.push(self.publication.directory.join(path));
            }
        }
        paths
    }
}

fn find_irregular_file(output: &SlicedOutput) -> Option<&PathBuf> {
    output.paths.iter().find(|path| path.is_symlink() || !path.is_file())
}

/// Returns `None` unless the file at `path`, which is called `name`, is a database.
fn count_database_rows(names: &NameSet, name: &OutputName, path: &Path) -> Result<Option<u64>> {
    if names.format_path(name).extension().is_none_or(|extension| extension != "db") {
        return Ok(None);
    }
    let encoding = names.get_pattern(name).encoding;
    let database = SlicedOutput { paths: vec![path.into()], encoding };
    Ok(Some(database.read_sample(SampleExtent::LEADING_RECORDS)?.record_count))
}
