//! The ids that a host task and its device tasks share.

use crate::base::Map;

/// A device, a stream and a task id. It has no batch, so it recurs after each flip.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct LaunchKey(u64);

impl LaunchKey {
    /// The first of the task ids that directly precede a wrap.
    const FIRST_ID_BEFORE_WRAP: u16 = 0xffc0;

    #[inline]
    pub fn new(device: u16, stream: u16, task_id: u32) -> Self {
        Self(u64::from(device) << 32 | u64::from(stream) << 16 | u64::from(task_id as u16))
    }

    /// Whether the task is among the last of a batch. Excerpts include these, because the first
    /// tasks of a batch would otherwise appear to precede a late flip, and to be in the next batch.
    #[inline]
    pub fn is_before_wrap(self) -> bool {
        self.0 as u16 >= Self::FIRST_ID_BEFORE_WRAP
    }

    #[inline]
    fn get_word_index(self) -> u64 {
        self.0 / u64::from(u64::BITS)
    }

    #[inline]
    fn get_bit_mask(self) -> u64 {
        1 << (self.0 % u64::from(u64::BITS))
    }
}

/// A sparse bit set, which is compact because task ids are consecutive.
#[derive(Default)]
pub(super) struct LaunchKeySet {
    words: Map<u64, u64>,
}

impl LaunchKeySet {
    pub fn insert(&mut self, key: LaunchKey) {
        *self.words.entry(key.get_word_index()).or_default() |= key.get_bit_mask();
    }

    #[inline]
    pub fn contains(&self, key: LaunchKey) -> bool {
        self.words.get(&key.get_word_index()).is_some_and(|word| word & key.get_bit_mask() != 0)
    }
}
