//! Torch operators and user-defined ranges, and their nesting.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ascprof_core::record::torch::{self, OpRangeRecord};
use ascprof_core::time::Nanos;

use super::reader::FrameworkReader;
use crate::base::distinct::{DistinctValues, compute_digest};
use crate::base::grow::CompactGrowth;
use crate::base::id::Id;
use crate::base::nested_intervals::NestedIntervals;
use crate::base::{IndexSet, Result, StringId, Strings};
use crate::dataset::parse_step_number;

/// Separates the items of a list in every output.
const LIST_SEPARATOR: &str = ";\r\n";

/// The tags of the exported strings that are single values.
const SCALAR_TAGS: [u16; 3] =
    [OpRangeRecord::NAME_TAG, OpRangeRecord::MODULES_TAG, OpRangeRecord::EXTRA_ARGS_TAG];
/// The tags of the exported strings that are lists.
const LIST_TAGS: [u16; 3] =
    [OpRangeRecord::DATA_TYPES_TAG, OpRangeRecord::SHAPES_TAG, OpRangeRecord::STACK_TAG];

/// One execution of a torch operator or of a user-defined range.
#[derive(Debug)]
pub(super) struct TorchRange {
    pub start: Nanos,
    pub end: Nanos,
    /// Autograd's sequence number. Negative if the range has none.
    pub sequence_number: i64,
    attributes: Id<RangeAttributes>,
    /// The enclosing range, whose id is lower than that of this range.
    pub parent: Option<Id<TorchRange>>,
}

impl TorchRange {
    #[inline]
    pub fn duration_ns(&self) -> i64 {
        self.end.duration_since(self.start)
    }
}

/// The fields of a range that repeat in every step, stored once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct RangeAttributes {
    pub thread_id: u32,
    /// Nonzero only in a backward pass.
    pub forward_thread_id: u32,
    pub name: StringId,
    pub data_types: Option<StringId>,
    pub shapes: Option<StringId>,
    pub stack: Option<StringId>,
    pub module_hierarchy: Option<StringId>,
    pub extra_args: Option<StringId>,
}

impl RangeAttributes {
    fn new(record: &OpRangeRecord, texts: torch::TaggedStrings<'_>, strings: &mut Strings) -> Self {
        let mut ids_by_tag = [None; OpRangeRecord::EXTRA_ARGS_TAG as usize + 1];
        for (tag, bytes) in filter_exported_texts(texts) {
            let mut text = String::from_utf8_lossy(bytes);
            if LIST_TAGS.contains(&tag) {
                text = text.replace(';', LIST_SEPARATOR).into();
            }
            ids_by_tag[usize::from(tag)] = Some(strings.intern(&text));
        }
        Self {
            thread_id: record.thread_id.get() as u32,
            forward_thread_id: record.forward_thread_id.get() as u32,
            name: ids_by_tag[usize::from(OpRangeRecord::NAME_TAG)]
                .unwrap_or_else(|| strings.intern("")),
            data_types: ids_by_tag[usize::from(OpRangeRecord::DATA_TYPES_TAG)],
            shapes: ids_by_tag[usize::from(OpRangeRecord::SHAPES_TAG)],
            stack: ids_by_tag[usize::from(OpRangeRecord::STACK_TAG)],
            module_hierarchy: ids_by_tag[usize::from(OpRangeRecord::MODULES_TAG)],
            extra_args: ids_by_tag[usize::from(OpRangeRecord::EXTRA_ARGS_TAG)],
        }
    }

    /// Hashes the parts of a record that [`Self::new`] reads.
    #[inline]
    fn hash_record(record: &OpRangeRecord, texts: torch::TaggedStrings<'_>) -> u64 {
        let thread_hash = compute_digest((record.thread_id.get(), record.forward_thread_id.get()));
        filter_exported_texts(texts).fold(thread_hash, |hash, text| compute_digest((hash, text)))
    }
}

