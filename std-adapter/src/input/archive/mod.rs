//! Presents an archive as a read-only directory tree.
//!
//! An archive is decompressed once, into a [`Spool`]. Member names are only keys of a tree in
//! memory and never reach the file system, so no name or link can lead outside the archive.

mod extractor;
mod gzip;
mod member_path;
mod spool;
mod tar;
mod tree;
mod zip;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use self::extractor::{Extractor, ZSTD_MAGICS};
pub(super) use self::spool::{Extent, Spool};
pub(super) use self::tree::Node;
use crate::base::damage::Damage;
use crate::base::error::PathContext;
use crate::base::{Error, Result};

/// The extensions that mark a file as an archive. Its contents decide the format.
const EXTENSIONS: [&str; 7] = [".zip", ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".tzst"];

/// The extensions of archives that are refused with a remedy.
const UNSUPPORTED_EXTENSIONS: [&str; 6] = [".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".7z", ".rar"];

/// The extensions of spreadsheet workbooks, most of which are zip files.
const WORKBOOK_EXTENSIONS: [&str; 4] = [".xlsx", ".xlsm", ".xls", ".ods"];

const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;

const READ_BUFFER_SIZE: usize = 128 << 10;

/// The contents of an archive file.
#[derive(Debug)]
pub(super) struct Archive {
    pub path: PathBuf,
    pub spool: Spool,
    pub damage: Vec<Damage>,
    root: Node,
}

impl Archive {
    /// Decompresses the archive at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_path(path)?;
        let size = file.metadata().with_path(path)?.len();
        let mut extractor = Extractor::new(path, size).with_path(path)?;
        let reader = BufReader::with_capacity(READ_BUFFER_SIZE, file);
        extractor.extract_with_nested_archives(reader).with_path(path)?;
        Ok(extractor.into_archive())
    }

    /// Returns the member at `path`, which starts with the path of the archive.
    pub fn get_node(&self, path: &Path) -> io::Result<&Node> {
        let node = path.strip_prefix(&self.path).ok().and_then(|path| self.root.find_node(path));
        node.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "not found in the archive"))
    }

    /// Returns the location of the file at `path` in the spool.
    pub fn get_extent(&self, path: &Path) -> io::Result<Extent> {
        match self.get_node(path)? {
            Node::File(extent) => Ok(*extent),
            Node::Directory(_) => Err(super::file::create_file_type_error()),
        }
    }
}

/// Returns the archive file that `path` names or leads into.
pub(super) fn find_archive_file(path: &Path) -> Option<&Path> {
    let file = path.ancestors().find(|path| path.is_file())?;
    (has_archive_extension(file) || has_archive_signature(file).unwrap_or(false)).then_some(file)
}

pub(super) fn has_archive_extension(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
}

/// Recognizes an archive that a download renamed, as in `job.tar (1).gz`.
fn has_archive_signature(path: &Path) -> io::Result<bool> {
    let mut reader = BufReader::new(File::open(path)?);
    let head = reader.fill_buf()?;
    if ZSTD_MAGICS.iter().chain([&zip::MAGIC]).any(|magic| head.starts_with(magic)) {
        return Ok(true);
    }
    let mut header = [0; TAR_MAGIC_OFFSET + TAR_MAGIC.len()];
    if head.starts_with(gzip::MAGIC) {
        gzip::GzipReader::new(reader).read_exact(&mut header)?;
    } else {
        reader.read_exact(&mut header)?;
    }
    Ok(header.ends_with(TAR_MAGIC))
}

/// Fails if `path` is an archive of a format that cannot be read.
pub(super) fn check_format(path: &Path) -> Result<()> {
    if has_extension(path, &UNSUPPORTED_EXTENSIONS) && path.is_file() {
        let message =
            "unsupported archive format; extract it, or use .zip, .tar, .tar.gz or .tar.zst";
        return Err(Error::new(path, message));
    }
    if has_extension(path, &WORKBOOK_EXTENSIONS) && path.is_file() {
        return Err(Error::new(path, "is a spreadsheet workbook; save its sheet as CSV"));
    }
    Ok(())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    extensions.iter().any(|extension| name.ends_with(extension))
}
