//! Finds the files of a dump that are missing, unreadable or not read by any source.

mod capture;
mod implied_sources;
mod launches;

use std::path::PathBuf;

use super::metadata::find_metadata_file;
use super::{Dump, NameDictionary};
use crate::base::damage::{DamageCollector, Loss};
use crate::source::host::NODE_INFO;

impl Dump {
    /// Reports the damage that the names and sizes of the files show.
    pub(crate) fn check_files(&self, damage: &DamageCollector) {
        let pass_damage = DamageCollector::default();
        for directory in self.directories() {
            directory.check_slices(&pass_damage);
        }
        for path in &self.unreadable_paths {
            pass_damage.report_file(path, Loss::UnreadableInput);
        }
        // An unreadable directory may contain the implied files.
        if !self.unreadable_paths.iter().any(|path| path.starts_with(self.path())) {
            implied_sources::report_missing_sources(self, &pass_damage);
            capture::report_missing_inputs(self, &pass_damage);
        }
        // The collector writes the dictionaries last.
        if let Some(host) = self.host().filter(|host| host.end_time.is_some()) {
            NameDictionary::report_missing_files(host, host.has_data(&NODE_INFO), &pass_damage);
        }
        damage.merge(pass_damage);
    }

    /// Reports each directory whose collection was interrupted, or is still in progress.
    pub(crate) fn report_missing_end(&self, damage: &DamageCollector) {
        for directory in self.directories().iter().filter(|directory| directory.end_time.is_none())
        {
            let file = find_metadata_file(&directory.path, "end_info", directory.device_id);
            damage.report_file(&file, Loss::MissingEnd);
        }
    }

    /// Lists the first slice of each raw file that no source reads, and such files in `FRAMEWORK`.
    pub fn list_unread_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for directory in self.directories() {
            for file in &directory.raw_files {
                if directory.find_source(file).is_none() {
                    paths.push(file.slices[0].path.clone().into());
                }
            }
        }
        paths.extend(self.list_unread_framework_files());
        paths
    }
}
