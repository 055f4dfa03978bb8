//! Copies the members of an archive into a spool, within the limits on their size and number.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::mem;
use std::path::{Path, PathBuf};

use super::gzip::{self, GzipReader};
use super::member_path::{is_macos_metadata, parse_member_path};
use super::tar::extract_tar;
use super::zip::{self, extract_zip};
use super::{Archive, EXTENSIONS, Extent, Node, READ_BUFFER_SIZE, Spool, has_extension};
use crate::base::damage::{Damage, Loss};
use crate::base::error::is_out_of_memory;

/// An archive may expand to this multiple of its size, plus `BASE_SIZE_LIMIT`.
const MAX_EXPANSION_RATIO: u64 = 200;
const BASE_SIZE_LIMIT: u64 = if cfg!(fuzzing) { 1 << 20 } else { 256 << 20 };

/// The most files, directories and links, which bounds the memory of the tree.
const MAX_MEMBER_COUNT: u64 = 1 << 20;
pub(super) const MAX_PATH_LENGTH: usize = 1024;

/// A fraction of a core's L2 cache.
const COPY_BUFFER_SIZE: usize = 256 << 10;

/// The signatures of a Zstandard frame, and of the skippable frame with which pzstd starts.
pub(super) const ZSTD_MAGICS: [&[u8]; 2] = [b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"];

pub(super) type ExtractionResult<T = ()> = Result<T, ExtractionError>;

pub(super) enum ExtractionError {
    /// The archive is truncated or corrupt. The members so far are kept.
    Damaged(io::Error),
    /// The archive is refused, or the spool cannot be written.
    Fatal(io::Error),
}

impl From<io::Error> for ExtractionError {
    fn from(error: io::Error) -> Self {
        Self::Damaged(error)
    }
}

/// Receives the members of an archive, and then those of the archives among them.
pub(super) struct Extractor {
    path: PathBuf,
    spool: Spool,
    spool_size: u64,
    buffer: Vec<u8>,
    /// The members of the archive that is being read.
    root: Node,
    /// The path and target of each symbolic link of that archive.
    symbolic_links: Vec<(PathBuf, PathBuf)>,
    damage: Vec<Damage>,
    member_count: u64,
    expanded_size: u64,
    max_expanded_size: u64,
}

impl Extractor {
    /// `archive_size` is the size of the file at `path` in bytes.
    pub fn new(path: &Path, archive_size: u64) -> io::Result<Self> {
        let scaled_size = archive_size.saturating_mul(MAX_EXPANSION_RATIO);
        Ok(Self {
            path: path.into(),
            spool: Spool::create().map_err(describe_spool_error)?,
            spool_size: 0,
            buffer: vec![0; COPY_BUFFER_SIZE],
            root: Node::default(),
            symbolic_links: Vec::new(),
            damage: Vec::new(),
            member_count: 0,
            expanded_size: 0,
            max_expanded_size: scaled_size.saturating_add(BASE_SIZE_LIMIT),
        })
    }

    pub fn into_archive(self) -> Archive {
        Archive { path: self.path, spool: self.spool, damage: self.damage, root: self.root }
    }

    /// Extracts the archive in `reader`, and replaces each member that is an archive with a
    /// directory of its contents. Deeper archives remain files.
    pub fn extract_with_nested_archives(&mut self, reader: impl BufRead + Seek) -> io::Result<()> {
        let (mut root, damage_cause) = self.extract_tree(self.path.clone(), reader)?;
        if let (0, Some(cause)) = (self.member_count, damage_cause) {
            return Err(io::Error::other(format!("is not a readable archive: {cause}")));
        }
        let mut nested_archives = Vec::new();
        root.visit_files(PathBuf::new(), &mut |path, extent| {
            if has_extension(&path, &EXTENSIONS) {
                nested_archives.push((path, extent));
            }
        });
        for (path, extent) in nested_archives {
            let reader = BufReader::with_capacity(READ_BUFFER_SIZE, self.spool.open_member(extent));
            let (contents, _) = self.extract_tree(self.path.join(&path), reader)?;
            if !has_extracted_copy(&root, &path, &contents) {
                *root.get_or_create(&path).0 = contents;
            }
        }
        self.root = root;
        Ok(())
    }

    /// Returns the members of the archive in `reader`, and the cause of its damage, if any.
    fn extract_tree(
        &mut self,
        path: PathBuf,
        mut reader: impl BufRead + Seek,
    ) -> io::Result<(Node, Option<io::Error>)> {
        let result = self.extract_members(&mut reader);
        let damage_cause = match self.resolve_symbolic_links().and(result) {
            Ok(()) => None,
            Err(ExtractionError::Fatal(error)) => return Err(error),
            Err(ExtractionError::Damaged(cause)) if is_out_of_memory(&cause) => return Err(cause),
            Err(ExtractionError::Damaged(cause)) => {
                let offset = reader.stream_position()?;
                self.damage.push(Damage {
                    file: path,
                    offset,
                    loss: Loss::DamagedArchive,
                    count: 1,
                });
                Some(cause)
            }
        };
        Ok((mem::take(&mut self.root), damage_cause))
    }

    fn extract_members(&mut self, reader: &mut (impl BufRead + Seek)) -> ExtractionResult {
        let head = reader.fill_buf()?;
        if head.starts_with(zip::MAGIC) {
            extract_zip(reader, self)
        } else if head.starts_with(gzip::MAGIC) {
            extract_tar(GzipReader::new(reader), self)
        } else if ZSTD_MAGICS.iter().any(|magic| head.starts_with(magic)) {
            extract_tar(zstd::Decoder::with_buffer(reader)?, self)
        } else {
            extract_tar(reader, self)
        }
    }

    /// Adds a file, or a directory if `name` ends with a separator. If `contents` fails, the bytes
    /// so far are kept.
    pub fn add_file(
        &mut self,
        name: &[u8],
        declared_size: u64,
        mut contents: impl Read,
    ) -> ExtractionResult {
        let path = parse_name(name)?;
        if is_directory_name(name) {
            return self.add_directory(name).and_then(|()| self.skip_contents(contents));
        }
        self.check_size(declared_size)?;
        let offset = self.spool_size;
        let result = self.append_contents(&mut contents);
        self.insert_node(&path, Some(Extent { offset, size: self.spool_size - offset }))?;
        result
    }

    pub fn add_directory(&mut self, name: &[u8]) -> ExtractionResult {
        self.insert_node(&parse_name(name)?, None)
    }

    /// Adds a link to the earlier member `target`.
    pub fn add_hard_link(&mut self, name: &[u8], target: &[u8]) -> ExtractionResult {
        self.copy_file(&parse_name(name)?, &parse_name(target)?)
    }

    /// Adds a link that is kept only if `target` is a relative path to a file in the archive.
    pub fn add_symbolic_link(&mut self, name: &[u8], target: &[u8]) -> ExtractionResult {
        self.count_members(1)?;
        let path = parse_name(name)?;
        if !target.starts_with(b"/") && target.len() <= MAX_PATH_LENGTH {
            let target = parse_member_path(path.parent().unwrap_or(&path), target);
            self.symbolic_links.push((path, target));
        }
        Ok(())
    }

    /// Reads and discards `contents`.
    pub fn skip_contents(&mut self, mut contents: impl Read) -> ExtractionResult {
        while self.read_block(&mut contents)? > 0 {}
        Ok(())
    }

    /// Counts `size` bytes toward the expansion limit.
    pub fn reserve_size(&mut self, size: u64) -> ExtractionResult {
        self.check_size(size)?;
        self.expanded_size += size;
        Ok(())
    }

    fn check_size(&self, additional_size: u64) -> ExtractionResult {
        if additional_size <= self.max_expanded_size - self.expanded_size {
            return Ok(());
        }
        Err(create_refusal(format!(
            "expanded size exceeds the limit of {} bytes ({MAX_EXPANSION_RATIO} times the size of the archive, plus {} MiB)",
            self.max_expanded_size,
            BASE_SIZE_LIMIT >> 20
        )))
    }

    fn count_members(&mut self, count: u64) -> ExtractionResult {
        self.member_count += count;
        if self.member_count > MAX_MEMBER_COUNT {
            return Err(create_refusal(format!(
                "member count exceeds the limit of {MAX_MEMBER_COUNT}"
            )));
        }
        Ok(())
    }

    /// Reads the next bytes of `contents` into `buffer`, and returns their length.
    fn read_block(&mut self, contents: &mut impl Read) -> ExtractionResult<usize> {
        let length = contents.read(&mut self.buffer)?;
        self.reserve_size(length as u64)?;
        Ok(length)
    }

    fn append_contents(&mut self, contents: &mut impl Read) -> ExtractionResult {
        while let length @ 1.. = self.read_block(contents)? {
            let result = self.spool.append(&self.buffer[..length]);
            result.map_err(|error| ExtractionError::Fatal(describe_spool_error(error)))?;
            self.spool_size += length as u64;
        }
        Ok(())
    }

    fn resolve_symbolic_links(&mut self) -> ExtractionResult {
        for (path, target) in mem::take(&mut self.symbolic_links) {
            self.copy_file(&path, &target)?;
        }
        Ok(())
    }

    /// Gives the file `target` the second name `path`. Does nothing if there is no such file.
    fn copy_file(&mut self, path: &Path, target: &Path) -> ExtractionResult {
        let Some(extent) = self.root.find_file(target) else { return Ok(()) };
        // A link takes no space, but its contents are processed again.
        self.reserve_size(extent.size)?;
        self.insert_node(path, Some(extent))
    }

    /// Inserts a file, which replaces an earlier member at `path`, or a directory for `None`.
    fn insert_node(&mut self, path: &Path, extent: Option<Extent>) -> ExtractionResult {
        if path.as_os_str().is_empty() || is_macos_metadata(path) {
            return Ok(());
        }
        let (node, created_count) = self.root.get_or_create(path);
        if let Some(extent) = extent {
            *node = Node::File(extent);
        }
        self.count_members(created_count)
    }
}

fn parse_name(name: &[u8]) -> ExtractionResult<PathBuf> {
    if name.len() > MAX_PATH_LENGTH {
        let length = name.len();
        let message = format!("member path length {length} exceeds the limit of {MAX_PATH_LENGTH}");
        return Err(create_refusal(message));
    }
    Ok(parse_member_path(Path::new(""), name))
}

fn is_directory_name(name: &[u8]) -> bool {
    name.ends_with(b"/") || name.ends_with(b"\\")
}

/// Whether `root` has every file of `contents` beside the archive at `path`, or in a directory
/// beside it. Expanding that archive would count its dumps twice.
fn has_extracted_copy(root: &Node, path: &Path, contents: &Node) -> bool {
    let mut files = Vec::new();
    contents.visit_files(PathBuf::new(), &mut |path, extent| files.push((path, extent.size)));
    let stem = path.with_extension("");
    let directories = [path.with_file_name(""), stem.with_extension(""), stem];
    directories.iter().filter_map(|directory| root.find_node(directory)).any(|directory| {
        let mut files = files.iter();
        files.all(|(path, size)| directory.find_file(path).is_some_and(|copy| copy.size == *size))
    })
}

fn create_refusal(reason: String) -> ExtractionError {
    ExtractionError::Fatal(io::Error::other(format!("{reason}; if you trust it, extract it first")))
}

fn describe_spool_error(error: io::Error) -> io::Error {
    let directory = tempfile::env::temp_dir();
    let message = format!(
        "cannot decompress into {}: {error}; set TMPDIR to another directory",
        directory.display()
    );
    io::Error::new(error.kind(), message)
}
