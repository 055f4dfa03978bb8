//! Parses the records of a `FRAMEWORK` file, and detects their layout.

use zerocopy::FromBytes;

use super::{FrameworkRecord, RecordLayout, TEXT_TAG, TaggedHeader, TorchRelease};

/// The maximum record length in bytes. The longest records contain a Python stack or a list of
/// thousands of tensors.
const MAX_RECORD_LEN: usize = 16 << 20;

/// The maximum number of strings in a record.
const MAX_STRING_COUNT: usize = 32;

/// The number of records from which a layout is detected, so that a damaged one is outvoted.
const DETECTION_RECORD_COUNT: usize = 32;

/// The number of gaps between those records that damage can always explain.
const MAX_DAMAGE_GAP_COUNT: usize = 3;

/// Splits `bytes` into the tag and the value of its first tagged item, and the remaining bytes.
#[inline]
fn split_item(bytes: &[u8]) -> Option<(u16, &[u8], &[u8])> {
    let (header, payload) = TaggedHeader::ref_from_prefix(bytes).ok()?;
    let (value, remaining) = payload.split_at_checked(header.len.get() as usize)?;
    Some((header.tag.get(), value, remaining))
}

/// An iterator over the `(tag, bytes)` strings of a record. Tags have the current numbering.
#[derive(Clone, Debug)]
pub struct TaggedStrings<'a> {
    remaining: &'a [u8],
    layout: &'a RecordLayout,
}

impl<'a> Iterator for TaggedStrings<'a> {
    type Item = (u16, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (tag, text, remaining) = split_item(self.remaining)?;
        self.remaining = remaining;
        Some((self.layout.decode_string_tag(tag), text))
    }
}

impl<'a> TaggedStrings<'a> {
    /// Returns the string with `expected_tag`, or an empty slice if there is none.
    #[inline]
    pub fn find_string(mut self, expected_tag: u16) -> &'a [u8] {
        self.find(|&(tag, _)| tag == expected_tag).map_or(&[], |(_, text)| text)
    }

    /// Returns the string with the tag [`TEXT_TAG`], or an empty slice if there is none.
    #[inline]
    pub fn find_text(self) -> &'a [u8] {
        self.find_string(TEXT_TAG)
    }

    /// Returns whether the bytes consist of at most `MAX_STRING_COUNT` complete strings, the first
    /// of which has `first_tag`.
    #[inline]
    fn is_well_formed(&self, first_tag: Option<u16>) -> bool {
        let stored_tag = split_item(self.remaining).map(|(tag, ..)| tag);
        if stored_tag != first_tag.map(|tag| self.layout.encode_string_tag(tag)) {
            return false;
        }
        let mut unparsed = self.remaining;
        // With a constant bound LLVM unrolls the loop, and then takes minutes to optimize it.
        for _ in 0..MAX_STRING_COUNT.min(self.remaining.len()) {
            let Some((.., remaining)) = split_item(unparsed) else { break };
            unparsed = remaining;
        }
        unparsed.is_empty()
    }
}

/// The result of [`parse_record`].
#[derive(Debug)]
pub enum FrameworkParseResult<'a, R> {
    /// A record, its strings, and the remaining bytes.
    Record(R, TaggedStrings<'a>, &'a [u8]),
    /// More bytes are required.
    Incomplete,
    /// The bytes are not a valid record.
    Invalid,
}