/// Omits the strings that contain addresses and values, which differ in each execution.
fn filter_exported_texts(texts: torch::TaggedStrings<'_>) -> impl Iterator<Item = (u16, &[u8])> {
    texts.filter(|(tag, _)| SCALAR_TAGS.contains(tag) || LIST_TAGS.contains(tag))
}

/// A distinct Python call stack.
#[derive(Debug)]
pub(super) struct CallChain {
    pub stack: StringId,
    pub frames: Vec<StringId>,
}

/// A range of `Profiler.step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StepRange {
    pub number: u64,
    pub range_id: Id<TorchRange>,
}

/// The forward and the backward range of one sequence number.
#[derive(Clone, Copy)]
pub(super) struct AutogradPair {
    pub forward: Id<TorchRange>,
    pub backward: Id<TorchRange>,
}

#[derive(Debug)]
pub(super) struct RangeTable {
    /// Sorted by start time.
    pub entries: Vec<TorchRange>,
    pub attributes: Vec<RangeAttributes>,
    /// The process that recorded the ranges.
    pub pid: Option<u32>,
    pub call_chains: Vec<CallChain>,
    /// Sorted by start time.
    pub steps: Vec<StepRange>,
}

impl RangeTable {
    /// Reads the ranges. Their parents are `None` until [`Self::assign_parents`] is called.
    pub fn read(reader: &FrameworkReader<'_>, strings: &mut Strings) -> Result<Self> {
        let mut entries = Vec::with_capacity(reader.estimate_record_count::<OpRangeRecord>());
        let mut attributes = DistinctValues::default();
        let mut pid = None;
        reader.visit_timed_records(|record: &OpRangeRecord, texts| {
            pid.get_or_insert(record.pid.get() as u32);
            let hash = RangeAttributes::hash_record(record, texts.clone());
            let start = reader.convert_ticks(record.start_time);
            entries.push_compact(TorchRange {
                start,
                end: reader.convert_ticks(record.end_time).max(start),
                sequence_number: record.sequence_number.get(),
                attributes: attributes
                    .get_or_insert_with(hash, || RangeAttributes::new(record, texts, strings)),
                parent: None,
            });
        })?;
        // A parent is recorded after its children. Reversing sorts it first if the times are equal.
        entries.reverse();
        entries.sort_by_cached_key(|range| (range.start, Reverse(range.end)));

        let attributes = attributes.into_vec();
        let call_chains = split_call_stacks(&attributes, strings);
        let steps = find_step_ranges(&entries, &attributes, strings);
        Ok(Self { entries, attributes, pid, call_chains, steps })
    }

    /// Sets the parent of each range, and returns the nested ranges by thread id.
    ///
    /// The parent of another thread's outermost range is the range of the main thread that contains
    /// it, as when the main thread waits for a backward pass.
    pub fn assign_parents(&mut self) -> BTreeMap<u32, NestedIntervals<TorchRange>> {
        let main_thread_id = self.pid.unwrap_or(0);
        let mut thread_ranges = BTreeMap::<u32, NestedIntervals<TorchRange>>::new();
        for (index, range) in self.entries.iter_mut().enumerate() {
            let thread_id = self.attributes[range.attributes].thread_id;
            let intervals = thread_ranges.entry(thread_id).or_default();
            range.parent = intervals.push(Id::new(index), range.start..range.end);
            if range.parent.is_none()
                && thread_id != main_thread_id
                && let Some(main_ranges) = thread_ranges.get(&main_thread_id)
            {
                range.parent = main_ranges.find_open_until(range.end);
            }
        }
        for intervals in thread_ranges.values_mut() {
            intervals.close_all();
        }
        thread_ranges
    }

    #[inline]
    pub fn get_attributes(&self, range: &TorchRange) -> &RangeAttributes {
        &self.attributes[range.attributes]
    }

    #[inline]
    pub fn get_name(&self, id: Id<TorchRange>) -> StringId {
        self.get_attributes(&self.entries[id]).name
    }

    #[inline]
    pub fn get_thread_id(&self, id: Id<TorchRange>) -> u32 {
        self.get_attributes(&self.entries[id]).thread_id
    }

