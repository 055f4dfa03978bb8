//! Writes archives of dumps.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// The extension of each format that [`encode_archive`] writes.
pub const EXTENSIONS: [&str; 4] = ["tar", "tar.gz", "tar.zst", "zip"];

/// The name and the contents of a file in an archive.
pub type ArchiveMember = (String, Vec<u8>);

/// Reads the files under `directory`, sorted by name. Their names start with `prefix`.
pub fn read_members(directory: &Path, prefix: &str) -> io::Result<Vec<ArchiveMember>> {
    let mut members = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() {
            let name = path.strip_prefix(directory).map_err(io::Error::other)?;
            members.push((format!("{prefix}{}", name.display()), fs::read(&path)?));
        }
    }
    Ok(members)
}

/// Encodes `members`, without directory entries, in the format of `extension`.
pub fn encode_archive(members: &[ArchiveMember], extension: &str) -> io::Result<Vec<u8>> {
    match extension {
        "tar" => encode_tar(members),
        "tar.gz" => encode_gzip(&encode_tar(members)?),
        "tar.zst" => zstd::encode_all(&encode_tar(members)?[..], 0),
        "zip" => encode_zip(members, SimpleFileOptions::default()),
        _ => Err(io::Error::other(format!("unknown extension {extension}"))),
    }
}

/// Compresses `bytes` into one gzip member.
pub fn encode_gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Encodes `members` with data descriptors, as macOS does.
pub fn encode_zip(members: &[ArchiveMember], options: SimpleFileOptions) -> io::Result<Vec<u8>> {
    let mut writer = ZipWriter::new_stream(Vec::new());
    for (name, contents) in members {
        writer.start_file(name, options)?;
        writer.write_all(contents)?;
    }
    Ok(writer.finish()?.into_inner())
}

fn encode_tar(members: &[ArchiveMember]) -> io::Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, contents) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o640);
        builder.append_data(&mut header, name, &contents[..])?;
    }
    builder.into_inner()
}
