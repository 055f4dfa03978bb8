//! Groups the files of a `data` directory into raw files, and detects missing slices.

use std::collections::{BTreeMap, BTreeSet};

use super::{MetadataDocument, ResultDirectory};
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::parallel::map_items;
use crate::input::{InputBytes, InputPath};

/// Whether the collector may delete old slices of a file to save space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Retention {
    /// The `unaging.` prefix: data that is reported once, such as the operators of a static graph.
    Unaging,
    /// The `aging.` prefix, and every device file.
    Aging,
}

/// One byte stream, stored as numbered slices.
#[derive(Clone, Debug)]
pub(crate) struct RawFile {
    /// The name without retention, device and slice: `stars_soc.data`, `compact.task_track`.
    pub kind: String,
    pub retention: Retention,
    /// Sorted by number. Never empty.
    pub slices: Vec<Slice>,
}

/// One stored part of a [`RawFile`].
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    /// The `N` of the suffix `.slice_N`.
    pub number: u64,
    pub path: InputPath,
    /// Whether a `.done` file exists, which the collector writes after its last write to the slice.
    pub has_done_marker: bool,
}

impl Slice {
    /// Maps or reads the slice. One that has aged out since it was listed, or is unreadable, is
    /// empty. [`Dump::check_files`](super::Dump::check_files) reports both.
    pub fn load(&self) -> Result<InputBytes> {
        match self.path.load() {
            Err(_) if self.path.is_unreadable_file() => Ok(InputBytes::default()),
            result => result,
        }
    }

    /// Returns the current size in bytes, or `None` if the file is absent.
    pub(super) fn get_size(&self) -> Option<u64> {
        self.path.get_size().ok()
    }

    /// Reads the size in bytes that the `.done` marker declares.
    fn read_declared_size(&self) -> Option<u64> {
        if !self.has_done_marker {
            return None;
        }
        MetadataDocument::read_key_values(self.path.with_added_extension("done"))
            .ok()?
            .get_number("filesize")
    }

    /// Whether `size` bytes can be all that the collector wrote to the slice.
    pub(super) fn is_complete(&self, size: u64) -> bool {
        self.read_declared_size().map_or(size > 0, |declared_size| declared_size == size)
    }

    /// Reports the slices that are missing between the slice `previous_number`, or the start of the
    /// file for `None`, and this one. Returns whether there are any.
    pub(super) fn report_missing_predecessors(
        &self,
        previous_number: Option<u64>,
        damage: &DamageCollector,
    ) -> bool {
        let expected_number = previous_number.map_or(0, |number| number.saturating_add(1));
        let missing_count = self.number.saturating_sub(expected_number);
        if missing_count > 0 {
            damage.report(&self.path, 0, Loss::MissingSlices, missing_count);
        }
        missing_count > 0
    }
}

impl RawFile {
    /// Returns the total size of the slices in bytes.
    pub fn get_total_size(&self) -> u64 {
        self.slices.iter().filter_map(Slice::get_size).fold(0, u64::saturating_add)
    }

    /// Reads and concatenates all slices.
    pub fn read_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for slice in &self.slices {
            bytes.extend_from_slice(&slice.load()?);
        }
        Ok(bytes)
    }

    /// Reads all slices as UTF-8 text.
    pub fn read_text(&self) -> Result<String> {
        Ok(encoding_rs::UTF_8.decode(&self.read_bytes()?).0.into_owned())
    }

    /// Reads about the last `length` bytes, from a multiple of `alignment` in the file. A slice
    /// that cannot be read contributes none.
    pub(super) fn read_tail(&self, length: u64, alignment: u64) -> Vec<u8> {
        let mut tail = Vec::new();
        for slice in self.slices.iter().rev() {
            let size = slice.get_size().unwrap_or(0);
            let missing_length = length.saturating_sub(tail.len() as u64);
            if missing_length == 0 {
                break;
            }
            let offset = size.saturating_sub(missing_length) / alignment * alignment;
            tail.splice(0..0, slice.path.read_range(offset, size - offset).unwrap_or_default());
        }
        tail
    }

    /// Reports slices that are missing, empty or unreadable, or differ from the size in their marker.
    fn check_slices(&self, damage: &DamageCollector) {
        let mut previous_number = None;
        for (index, slice) in self.slices.iter().enumerate() {
            slice.report_missing_predecessors(previous_number, damage);
            previous_number = Some(slice.number);
            match (slice.get_size(), slice.read_declared_size()) {
                _ if slice.path.is_unreadable_file() => {
                    damage.report_file(&slice.path, Loss::UnreadableInput);
                }
                (Some(size), Some(declared_size)) if size < declared_size => {
                    damage.report(&slice.path, size, Loss::MissingBytes, declared_size - size);
                }
                (Some(size), Some(declared_size)) if size > declared_size => {
                    damage.report(
                        &slice.path,
                        declared_size,
                        Loss::ExcessBytes,
                        size - declared_size,
                    );
                }
                // The collector may have just created the last slice.
                (Some(0), None) if index + 1 == self.slices.len() => {}
                (None, _) | (Some(0), None) => {
                    damage.report(&slice.path, 0, Loss::MissingSlices, 1)
                }
                _ => {}
            }
        }
    }
}

