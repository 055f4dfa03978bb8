//! Resolves a selection, and reads only the part of a dump that it needs.

use std::ops::Range;

use ascprof_core::time::Nanos;

use super::{Profile, View};
use crate::analysis::selection::{
    DeviceSelection, create_empty_selection_error, resolve_selection,
};
use crate::auxiliary;
use crate::base::Result;
use crate::base::damage::{DamageCollector, Loss};
use crate::base::parallel::join;
use crate::base::timing::Stage;
use crate::dataset::Selection;
use crate::dump::Dump;
use crate::link;
use crate::link::excerpt::{self, ExcerptCoverage};
use crate::model::LinkedDump;
use crate::select::LinkedView;

impl Profile {
    /// Resolves `selection` for each selected device if it needs inferred steps or a
    /// `record_function` range. Returns no entries if the dump's own marks suffice.
    pub(super) fn resolve_unrecorded_parts(
        &self,
        selection: &Selection,
    ) -> Result<Vec<DeviceSelection>> {
        let LinkedDump { host, devices, strings, .. } = &self.linked;
        let needs_steps = selection.steps.is_some()
            && devices.iter().all(|device| device.steps.iterations.is_empty());
        let needs_torch_range = self.framework.is_some()
            && selection
                .range
                .as_ref()
                .is_some_and(|name| host.marks.iter().all(|mark| strings[mark.message] != **name));
        if !needs_steps && !needs_torch_range && selection.step_pattern.is_none() {
            return Ok(Vec::new());
        }
        let view = View::new(self, LinkedView::new(&self.linked));
        let resolved = resolve_selection(&view, selection)?;
        if !resolved.is_empty() && resolved.iter().all(DeviceSelection::is_empty) {
            return Err(create_empty_selection_error(&view, &resolved));
        }
        Ok(resolved)
    }
}

impl Dump {
    /// Like [`profile`](Self::profile), for one `selection`. If that covers a short time, only its
    /// calls and tasks and their dependencies are linked.
    ///
    /// [`Profile::select`] accepts no other selection, and [`Profile::view`] returns this one. The
    /// rows equal those from a whole profile, apart from arbitrary ids. Damage in the records that
    /// are not read is not reported.
    pub fn profile_selection(&self, selection: &Selection) -> Result<Profile> {
        let mut profile = match self.try_profile_excerpt(selection) {
            Some(profile) => profile,
            None => self.profile()?,
        };
        profile.scope = selection.clone();
        Ok(profile)
    }

    /// Returns `None` if the whole dump must be linked.
    fn try_profile_excerpt(&self, selection: &Selection) -> Option<Profile> {
        // PyTorch's steps are derived from the linked tasks.
        if !selection.filters_time()
            || selection.step_pattern.is_some()
            || self.capture().is_some()
            || auxiliary::has_task_dependent_source(self)
            || !excerpt::supports_excerpts(self)
        {
            return None;
        }
        // Two links can count a loss twice, but any loss that they find discards the excerpt.
        let damage = DamageCollector::default();
        let (steps_and_marks, _) =
            link::link_dump(&excerpt::create_empty_excerpt(self), &damage).ok()?;
        let interval =
            LinkedView::from_selection(&steps_and_marks, selection, &[]).enclose_windows()?;
        let packing = steps_and_marks.id_packing;
        drop(steps_and_marks);
        if self.is_mostly_covered_by(&interval) {
            return None;
        }
        let timer = Stage::Select.start_timer();
        let (restricted_dump, coverage) = excerpt::find_excerpt(self, packing, &interval)?;
        drop(timer);

        let (mut linked, dictionary) = link::link_dump(&restricted_dump, &damage).ok()?;
        linked.dump = self.clone();
        let (profile, ()) = join(
            || {
                is_complete(&linked, &coverage)
                    .then(|| Profile::from_linked_dump(linked, &dictionary, damage))
            },
            // Unmapping the scanned files is slow.
            || drop(restricted_dump),
        );
        let profile = profile?.ok()?;
        // Only a whole profile has the first offset and the total count of each loss.
        let is_intact = profile.damage.iter().all(|damage| damage.loss == Loss::MissingEnd);
        is_intact.then_some(Profile { is_partial: true, ..profile })
    }

    /// Whether `interval` covers over half of the collection, so that an excerpt would save nothing.
    fn is_mostly_covered_by(&self, interval: &Range<Nanos>) -> bool {
        let start_time = self.primary_directory().start_time;
        self.primary_directory().end_time.is_some_and(|end_time| {
            let covered_ns = interval.end.min(end_time).duration_since(interval.start);
            covered_ns > end_time.duration_since(start_time) / 2
        })
    }
}

/// Whether the `linked` excerpt contains everything that its interval depends on.
fn is_complete(linked: &LinkedDump, coverage: &ExcerptCoverage) -> bool {
    let view = LinkedView::new(linked);
    coverage.verify_links(linked, |device_index, interval| {
        view.devices[device_index].has_operation_in(&interval)
    })
}
