//! Composes the linked dump, the auxiliary sources and PyTorch's records.

mod dataset;
mod selection;
mod view;

pub use self::view::View;
use crate::auxiliary::{self, AuxiliarySource};
use crate::base::damage::{Damage, DamageCollector};
use crate::base::{Error, Result, Strings};
use crate::dataset::Selection;
use crate::dump::{Dump, NameDictionary};
use crate::model::LinkedDump;
use crate::select::LinkedView;
use crate::torch::TorchRecords;
use crate::{link, schema};

/// Everything that a dump holds, linked. Take a [`view`](Self::view) of it, or
/// [`select`](Self::select) a part, to read or export it.
pub struct Profile {
    pub(crate) linked: LinkedDump,
    auxiliary_sources: Vec<AuxiliarySource>,
    /// What PyTorch recorded, if the dump is part of a capture.
    framework: Option<TorchRecords>,
    damage: Vec<Damage>,
    /// The argument of [`Dump::profile_selection`], or else the default.
    scope: Selection,
    is_partial: bool,
}

impl Dump {
    /// Reads the raw files and links their records.
    pub fn profile(&self) -> Result<Profile> {
        let damage = DamageCollector::default();
        let (linked, dictionary) = link::link_dump(self, &damage)?;
        Profile::from_linked_dump(linked, &dictionary, damage)
    }
}

impl Profile {
    /// Reads the sources that need no linking. `losses` has the damage that the linker found.
    fn from_linked_dump(
        mut linked: LinkedDump,
        dictionary: &NameDictionary,
        losses: DamageCollector,
    ) -> Result<Self> {
        let dump = linked.dump.clone();
        schema::database::intern_labels(&mut linked.strings);
        let auxiliary_sources = auxiliary::read_sources(&mut linked, dictionary, &losses)?;
        dump.check_files(&losses);
        dump.report_missing_end(&losses);

        let mut framework = None;
        if let Some(capture) = dump.capture() {
            framework = Some(TorchRecords::read(capture, &mut linked, dictionary, &losses)?);
        }

        // The damage in the dump precedes that in PyTorch's files.
        let mut damage = losses.into_damage();
        damage.sort_by_key(|entry| {
            !dump.directories().iter().any(|directory| entry.file.starts_with(directory.path()))
        });
        let scope = Selection::default();
        Ok(Self { linked, auxiliary_sources, framework, damage, scope, is_partial: false })
    }

    /// The dump that it was read from.
    pub fn dump(&self) -> &Dump {
        &self.linked.dump
    }

    /// The text of its names.
    pub fn strings(&self) -> &Strings {
        &self.linked.strings
    }

    /// What could not be read. Empty for an intact dump.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Whether [`Dump::profile_selection`] linked only a part of the dump.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Returns a view of the whole run, or of the argument of [`Dump::profile_selection`].
    pub fn view(&self) -> View<'_> {
        let resolved = self.resolve_unrecorded_parts(&self.scope).unwrap_or_default();
        View::new(self, LinkedView::from_selection(&self.linked, &self.scope, &resolved))
    }

    /// Returns the selected part of the run. If that is empty, the error lists what exists.
    pub fn select(&self, selection: &Selection) -> Result<View<'_>> {
        if self.scope != Selection::default() && self.scope != *selection {
            let message = format!("was read for {:?}, and cannot select {selection:?}", self.scope);
            return Err(Error::new(self.dump().path(), message));
        }
        let resolved = self.resolve_unrecorded_parts(selection)?;
        let selected =
            LinkedView::with_selection(&self.linked, selection, &resolved, |selected| {
                self.framework.is_some() || self.iter_providers(selected).next().is_some()
            })?;
        Ok(View::new(self, selected))
    }

    /// Iterates over the auxiliary outputs of the host and of the devices in `selected`.
    fn iter_providers(
        &self,
        selected: &LinkedView<'_>,
    ) -> impl Iterator<Item = &dyn schema::OutputProvider> {
        self.auxiliary_sources
            .iter()
            .filter(|source| {
                source.device.is_none() || selected.find_device(source.device).is_some()
            })
            .map(|source| &*source.provider)
    }
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profile").field("dump", &self.dump().path()).finish_non_exhaustive()
    }
}