impl ResultDirectory {
    /// Reports the damage that the names and sizes of the slices show.
    pub(super) fn check_slices(&self, damage: &DamageCollector) {
        let data_directory = self.path.join("data");
        let mut names = list_file_names(&data_directory).unwrap_or_else(|_| {
            damage.report_file(&data_directory, Loss::UnreadableInput);
            BTreeSet::new()
        });
        // A marker or the first listing implies its slice, so that a deleted slice is reported.
        let marked_names = names.iter().filter_map(|name| strip_marker_suffix(name));
        let listed_slices = self.raw_files.iter().flat_map(|file| &file.slices);
        let listed_names = listed_slices.filter_map(|slice| slice.path.file_name()?.to_str());
        let implied_names: Vec<_> = marked_names.chain(listed_names).map(String::from).collect();
        names.extend(implied_names);

        let mut files = group_slices(&data_directory, &names);
        files.retain(|file| self.find_source(file).is_some());
        map_items(&files, |file| file.check_slices(damage));
        damage.merge_entries(self.path.get_archive_damage().to_vec());
    }
}

/// Lists the raw files of a `host` or `device_N` directory, sorted by kind and retention.
pub(super) fn list_raw_files(directory: &InputPath) -> Result<Vec<RawFile>> {
    let data_directory = directory.join("data");
    Ok(group_slices(&data_directory, &list_file_names(&data_directory)?))
}

fn list_file_names(directory: &InputPath) -> Result<BTreeSet<String>> {
    let paths = directory.list_if_exists()?;
    let names = paths.iter().filter_map(|path| path.file_name());
    Ok(names.map(|name| name.to_string_lossy().into()).collect())
}

fn group_slices(data_directory: &InputPath, names: &BTreeSet<String>) -> Vec<RawFile> {
    let mut streams = BTreeMap::<_, Vec<Slice>>::new();
    for name in names.iter().filter(|name| is_slice_name(name)) {
        let (retention, unprefixed_name) = parse_retention(name);
        let (kind, number) = parse_kind_and_number(unprefixed_name);
        let has_done_marker = names.contains(&format!("{name}.done"));
        let slice = Slice { number, path: data_directory.join(name), has_done_marker };
        streams.entry((kind, retention)).or_default().push(slice);
    }
    let mut files = Vec::new();
    for ((kind, retention), mut slices) in streams {
        slices.sort_by_key(|slice| slice.number);
        files.push(RawFile { kind, retention, slices });
    }
    files
}

fn is_slice_name(name: &str) -> bool {
    // Copying creates hidden files: `._name` on macOS, and `.name.XXXXXX` with rsync.
    !name.starts_with('.') && strip_marker_suffix(name).is_none()
}

/// Returns the name of the slice that the marker `name` belongs to, or `None` for another file.
fn strip_marker_suffix(name: &str) -> Option<&str> {
    name.strip_suffix(".done").or_else(|| name.strip_suffix(".complete"))
}

/// Returns the retention of the file `name`, and the name without that prefix.
fn parse_retention(name: &str) -> (Retention, &str) {
    match name.split_once('.') {
        Some(("unaging", rest)) => (Retention::Unaging, rest),
        Some(("aging", rest)) => (Retention::Aging, rest),
        _ => (Retention::Aging, name),
    }
}

/// Splits `KIND[.DEVICE].slice_NUMBER`. Any other name is slice 0 of its own kind.
fn parse_kind_and_number(name: &str) -> (String, u64) {
    if let Some((stem, number)) = name.rsplit_once(".slice_")
        && let Ok(number) = number.parse()
    {
        let components: Vec<_> = stem.split('.').filter(|part| is_kind_component(part)).collect();
        return (components.join("."), number);
    }
    (name.into(), 0)
}

fn is_kind_component(component: &str) -> bool {
    // Old training collectors insert `.N.dev.profiler_default_tag` before the device id.
    component.parse::<u32>().is_err() && !matches!(component, "dev" | "profiler_default_tag")
}
