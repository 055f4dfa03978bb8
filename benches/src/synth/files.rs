//! The `data` directory of the host or of a device: sliced files and their `.done` markers.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::DumpConfig;

const MAX_BUFFER_BYTES: usize = 128 << 10;

pub(super) struct DataDirectory {
    /// The parent of `data`.
    root: PathBuf,
    slice_bytes: usize,
    splits_records: bool,
    done_markers: bool,
    files: Vec<SlicedFile>,
    /// The first write error.
    error: Option<io::Error>,
}

struct SlicedFile {
    name: [String; 2],
    stem: PathBuf,
    /// The size of each slice in bytes.
    slice_sizes: Vec<usize>,
    writer: Option<BufWriter<File>>,
}

impl DataDirectory {
    pub(super) fn create(root: PathBuf, setup: &DumpConfig) -> io::Result<Self> {
        create_directories(&root.join("data"))?;
        Ok(Self {
            root,
            slice_bytes: setup.slice_bytes.max(1),
            splits_records: setup.splits_records,
            done_markers: setup.has_done_markers,
            files: Vec::new(),
            error: None,
        })
    }

    /// Appends to the file whose name is the two parts of `name`, joined by a dot.
    pub(super) fn append(&mut self, name: [&str; 2], bytes: &[u8]) {
        let index = match self.files.iter().position(|file| file.name == name) {
            Some(index) => index,
            None => {
                let stem = self.root.join("data").join(name.join("."));
                let name = name.map(String::from);
                self.files.push(SlicedFile { name, stem, slice_sizes: Vec::new(), writer: None });
                self.files.len() - 1
            }
        };
        let file = &mut self.files[index];
        if let Err(error) = file.append(bytes, self.slice_bytes, self.splits_records) {
            self.error.get_or_insert(add_error_path(&file.stem, &error));
        }
    }

    /// Writes `text` as a single slice, regardless of the slice size.
    pub(super) fn write_single_slice(&self, name: &str, text: &str) -> io::Result<()> {
        write_text_file(&self.root.join(format!("data/{name}.slice_0")), text, self.done_markers)
    }

    /// Makes [`DataDirectory::finish`] return `error`, unless an earlier error is recorded.
    pub(super) fn record_error(&mut self, error: io::Error) {
        self.error.get_or_insert(error);
    }

    /// Closes every file, and returns the parent of `data`.
    pub(super) fn finish(self) -> io::Result<PathBuf> {
        if let Some(error) = self.error {
            return Err(error);
        }
        for mut file in self.files {
            file.flush()?;
            if self.done_markers {
                for (slice_index, &size) in file.slice_sizes.iter().enumerate() {
                    write_done_marker(&file.build_slice_path(slice_index), size)?;
                }
            }
        }
        Ok(self.root)
    }
}

impl SlicedFile {
    fn append(
        &mut self,
        mut bytes: &[u8],
        slice_bytes: usize,
        splits_records: bool,
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            match (&mut self.writer, self.slice_sizes.last_mut()) {
                (Some(file), Some(size)) if *size < slice_bytes => {
                    let chunk_size = if splits_records {
                        bytes.len().min(slice_bytes - *size)
                    } else {
                        bytes.len()
                    };
                    file.write_all(&bytes[..chunk_size])?;
                    *size += chunk_size;
                    bytes = &bytes[chunk_size..];
                }
                _ => {
                    self.flush()?;
                    let file = File::create(self.build_slice_path(self.slice_sizes.len()))?;
                    self.writer =
                        Some(BufWriter::with_capacity(slice_bytes.min(MAX_BUFFER_BYTES), file));
                    self.slice_sizes.push(0);
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.as_mut().map_or(Ok(()), Write::flush)
    }

    fn build_slice_path(&self, slice_index: usize) -> PathBuf {
        self.stem.with_added_extension(format!("slice_{slice_index}"))
    }
}

pub(super) fn write_text_file(path: &Path, text: &str, done_marker: bool) -> io::Result<()> {
    fs::write(path, text).map_err(|error| add_error_path(path, &error))?;
    if done_marker { write_done_marker(path, text.len()) } else { Ok(()) }
}

fn write_done_marker(path: &Path, size: usize) -> io::Result<()> {
    fs::write(path.with_added_extension("done"), format!("filesize:{size}\n"))
}

/// Creates `path`, and fails if it exists.
pub(super) fn create_directory(path: &Path) -> io::Result<()> {
    new_directory_builder().create(path).map_err(|error| add_error_path(path, &error))
}

/// Creates `path` and its missing ancestors.
pub(super) fn create_directories(path: &Path) -> io::Result<()> {
    new_directory_builder().recursive(true).create(path)
}

/// Grants write permission to the owner only, since msprof rejects other directories.
fn new_directory_builder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o755);
    builder
}

fn add_error_path(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
