//! Registers the temporary files of this process, so that a signal handler can remove them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use foldhash::fast::FixedState;
use tempfile::TempPath;

type PathSet = HashSet<PathBuf, FixedState>;

/// No allocation that can abort is made under this lock, because the abort handler takes it.
static TEMPORARY_PATHS: Mutex<PathSet> = Mutex::new(HashSet::with_hasher(FixedState::with_seed(0)));

/// Read-locked while a set of files is renamed into place.
static PUBLICATION_LOCK: RwLock<()> = RwLock::new(());

/// The path of a file that is deleted on drop unless it was renamed.
#[derive(Debug)]
pub(crate) struct TemporaryPath(TempPath);

impl TemporaryPath {
    /// Creates an empty hidden file in `directory`.
    pub fn create(directory: &Path) -> io::Result<(File, Self)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".ascprof-").suffix(".partial");
        let (file, path) = builder.make_in(directory, create_registered_file)?.into_parts();
        Ok((file, Self(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Renames the file to `destination`.
    pub fn persist(mut self, destination: &Path) -> io::Result<()> {
        fs::rename(&self.0, destination)?;
        self.0.disable_cleanup(true);
        Ok(())
    }
}

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        // The file is removed first, so that it never exists unregistered.
        _ = fs::remove_file(&self.0);
        self.0.disable_cleanup(true);
        lock_temporary_paths().remove(self.path());
    }
}

fn create_registered_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    // The collector keeps its dumps from other users, and so do msprof and its consumers.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o640);
    let owned_path = path.to_path_buf();
    let mut paths = lock_temporary_paths();
    paths.try_reserve(1)?;
    let file = options.read(true).write(true).create_new(true).open(path)?;
    paths.insert(owned_path);
    Ok(file)
}

fn lock_temporary_paths() -> MutexGuard<'static, PathSet> {
    TEMPORARY_PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Delays [`abort_exports`] until the guard is dropped.
pub(crate) fn defer_abort() -> RwLockReadGuard<'static, ()> {
    PUBLICATION_LOCK.read().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of every export of this process, which must terminate next.
///
/// It waits for exports that are renaming their files into place. Every other export blocks
/// forever. It takes locks, so call it from a thread and not from a signal handler.
pub fn abort_exports() {
    std::mem::forget(PUBLICATION_LOCK.write());
    remove_temporary_files();
}

/// Like [`abort_exports`], but does not wait for an export that is renaming its files. It can be
/// called after an allocation has failed.
pub fn remove_temporary_files() {
    let paths = lock_temporary_paths();
    for path in paths.iter() {
        _ = fs::remove_file(path);
    }
    std::mem::forget(paths);
}
