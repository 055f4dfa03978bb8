//! The only module that accesses input files: existence, size, listing, reading and mapping.
//!
//! Higher layers hold an [`InputPath`] and never call the file system on it, because it can be a
//! member of an archive. All guards on files are here:
//!
//! - Only regular files are opened, because a FIFO would block and a device can be endless.
//! - [`InputPath::read_with_limit`] bounds the size of a file that is read whole.
//! - A file that vanishes between listing and [`InputPath::load`] is empty.
//! - A file that is truncated after that makes [`InputPath::run_checked`] fail.
//! - The size of an archive's contents is limited, and its members cannot refer to other files.

mod archive;
mod bytes;
mod directory;
mod file;
mod load_log;
mod map;

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::archive::{Archive, Node, find_archive_file};
pub(crate) use self::bytes::InputBytes;
#[cfg(feature = "sqlite")]
pub(crate) use self::file::LocalFile;
use self::load_log::LoadLog;
use crate::base::damage::Damage;
use crate::base::error::PathContext;
use crate::base::{Error, Result};

/// The location of an input file or directory. An archive is a directory.
///
/// It dereferences to the [`Path`] that messages show, such as `capture.zip/PROF_1/host`. Its
/// methods shadow the `Path` methods of the same name.
#[derive(Clone, Default)]
pub(crate) struct InputPath {
    path: PathBuf,
    origin: Arc<InputOrigin>,
}

/// The state that all paths derived from one root share.
#[derive(Default)]
struct InputOrigin {
    archive: Option<Archive>,
    load_log: LoadLog,
}

/// Fails if `directory` is an archive or leads into one, where no output can be written.
pub fn check_output_directory(directory: &Path) -> Result<()> {
    match find_archive_file(directory) {
        Some(archive) => {
            Err(Error::new(archive, "cannot write into an archive; choose a directory with -o"))
        }
        None => Ok(()),
    }
}

impl InputPath {
    /// Opens a path that the user gave. If it names an archive or leads into one, the archive is
    /// decompressed, and is kept until the last path derived from the result is dropped.
    pub fn open_root(path: &Path) -> Result<Self> {
        archive::check_format(path)?;
        let archive = find_archive_file(path).map(Archive::open).transpose()?;
        let origin = InputOrigin { archive, ..InputOrigin::default() };
        Ok(Self { path: path.into(), origin: Arc::new(origin) })
    }

    pub fn join(&self, relative_path: impl AsRef<Path>) -> Self {
        self.derive_path(self.path.join(relative_path))
    }

    pub fn parent(&self) -> Option<Self> {
        self.path.parent().map(|parent| self.derive_path(parent.into()))
    }

    pub fn with_added_extension(&self, extension: &str) -> Self {
        self.derive_path(self.path.with_added_extension(extension))
    }

    /// Returns the absolute path with all symbolic links resolved. A path in an archive is unchanged.
    pub fn canonicalize(&self) -> Result<Self> {
        let path = match self.get_archive() {
            Some(archive) => archive.get_node(self).map(|_| self.path.clone()),
            None => self.path.canonicalize(),
        };
        Ok(self.derive_path(path.with_path(self)?))
    }

    pub fn exists(&self) -> bool {
        match self.get_archive() {
            Some(archive) => archive.get_node(self).is_ok(),
            None => self.path.exists(),
        }
    }

    /// Whether this is a regular file, or a link to one.
    pub fn is_file(&self) -> bool {
        match self.get_archive() {
            Some(archive) => matches!(archive.get_node(self), Ok(Node::File(_))),
            None => self.path.is_file(),
        }
    }

    pub fn is_dir(&self) -> bool {
        match self.get_archive() {
            Some(archive) => matches!(archive.get_node(self), Ok(Node::Directory(_))),
            None => self.path.is_dir(),
        }
    }

    /// Returns the current size of the file in bytes.
    pub fn get_size(&self) -> Result<u64> {
        let size = match self.get_archive() {
            Some(archive) => archive.get_extent(self).map(|extent| extent.size),
            None => self.path.metadata().map(|metadata| metadata.len()),
        };
        size.with_path(self)
    }

    pub fn is_in_archive(&self) -> bool {
        self.get_archive().is_some()
    }

    /// Whether this is a file with the extension of an archive.
    pub fn is_unopened_archive(&self) -> bool {
        archive::has_archive_extension(self) && self.is_file()
    }

    /// Returns the damage of the archive that was opened as the root. Any member can be missing.
    pub fn get_archive_damage(&self) -> &[Damage] {
        self.origin.archive.as_ref().map_or(&[], |archive| &archive.damage)
    }

    /// Adds to `error` that the archive at the root is damaged, if it is.
    pub fn add_archive_context(&self, error: Error) -> Error {
        let Some(Damage { file, offset, .. }) = self.get_archive_damage().first() else {
            return error;
        };
        error.with_note(format_args!("{} is truncated or corrupt at byte {offset}", file.display()))
    }

