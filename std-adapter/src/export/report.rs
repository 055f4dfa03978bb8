//! Writes the HTML report to a path that the user chose.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;

use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::dump::is_dump_directory;
use crate::writer::output::{create_directory, write_file};

/// The end of the title of every report, which is within its first `HEAD_SIZE` bytes.
const TITLE_END: &[u8] = b" - ascprof</title>";
const HEAD_SIZE: u64 = 4096;

/// Writes the report `page` to `path`, and creates its directory.
///
/// Fails if `path` is among a dump's raw files, or if it holds anything but an earlier report or,
/// outside a dump, an `.html` file.
pub fn write_report(path: &Path, page: &str) -> Result<()> {
    if let Some(cause) = find_conflict(path)? {
        return Err(Error::new(path, format!("{cause}; choose another file with -o")));
    }
    create_directory(path.parent().unwrap_or(path))?;
    write_file(path, page.as_bytes())
}

fn find_conflict(path: &Path) -> Result<Option<&'static str>> {
    let dump_entries = list_dump_entries(path)?;
    if dump_entries.iter().any(|name| is_raw_directory_name(name)) {
        return Ok(Some("is in a dump's directory of raw files"));
    }
    if !path.is_file() || is_report(path)? {
        return Ok(None);
    }
    if !dump_entries.is_empty() {
        return Ok(Some("is part of a dump and is not a report"));
    }
    let resolved_path = path.canonicalize().with_path(path)?;
    let is_replaceable = resolved_path.extension().is_some_and(|extension| extension == "html")
        || path.metadata().with_path(path)?.len() == 0;
    Ok((!is_replaceable).then_some("exists and is neither a report nor an `.html` file"))
}

/// Lists the names of the entries of dumps that contain `path`, or the file that it links to.
fn list_dump_entries(path: &Path) -> Result<Vec<String>> {
    let absolute_path = std::path::absolute(path).with_path(path)?;
    let resolved_path = absolute_path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    // The directories before a `..` are not ancestors.
    let ancestors = absolute_path.ancestors().take_while(|ancestor| ancestor.file_name().is_some());
    let mut names = Vec::new();
    for ancestor in ancestors.chain(resolved_path.iter().flat_map(|path| path.ancestors())) {
        if let Some(name) = ancestor.file_name()
            && ancestor.parent().is_some_and(|parent| is_dump_directory(&parent.into()))
        {
            names.push(name.to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

fn is_raw_directory_name(name: &str) -> bool {
    matches!(name, "host" | "FRAMEWORK")
        || name.strip_prefix("device_").is_some_and(|id| id.parse::<u16>().is_ok())
}

fn is_report(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    File::open(path).with_path(path)?.take(HEAD_SIZE).read_to_end(&mut head).with_path(path)?;
    Ok(memmem::find(&head, TITLE_END).is_some())
}
