//! Single-threaded baselines for the work that every exporter must do.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn list_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

/// Returns the total size in bytes of the files under `directory`.
pub fn measure_directory_size(directory: &Path) -> io::Result<u64> {
    list_files(directory).map(|path| Ok(path.metadata()?.len())).sum()
}

/// Measures the time to read every file of `dump` and to write `output_size` bytes.
pub fn time_read_and_write(dump: &Path, output_size: u64) -> io::Result<Duration> {
    let mut output = tempfile::tempfile()?;
    let mut buffer = vec![0; 1 << 20];
    let start = Instant::now();
    for path in list_files(dump) {
        let mut file = File::open(path)?;
        while file.read(&mut buffer)? > 0 {}
    }
    for offset in (0..output_size).step_by(buffer.len()) {
        output.write_all(&buffer[..buffer.len().min((output_size - offset) as usize)])?;
    }
    Ok(start.elapsed())
}
