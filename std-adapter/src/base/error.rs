//! The error type of this crate: a path and a cause.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io, iter};

type BoxedCause = Box<dyn std::error::Error + Send + Sync>;

/// The result of a fallible function of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to read a dump or to write an output.
#[derive(Clone, Debug)]
pub struct Error {
    path: PathBuf,
    cause: Arc<dyn std::error::Error + Send + Sync>,
}

impl Error {
    /// Creates an error for `path`.
    pub fn new(path: impl Into<PathBuf>, cause: impl Into<BoxedCause>) -> Self {
        Self { path: path.into(), cause: cause.into().into() }
    }

    /// The file or directory that caused the error.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the selection matches nothing in the dump at [`path`](Self::path).
    pub fn is_empty_selection(&self) -> bool {
        self.cause.is::<EmptySelection>()
    }

    /// Whether an allocation, a map or the creation of a thread failed.
    pub fn is_out_of_memory(&self) -> bool {
        is_out_of_memory(&*self.cause)
    }

    /// Appends `note` to the message.
    pub(crate) fn with_note(self, note: impl fmt::Display) -> Self {
        Self::new(self.path, format!("{}; {note}", self.cause))
    }
}

/// The cause of an error for a selection that matches nothing. It lists what can be selected.
#[derive(Debug)]
pub(crate) struct EmptySelection(pub String);

impl fmt::Display for EmptySelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing is selected; {}", self.0)
    }
}

impl std::error::Error for EmptySelection {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for Error {}

/// Implements [`Error::is_out_of_memory`] for the error of another library.
pub(crate) fn is_out_of_memory(error: &(dyn std::error::Error + 'static)) -> bool {
    // SQLite and Zstandard, whose errors have no `io::ErrorKind`.
    const MESSAGES: [&str; 2] = ["out of memory", "not enough memory"];
    // A thread whose stack cannot be mapped fails with EAGAIN.
    const KINDS: [io::ErrorKind; 2] = [io::ErrorKind::OutOfMemory, io::ErrorKind::WouldBlock];
    iter::successors(Some(error), |error| error.source()).any(|cause| {
        cause.downcast_ref::<io::Error>().is_some_and(|error| KINDS.contains(&error.kind()))
            || MESSAGES.iter().any(|message| cause.to_string().ends_with(message))
    })
}

/// Adds a path to the error of another library.
pub(crate) trait PathContext<T> {
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<BoxedCause>> PathContext<T> for std::result::Result<T, E> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::new(path, cause))
    }
}
