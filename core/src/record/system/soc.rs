//! Chip-wide STARS samples (`stars_soc_profile.data`), and per-task counters of the chip's shared
//! units (`socpmu.data`).

use zerocopy::little_endian::{U16, U32, U64};

use crate::frame::Record;
use crate::record::stars::{MAGIC, StarsHeader};

/// The record types of [`SocSample`].
pub mod soc_type {
    /// Bandwidth by class, in [`DieValuesBody`](super::DieValuesBody).
    pub const QOS: u8 = 0x18;
    /// Traffic between dies: [`SioBody`](super::SioBody), or with wide ids [`DieValuesBody`](super::DieValuesBody).
    pub const SIO: u8 = 0x19;
    /// Write and read bandwidth, then outstanding requests, in [`UnitValuesBody`](super::UnitValuesBody).
    pub const ACCELERATOR: u8 = 0x1a;
    /// Traffic between chips: [`UnitValuesBody`](super::UnitValuesBody), or with wide ids
    /// [`DieTransferBody`](super::DieTransferBody).
    pub const TRANSFER: u8 = 0x1b;
    /// The bandwidth levels of the L2 buffer and of MATA, in [`UnitValuesBody`](super::UnitValuesBody).
    pub const BANDWIDTH: u8 = 0x1c;
    /// The power controller's state, in [`DieValuesBody`](super::DieValuesBody).
    pub const LOW_POWER: u8 = 0x1d;
    /// All sample types, including two that have no published layout.
    pub const ALL: core::ops::RangeInclusive<u8> = QOS..=0x1f;
}

layout! {
    /// One sample. The record type in its header determines the layout of `body`.
    SocSample[64] {
        header: StarsHeader,
        time: U64,
        body: [u8; 48],
    }
}

impl SocSample {
    /// The [`SocSample::source_id`] of a transfer over a PA link.
    pub const PA_LINK: u8 = 0x3f;
    /// The [`SocSample::source_id`] of a transfer over PCIe.
    pub const PCIE: u8 = 0x22;

    /// Returns the die id on chips with wide ids, and the unit type on other chips.
    #[inline]
    pub fn source_id(&self) -> u8 {
        self.header.task_type().0
    }
}

impl Record for SocSample {
    #[inline]
    fn has_valid_marker(&self) -> bool {
        self.header.magic == MAGIC
    }
}

layout! {
    /// A sample body with up to four values of one unit.
    UnitValuesBody[48] {
        reserved: U16,
        unit_id: U16,
        reserved_2: [U32; 3],
        values: [U64; 4],
    }
}

layout! {
    /// A sample body with one die's received bytes on its four channels, then its transmitted
    /// bytes.
    SioBody[48] {
        reserved: U16,
        die_id: U16,
        reserved_2: [U32; 3],
        byte_counts: [U32; 8],
    }
}

layout! {
    /// A sample body with ten values of one die.
    DieValuesBody[48] {
        reserved: U64,
        values: [U32; 10],
    }
}

layout! {
    /// A sample body with the PCIe bandwidth of one die. A field with all bits set has no value.
    DieTransferBody[48] {
        write_bandwidth: U64,
        read_bandwidth: U64,
        reserved: [U64; 4],
    }
}

/// The values of [`SocPmuRecord::unit`].
pub mod unit_type {
    /// The L2 cache's home agent.
    pub const HOME_AGENT: u16 = 1;
    /// The system's memory management unit.
    pub const SMMU: u16 = 2;
    /// Page faults. The first counter contains their count.
    pub const PAGE_FAULTS: u16 = 4;
}

layout! {
    /// The counters of one [`unit_type`](mod@unit) over one task, in the order of `npuEvents` in
    /// `sample.json`.
    SocPmuRecord[80] {
        reserved: U64,
        task_type: U16,
        stream_id: U16,
        task_id: U16,
        unit: U16,
        event_counts: [U64; 8],
    }
}

impl Record for SocPmuRecord {}

layout! {
    /// [`SocPmuRecord`] on chips with wide ids.
    SocPmuRecordV6[80] {
        reserved: [u8; 6],
        unit: U16,
        task_type: U16,
        stream_id: U16,
        task_id: U32,
        event_counts: [U64; 8],
    }
}

impl Record for SocPmuRecordV6 {}
