//! The selected part of a profile, and its tables and tracks.

use std::sync::OnceLock;

use super::Profile;
use crate::base::parallel::get_or_compute;
use crate::model::{Kernel, Step};
use crate::schema;
use crate::schema::tracks::FrameworkOverlay;
use crate::select::{DeviceView, LinkedView};
use crate::table::{Table, merge_tables};
use crate::timeline::Track;
use crate::torch::{TorchRecords, TorchSelection};

/// The selected calls, tasks, collectives, iterations and marks of a [`Profile`].
///
/// What happened before collection began is never part of it.
#[derive(Debug)]
pub struct View<'p> {
    pub(crate) profile: &'p Profile,
    pub(crate) selected: LinkedView<'p>,
    torch_selection: OnceLock<TorchSelection>,
}

impl<'p> View<'p> {
    pub(super) fn new(profile: &'p Profile, selected: LinkedView<'p>) -> Self {
        Self { profile, selected, torch_selection: OnceLock::new() }
    }

    /// The profile that this is a view of.
    pub fn profile(&self) -> &'p Profile {
        self.profile
    }

    /// The selected devices.
    pub fn devices(&self) -> &[DeviceView<'p>] {
        &self.selected.devices
    }

    /// The executions of operators, by device and start time.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'p>> {
        self.selected.kernels()
    }

    /// The iterations, by device and end time.
    pub fn iterations(&self) -> impl Iterator<Item = Step<'p>> {
        self.selected.iterations()
    }

    /// Whether the whole run is selected.
    pub fn is_whole(&self) -> bool {
        self.selected.is_whole()
    }

    /// The tables that msprof writes as CSV files. One may turn out to have no rows.
    ///
    /// A PyTorch capture has torch_npu's tables too, and `kernel_details` in place of `op_summary`.
    pub fn summaries(&self) -> Vec<Table<'_>> {
        let selected = &self.selected;
        let mut tables = schema::summary::declare_tables(selected);
        for provider in self.profile.iter_providers(selected) {
            tables.extend(provider.declare_summaries(selected));
        }
        if let Some((framework, torch_selection)) = self.get_torch_selection() {
            tables = framework.declare_summaries(selected, torch_selection, tables.into_iter());
        }
        merge_tables(tables.into_iter())
    }

    /// The tables of msprof's database, with those that torch_npu adds. One may turn out to have no rows.
    pub fn database(&self) -> Vec<Table<'_>> {
        let selected = &self.selected;
        let mut tables = schema::database::declare_tables(selected, self.profile.damage());
        for provider in self.profile.iter_providers(selected) {
            tables.extend(provider.declare_database_tables(selected));
        }
        if let Some((framework, torch_selection)) = self.get_torch_selection() {
            tables.extend(framework.declare_database_tables(selected, torch_selection));
        }
        merge_tables(tables.into_iter())
    }

    /// The tracks of msprof's timeline, with those that torch_npu adds.
    pub fn timeline(&self) -> Vec<Track<'_>> {
        let selected = &self.selected;
        let overlay = self.profile.framework.as_ref().map(|torch| torch as &dyn FrameworkOverlay);
        let mut tracks = schema::tracks::declare_tracks(selected, overlay);
        for provider in self.profile.iter_providers(selected) {
            tracks.extend(provider.declare_tracks(selected));
        }
        if let Some((framework, torch_selection)) = self.get_torch_selection() {
            tracks.extend(framework.declare_tracks(selected, torch_selection));
        }
        tracks.retain(|track| !track.is_empty());
        tracks
    }

    /// What PyTorch recorded and its selected part, if the dump is part of a capture.
    pub(crate) fn get_torch_selection(&self) -> Option<(&'p TorchRecords, &TorchSelection)> {
        let framework = self.profile.framework.as_ref()?;
        Some((
            framework,
            get_or_compute(&self.torch_selection, || {
                TorchSelection::new(&self.selected, framework)
            }),
        ))
    }
}
