//! The input of the `dump` target: the index of a base dump, an options byte, and edits.
//!
//! Each edit follows a separator, so that a mutation of one edit does not affect the others.

use std::path::{Path, PathBuf};

use crate::bases::DumpFiles;

const SEPARATOR: &[u8] = b"\xffED\xfe";

/// Appends to `input` an edit that replaces the contents of the file at `file_index` with `bytes`.
pub fn encode_replacement(input: &mut Vec<u8>, file_index: usize, bytes: &[u8]) {
    input.extend([SEPARATOR, &[file_index as u8, 0, 0, 0], bytes].concat());
}

/// Applies each of `edits`: a file index, an operation, a 16-bit operand and any bytes.
pub fn apply_edits(files: &mut DumpFiles, mut edits: &[u8]) {
    while !edits.is_empty() && !files.is_empty() {
        let end = edits.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let (edit, rest) = edits.split_at(end.unwrap_or(edits.len()));
        edits = rest.strip_prefix(SEPARATOR).unwrap_or_default();
        let &[file_index, operation, low, high, ref bytes @ ..] = edit else { continue };
        let file_index = usize::from(file_index) % files.len();
        let (path, contents) = &mut files[file_index];
        let offset = usize::from(u16::from_le_bytes([low, high])) % (contents.len() + 1);
        match operation % 9 {
            0 => *contents = bytes.into(),
            1 => {
                for (old, new) in contents[offset..].iter_mut().zip(bytes) {
                    *old = *new;
                }
            }
            2 => _ = contents.splice(offset..offset, bytes.iter().copied()),
            3 => contents.truncate(offset),
            4 => _ = contents.drain(..offset),
            5 => _ = files.remove(file_index),
            // Split off a new slice, which may leave a gap in the slice numbers.
            6 => {
                let slice_path = path.with_extension(format!("slice_{low}"));
                let slice_contents = contents.split_off(offset);
                files.push((slice_path, slice_contents));
            }
            7 => *path = replace_number(path, high, u64::MAX >> (low % 64)),
            // Copy the contents of another file.
            _ => {
                let (_, source_contents) = &files[usize::from(low) % files.len()];
                files[file_index].1 = source_contents.clone();
            }
        }
    }
}

/// Replaces the device, group or slice number at `number_index` in `path` with `number`.
fn replace_number(path: &Path, number_index: u8, number: u64) -> PathBuf {
    let bytes = path.as_os_str().as_encoded_bytes();
    let tokens = bytes.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    let mut tokens: Vec<_> = tokens.map(String::from_utf8_lossy).collect();
    // No path starts with a digit, so the numbers are at the odd indices.
    if let Some(index) = usize::from(number_index).checked_rem(tokens.len() / 2) {
        tokens[2 * index + 1] = number.to_string().into();
    }
    tokens.concat().into()
}
