//! Pairs the device's marks into mstx ranges.

use ascprof_core::code::MarkKind;
use ascprof_core::record::track::{StepMark, Tag};

use crate::base::Map;
use crate::base::id::Id;
use crate::model::{DeviceMark, Mark, MarkApi};

/// Pairs the start and end marks of ranges. A range in a graph occurs once in each replay, always
/// with the same id.
pub(crate) fn pair_marks(step_marks: Vec<StepMark>, host_marks: &[Mark]) -> Vec<DeviceMark> {
    let mut host_marks_by_id = Map::<u64, Id<Mark>>::default();
    for (index, mark) in Id::each(host_marks) {
        if let MarkApi::Mstx { id, .. } = mark.api {
            host_marks_by_id.insert(id, index);
        }
    }
    let mut open_ranges = Map::<u64, usize>::default();
    let mut marks = Vec::<DeviceMark>::new();
    for StepMark { time, index: id, model, stream, task, tag } in step_marks {
        if let Some(range_index) = open_ranges.remove(&id) {
            marks[range_index].end = time;
            continue;
        }
        let host_mark = host_marks_by_id.get(&id).copied();
        // Older releases use one tag for marks and ranges, so only the host distinguishes them.
        if tag == Tag::MSTX_RANGE
            || host_mark.is_none_or(|index| host_marks[index].kind == MarkKind::RANGE)
        {
            open_ranges.insert(id, marks.len());
        }
        marks.push(DeviceMark {
            start: time,
            end: time,
            id,
            model: model as u32,
            stream,
            task,
            host: host_mark,
        });
    }
    marks
}
