//! The layouts in which the releases of torch_npu store each record.

use super::{
    GcRecord, LegacyModuleCallRecord, LegacyPythonEventRecord, MemoryUsageRecord, OpMarkRecord,
    OpRangeRecord, PythonEventRecord, PythonNameRecord, TEXT_TAG,
};
use core::mem::offset_of;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// A release of torch_npu that changed a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TorchRelease {
    /// 6.0.rc1.
    V6Rc1,
    /// 6.0.rc2.
    V6Rc2,
    /// 6.0.rc3.
    V6Rc3,
    /// 6.0.0 and 7.0.0.
    V6,
    /// 7.1.0 and later.
    V7_1,
}

impl TorchRelease {
    /// All releases, oldest first.
    pub const ALL: [Self; 5] = [Self::V6Rc1, Self::V6Rc2, Self::V6Rc3, Self::V6, Self::V7_1];
}

/// How some releases store a record, relative to its struct and its string tags.
#[derive(Debug)]
pub struct RecordLayout {
    /// The first release that writes this layout.
    pub first_release: TorchRelease,
    /// The record's tag, or `None` if it is untagged.
    pub tag: Option<u16>,
    /// The ascending offsets of the struct's bytes that are not stored. They are read as 0.
    pub absent_offsets: &'static [usize],
    /// The `(stored, current)` pairs of the string tags that differ.
    pub renumbered_tags: &'static [(u16, u16)],
}

impl RecordLayout {
    const fn new(
        first_release: TorchRelease,
        tag: Option<u16>,
        absent_offsets: &'static [usize],
        renumbered_tags: &'static [(u16, u16)],
    ) -> Self {
        Self { first_release, tag, absent_offsets, renumbered_tags }
    }

    /// Converts a string tag of this layout to the current numbering.
    #[inline]
    pub fn decode_string_tag(&self, stored_tag: u16) -> u16 {
        let pair = self.renumbered_tags.iter().find(|(stored, _)| *stored == stored_tag);
        pair.map_or(stored_tag, |&(_, current)| current)
    }

    /// Converts a string tag of the current numbering to that of this layout.
    #[inline]
    pub fn encode_string_tag(&self, current_tag: u16) -> u16 {
        let pair = self.renumbered_tags.iter().find(|(_, current)| *current == current_tag);
        pair.map_or(current_tag, |&(stored, _)| stored)
    }
}

/// The fixed-size part of a record in `FRAMEWORK`.
pub trait FrameworkRecord: FromBytes + IntoBytes + Immutable + KnownLayout + Unaligned {
    /// The name of the file that contains these records.
    const FILE: &'static str;
    /// The tag of the string that every record has first, or `None` if it has no strings.
    const FIRST_STRING_TAG: Option<u16>;
    /// The known layouts, newest first.
    const LAYOUTS: &'static [RecordLayout];

    /// Returns whether the field values are in range. Used to resynchronize after invalid bytes.
    fn is_plausible(&self) -> bool;
}

/// Implements [`FrameworkRecord`] from `Type in "file", first string tag, |record| is_plausible`
/// and the rows `release: tag, absent offsets, renumbered string tags;` of its layouts.
macro_rules! framework_records {
    ($($type:ident in $file:literal, $first_tag:expr, |$record:pat_param| $is_plausible:expr, {
        $($release:ident: $tag:expr, $absent_offsets:expr, $renumbered_tags:expr;)+
    })*) => {$(
        impl FrameworkRecord for $type {
            const FILE: &'static str = $file;
            const FIRST_STRING_TAG: Option<u16> = $first_tag;
            const LAYOUTS: &'static [RecordLayout] = &[
                $(RecordLayout::new(TorchRelease::$release, $tag, &$absent_offsets, &$renumbered_tags)),+
            ];

            #[inline]
            fn is_plausible(&self) -> bool {
                let $record = self;
                $is_plausible
            }
        }
    )*};
}

const SCOPE_OFFSET: usize = offset_of!(OpRangeRecord, scope);
const COMPONENT_OFFSET: usize = offset_of!(MemoryUsageRecord, component);
const ALLOCATOR_OFFSET: usize = offset_of!(MemoryUsageRecord, allocator);

framework_records! {
    OpRangeRecord in "torch.op_range", Some(Self::NAME_TAG), |record| is_valid_pid(record.pid), {
        V6: Some(1), [], [];
        V6Rc3: Some(1), [], [(3, 2), (4, 3), (5, 4), (6, 5)];
        V6Rc1: Some(1), [SCOPE_OFFSET], [(3, 2), (4, 3), (5, 4), (6, 8), (7, 9), (8, 10)];
    }
    OpMarkRecord in "torch.op_mark", Some(TEXT_TAG),
        |record| is_valid_pid(record.pid) && record.category < 4, {
        V6: Some(2), [], [];
        V6Rc1: Some(1), [], [(2, TEXT_TAG)];
    }
    MemoryUsageRecord in "torch.memory_usage", None, |record| is_valid_pid(record.pid), {
        V7_1: Some(3), [], [];
        V6: Some(3), [COMPONENT_OFFSET], [];
        V6Rc2: Some(1), [COMPONENT_OFFSET], [];
        V6Rc1: Some(1), [COMPONENT_OFFSET, ALLOCATOR_OFFSET], [];
    }
    PythonNameRecord in "torch.python_tracer_hash", Some(TEXT_TAG), |_| true, {
        V6: Some(4), [], [];
        V6Rc3: Some(1), [], [(2, TEXT_TAG)];
    }
    PythonEventRecord in "torch.python_tracer_func", None,
        |record| is_valid_pid(record.pid) && record.event_type < 4, {
        V6Rc3: None, [], [];
    }
    LegacyPythonEventRecord in "torch.python_func_call", Some(TEXT_TAG),
        |record| is_valid_pid(record.pid) && record.event_type < 4, {
        V6Rc1: Some(1), [], [(2, TEXT_TAG)];
    }
    LegacyModuleCallRecord in "torch.python_module_call", Some(Self::ADDRESS_TAG),
        |record| is_valid_pid(record.pid), {
        V6Rc1: Some(1), [], [];
    }
    GcRecord in "torch.gc_record", None,
        |record| is_valid_pid(record.pid) && record.start_time <= record.end_time, {
        V6Rc1: None, [], [];
    }
}

/// The upper bound of process ids on Linux.
const PID_MAX_LIMIT: u64 = 1 << 22;

fn is_valid_pid(pid: U64) -> bool {
    (1..=PID_MAX_LIMIT).contains(&pid.get())
}
