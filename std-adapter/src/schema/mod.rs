//! msprof's tables and tracks. Each is declared once, for every format.

pub(crate) mod database;
pub(crate) mod summary;
pub(crate) mod tracks;

pub(crate) use self::summary::memory_bound;
use crate::select::LinkedView;
use crate::table::Table;
use crate::timeline::Track;

/// The outputs of a source. `view` includes the source's directory, and defines the selected times.
pub(crate) trait OutputProvider: Send + Sync {
    /// Declares its CSV tables.
    fn summaries<'a>(&'a self, _view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        Vec::new()
    }

    /// Declares its database tables.
    fn database<'a>(&'a self, _view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        Vec::new()
    }

    /// Declares its timeline tracks.
    fn tracks<'a>(&'a self, _view: &'a LinkedView<'_>) -> Vec<Track<'a>> {
        Vec::new()
    }
}
