//! Reads the host's mstx and msproftx marks and ranges.

use ascprof_core::code::MarkKind;
use ascprof_core::record::host::Mstx;
use ascprof_core::time::Ticks;

use crate::base::Result;
use crate::base::damage::Losses;
use crate::dump::{Records, Side};
use crate::link::names::NameResolver;
use crate::model::{Mark, MarkApi};
use crate::source;

/// Returns the marks of `directory`, sorted by start time.
pub(super) fn read_marks(
    directory: &Side,
    names: &mut NameResolver,
    damage: &Losses,
) -> Result<Vec<Mark>> {
    let records = Records::<Mstx>::read(directory, &source::host::MARKS, damage)?;
    let mut segments: Vec<&Mstx> = records.iter().collect();
    segments.sort_by_key(|record| (record.extended, record.mark, record.segment));
    let mut marks: Vec<Mark> = segments
        .chunk_by(|left, right| is_mstx(left) && is_mstx(right) && left.mark == right.mark)
        .map(|mark_segments| join_segments(mark_segments, directory, names))
        .collect();
    marks.sort_by_key(|mark| mark.start);
    Ok(marks)
}

/// Returns whether `record` comes from the mstx API, as opposed to msproftx.
fn is_mstx(record: &Mstx) -> bool {
    record.extended == 1
}

/// Builds one mark from `segments`, which must not be empty.
fn join_segments(segments: &[&Mstx], directory: &Side, names: &mut NameResolver) -> Mark {
    let first = segments[0];
    // A segment can end inside a UTF-8 sequence, so the bytes are joined before they are decoded.
    let message: Vec<u8> = segments.iter().flat_map(|segment| segment.message()).copied().collect();
    let api = if is_mstx(first) {
        let domain = names.dictionary.lookup(first.domain.get()).unwrap_or("invalid");
        MarkApi::Mstx { id: first.mark.get(), domain: names.strings.intern(domain) }
    } else {
        MarkApi::Msproftx {
            category: first.category.get(),
            payload_type: first.payload_type.get() as i32,
            payload: first.payload.get(),
            message_type: first.message_type.get() as i32,
        }
    };
    Mark {
        start: directory.clock.time(Ticks(first.start.get())),
        end: directory.clock.time(Ticks(first.end.get().max(first.start.get()))),
        pid: first.pid.get(),
        thread: first.tid.get(),
        kind: MarkKind(first.kind.get()),
        message: names.strings.intern(&String::from_utf8_lossy(&message)),
        api,
    }
}