    /// Returns a filter for the ranges whose name satisfies `predicate`.
    pub fn create_name_filter(
        &self,
        strings: &Strings,
        predicate: fn(&str) -> bool,
    ) -> impl Fn(&TorchRange) -> bool + use<> {
        let is_match: Vec<bool> =
            self.attributes.iter().map(|attributes| predicate(&strings[attributes.name])).collect();
        move |range| is_match[range.attributes.index()]
    }

    /// Returns the step in which the range `id` starts.
    #[inline]
    pub fn find_step(&self, id: Id<TorchRange>) -> Option<StepRange> {
        let started_count = self.steps.partition_point(|step| step.range_id <= id);
        let step = *self.steps[..started_count].last()?;
        (self.entries[id].start <= self.entries[step.range_id].end).then_some(step)
    }

    /// Returns, for each range, the nearest of itself and its ancestors whose name satisfies
    /// `predicate`.
    pub fn find_matching_ancestors(
        &self,
        strings: &Strings,
        predicate: fn(&str) -> bool,
    ) -> Vec<Option<Id<TorchRange>>> {
        let is_match = self.create_name_filter(strings, predicate);
        let mut ancestors = Vec::<Option<Id<TorchRange>>>::with_capacity(self.entries.len());
        for (id, range) in Id::enumerate(&self.entries) {
            let ancestor = if is_match(range) {
                Some(id)
            } else {
                range.parent.and_then(|parent| ancestors[parent.index()])
            };
            ancestors.push(ancestor);
        }
        ancestors
    }

    /// Pairs the forward and the backward range of each sequence number that has both. Of nested
    /// ranges with the same number, the one with the greatest `sort_key` is used.
    pub fn find_autograd_pairs(
        &self,
        sort_key: impl Fn(&TorchRange) -> Nanos,
    ) -> Vec<AutogradPair> {
        let entries = &self.entries;
        let mut ids: Vec<_> = Id::enumerate(entries)
            .filter(|(_, range)| range.sequence_number >= 0)
            .map(|(id, _)| id)
            .collect();
        ids.sort_by_key(|&id| {
            (entries[id].sequence_number, self.is_backward(id), sort_key(&entries[id]))
        });
        let groups = ids.chunk_by(|&left, &right| {
            entries[left].sequence_number == entries[right].sequence_number
        });
        let mut pairs = Vec::new();
        for group in groups {
            let forward_count = group.partition_point(|&id| !self.is_backward(id));
            if let (&[.., forward], &[.., backward]) = group.split_at(forward_count) {
                pairs.push(AutogradPair { forward, backward });
            }
        }
        pairs
    }

    fn is_backward(&self, id: Id<TorchRange>) -> bool {
        self.get_attributes(&self.entries[id]).forward_thread_id != 0
    }
}

/// Splits each distinct stack into frames, and interns the frames in `strings`.
fn split_call_stacks(attributes: &[RangeAttributes], strings: &mut Strings) -> Vec<CallChain> {
    let stacks: IndexSet<StringId> = attributes.iter().filter_map(|entry| entry.stack).collect();
    let mut call_chains = Vec::with_capacity(stacks.len());
    for stack in stacks {
        let text = strings[stack].to_owned();
        let frames = text.split_terminator(LIST_SEPARATOR).map(|frame| strings.intern(frame));
        call_chains.push(CallChain { stack, frames: frames.collect() });
    }
    call_chains
}

fn find_step_ranges(
    ranges: &[TorchRange],
    attributes: &[RangeAttributes],
    strings: &Strings,
) -> Vec<StepRange> {
    let step_numbers: Vec<_> =
        attributes.iter().map(|entry| parse_step_number(&strings[entry.name])).collect();
    let mut steps = Vec::new();
    for (range_id, range) in Id::enumerate(ranges) {
        if let Some(number) = step_numbers[range.attributes.index()] {
            steps.push(StepRange { number, range_id });
        }
    }
    steps
}