    /// Returns `path` as a path of the same input, and so of the same archive.
    pub fn derive_path(&self, path: PathBuf) -> Self {
        Self { path, origin: Arc::clone(&self.origin) }
    }

    fn get_archive(&self) -> Option<&Archive> {
        self.origin.archive.as_ref().filter(|archive| self.path.starts_with(&archive.path))
    }
}

/// Refers to the file system only. [`InputPath::open_root`] also opens archives.
impl From<&Path> for InputPath {
    fn from(path: &Path) -> Self {
        Self { path: path.into(), origin: Arc::default() }
    }
}

impl fmt::Debug for InputPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl PartialEq for InputPath {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for InputPath {}

impl PartialOrd for InputPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for InputPath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.path.cmp(&other.path)
    }
}

impl Deref for InputPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl From<InputPath> for PathBuf {
    fn from(path: InputPath) -> Self {
        path.path
    }
}

/// Provides the conversion from `&InputPath` to `PathBuf`.
impl AsRef<OsStr> for InputPath {
    fn as_ref(&self) -> &OsStr {
        self.path.as_os_str()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_directory() -> (tempfile::TempDir, InputPath) {
        let directory = tempfile::tempdir().unwrap();
        let path = InputPath::from(directory.path());
        (directory, path)
    }

    #[test]
    fn treats_vanished_file_and_directory_as_empty() {
        let (_guard, directory) = create_directory();
        let absent = directory.join("absent");
        assert_eq!(absent.load().unwrap().len(), 0);
        assert_eq!(absent.list_if_exists().unwrap(), []);
        assert_eq!(absent.list().unwrap_err().path(), &*absent);
    }

    #[test]
    fn rejects_file_above_size_limit() {
        let (_guard, directory) = create_directory();
        let file = directory.join("file");
        std::fs::write(&*file, "1234").unwrap();
        assert_eq!(file.read_with_limit(4).unwrap(), b"1234");
        let expected = format!("{}: file size exceeds the limit of 3 bytes", file.display());
        assert_eq!(file.read_with_limit(3).unwrap_err().to_string(), expected);
    }

    #[test]
    #[cfg(unix)]
    fn rejects_fifo_without_blocking() {
        let (_guard, directory) = create_directory();
        let fifo = directory.join("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let errors = [
            fifo.open().err(),
            fifo.read().err(),
            fifo.read_with_limit(1).err(),
            fifo.read_range(0, 1).err(),
            fifo.load().err(),
        ];
        for error in errors {
            let expected = format!("{}: not a regular file", fifo.display());
            assert_eq!(error.unwrap().to_string(), expected);
        }
    }

    #[test]
    #[cfg(unix)]
    fn copies_from_map_after_file_is_deleted() {
        let (_guard, directory) = create_directory();
        let file = directory.join("file");
        let contents: Vec<u8> = (0..=250).cycle().take(1 << 17).collect();
        std::fs::write(&*file, &contents).unwrap();
        let bytes = file.load().unwrap();
        std::fs::remove_file(&*file).unwrap();
        let mut buffer = vec![0; 1 << 13];
        bytes.copy_to(7, &mut buffer);
        assert_eq!(buffer, contents[7..][..buffer.len()]);
    }

    #[test]
    #[cfg(unix)]
    fn reports_fault_in_map_although_file_regains_its_size() {
        let (_guard, directory) = create_directory();
        let file = directory.join("file");
        std::fs::write(&*file, vec![1; 1 << 17]).unwrap();
        let bytes = file.load().unwrap();
        let result = directory.run_checked(|| {
            std::fs::write(&*file, "").unwrap();
            let divisor = bytes[1 << 16];
            std::fs::write(&*file, vec![1; 1 << 17]).unwrap();
            Ok(1 / divisor)
        });
        assert_eq!(result.unwrap_err().path(), &*file);
        assert!(directory.join("other").check_loaded_files().is_ok());
    }

    #[test]
    #[cfg(unix)]
    fn reports_truncated_file_but_not_appended_or_replaced_one() {
        let (_guard, directory) = create_directory();
        let [truncated, appended, replaced, replacement] =
            ["a", "b", "c", "d"].map(|name| directory.join(name));
        for file in [&truncated, &appended, &replaced] {
            std::fs::write(&**file, "12").unwrap();
            file.load().unwrap();
        }
        std::fs::write(&*appended, "123").unwrap();
        std::fs::write(&*replacement, "1").unwrap();
        std::fs::rename(&*replacement, &*replaced).unwrap();
        directory.check_loaded_files().unwrap();
        std::fs::write(&*truncated, "1").unwrap();
        assert_eq!(directory.check_loaded_files().unwrap_err().path(), &*truncated);
    }
}