/// Parses the record at the start of `bytes`. `layout` is one of [`FrameworkRecord::LAYOUTS`].
#[inline]
pub fn parse_record<'a, R: FrameworkRecord>(
    bytes: &'a [u8],
    layout: &'a RecordLayout,
) -> FrameworkParseResult<'a, R> {
    let (record_len, payload) = match (layout.tag, TaggedHeader::ref_from_prefix(bytes)) {
        (None, _) => (size_of::<R>(), bytes),
        (Some(tag), Ok((header, payload))) if header.tag == tag => {
            (header.len.get() as usize, payload)
        }
        (Some(_), Ok(_)) => return FrameworkParseResult::Invalid,
        (Some(_), Err(_)) => return FrameworkParseResult::Incomplete,
    };
    if record_len > MAX_RECORD_LEN {
        return FrameworkParseResult::Invalid;
    }
    let Some((body, remaining)) = payload.split_at_checked(record_len) else {
        return FrameworkParseResult::Incomplete;
    };
    let Some((record, string_bytes)) = read_fixed_part::<R>(body, layout.absent_offsets) else {
        return FrameworkParseResult::Invalid;
    };
    let strings = TaggedStrings { remaining: string_bytes, layout };
    if strings.is_well_formed(R::FIRST_STRING_TAG) && record.is_plausible() {
        FrameworkParseResult::Record(record, strings, remaining)
    } else {
        FrameworkParseResult::Invalid
    }
}

/// Reads an `R` that is stored without its bytes at `absent_offsets`.
#[inline]
fn read_fixed_part<'a, R: FrameworkRecord>(
    mut body: &'a [u8],
    absent_offsets: &[usize],
) -> Option<(R, &'a [u8])> {
    if absent_offsets.is_empty() {
        return R::read_from_prefix(body).ok();
    }
    let mut record = R::new_zeroed();
    let mut start = 0;
    for end in absent_offsets.iter().copied().chain([size_of::<R>()]) {
        let fields = record.as_mut_bytes().get_mut(start..end)?;
        fields.copy_from_slice(body.split_off(..fields.len())?);
        start = end + 1;
    }
    Some((record, body))
}

/// The result of [`detect_layout`].
#[derive(Clone, Copy, Debug)]
pub enum DetectedLayout {
    /// One of [`FrameworkRecord::LAYOUTS`].
    Known(&'static RecordLayout),
    /// The bytes are records in another layout.
    Unknown,
    /// The bytes contain no complete record.
    Undetermined,
}

/// Detects the layout of the first records in `bytes`, which may contain damage.
pub fn detect_layout<R: FrameworkRecord>(bytes: &[u8]) -> DetectedLayout {
    let mut record_counts = [0; TorchRelease::ALL.len()];
    let mut total_count = 0;
    let mut gap_count = 0;
    let mut unparsed = bytes;
    while total_count < DETECTION_RECORD_COUNT {
        let Some((offset, layout_index, remaining)) = find_record::<R>(unparsed) else { break };
        record_counts[layout_index] += 1;
        total_count += 1;
        gap_count += usize::from(offset > 0);
        unparsed = remaining;
    }
    // Untagged records of another size are accepted only by accident, and rarely in succession.
    if gap_count > MAX_DAMAGE_GAP_COUNT.max(total_count / 2) {
        return DetectedLayout::Unknown;
    }
    match R::LAYOUTS.iter().zip(record_counts).rev().max_by_key(|&(_, count)| count) {
        Some((layout, 1..)) => DetectedLayout::Known(layout),
        _ if starts_with_tagged_records(bytes) => DetectedLayout::Unknown,
        _ => DetectedLayout::Undetermined,
    }
}

/// Finds the first record in any layout. Returns its offset, the index of its layout, and the bytes
/// that follow it.
fn find_record<R: FrameworkRecord>(bytes: &[u8]) -> Option<(usize, usize, &[u8])> {
    for offset in 0..bytes.len() {
        for (layout_index, layout) in R::LAYOUTS.iter().enumerate() {
            if let FrameworkParseResult::Record(.., remaining) =
                parse_record::<R>(&bytes[offset..], layout)
            {
                return Some((offset, layout_index, remaining));
            }
        }
    }
    None
}

/// Whether `bytes` is one non-empty tagged item, or starts with two that have the same tag.
fn starts_with_tagged_records(bytes: &[u8]) -> bool {
    let Some((tag, [_, ..], remaining)) = split_item(bytes) else { return false };
    remaining.is_empty() || split_item(remaining).is_some_and(|(next_tag, ..)| next_tag == tag)
}
