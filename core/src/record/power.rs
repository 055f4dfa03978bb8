//! Changes of core frequency and voltage (`lpmFreqConv.data` and `lpmInfoConv.data`).

use zerocopy::little_endian::{U32, U64};

use crate::frame::{Record, TimeScope};
use crate::time::Ticks;

layout! {
    /// A new frequency in MHz, or a new voltage in mV.
    PowerChange[16] {
        time: U64,
        value: U32,
        reserved: U32,
    }
}

layout! {
    /// A batch of changes to one quantity.
    PowerChangeBatch[888] {
        change_count: U32,
        /// In `lpmInfoConv`: [`PowerChangeBatch::FREQUENCY`] or one of the voltages.
        quantity: U32,
        changes: [PowerChange; PowerChangeBatch::CAPACITY],
    }
}

impl PowerChangeBatch {
    /// The `quantity` of core frequency changes.
    pub const FREQUENCY: u32 = 0;
    /// The `quantity` of core voltage changes.
    pub const CORE_VOLTAGE: u32 = 1;
    /// The `quantity` of bus voltage changes.
    pub const BUS_VOLTAGE: u32 = 2;
    /// The maximum number of changes in a batch.
    pub const CAPACITY: usize = 55;

    /// Returns the valid changes, or an empty slice if the count exceeds [`Self::CAPACITY`].
    pub fn changes(&self) -> &[PowerChange] {
        self.changes.get(..self.change_count.get() as usize).unwrap_or_default()
    }
}

impl Record for PowerChangeBatch {
    const TIME_SCOPE: TimeScope = TimeScope::History;

    fn timestamps(&self) -> Option<[Ticks; 2]> {
        let changes = self.changes().iter().filter(|change| change.value != 0);
        let times = changes.map(|change| Ticks(change.time.get()));
        Some([times.clone().min()?, times.max()?])
    }

    fn has_valid_marker(&self) -> bool {
        self.change_count.get() as usize <= self.changes.len()
    }

    fn is_plausible(&self) -> bool {
        self.quantity <= Self::BUS_VOLTAGE
            && self.changes().first().is_some_and(|change| change.value != 0)
    }
}
