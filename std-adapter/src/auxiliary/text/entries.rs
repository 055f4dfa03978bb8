//! Splits a text file into entries.

use memchr::memmem::Finder;

use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::dump::RawFile;

/// The number of bytes copied at a time. The text is copied because entries can span slices.
const WINDOW_SIZE: usize = 64 << 10;

/// Calls `parse` with each entry of `file` that is terminated by `separator`.
///
/// Reports an entry to `damage` if `parse` returns `None`, or if it has no terminator, because its
/// last number may be truncated.
pub(crate) fn for_each_entry(
    file: &RawFile,
    separator: &str,
    damage: &DamageCollector,
    mut parse: impl FnMut(&str) -> Option<()>,
) -> Result<()> {
    let finder = Finder::new(separator);
    for segment in file.load_segments()? {
        let mut buffer = Vec::new();
        let mut buffer_offset = 0;
        for window in segment.slices.iter().flat_map(|slice| slice.bytes.chunks(WINDOW_SIZE)) {
            let search_start = buffer.len().saturating_sub(separator.len() - 1);
            buffer.extend_from_slice(window);
            let mut start = 0;
            for match_offset in finder.find_iter(&buffer[search_start..]) {
                let end = search_start + match_offset;
                let entry = &buffer[start..end];
                if !entry.trim_ascii().is_empty() {
                    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(entry);
                    if parse(&text).is_none() {
                        let range = buffer_offset + start as u64..buffer_offset + end as u64;
                        segment.report_skipped(range, damage);
                    }
                }
                start = end + separator.len();
            }
            buffer.drain(..start);
            buffer_offset += start as u64;
        }
        if !buffer.trim_ascii().is_empty() {
            segment.report_skipped(buffer_offset..segment.size, damage);
        }
    }
    Ok(())
}
