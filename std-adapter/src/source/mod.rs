//! The registry of sources: each kind of raw file, its location and its outputs.

pub(crate) mod cpu;
pub(crate) mod device;
pub(crate) mod graph;
pub(crate) mod host;
pub(crate) mod host_system;
pub(crate) mod kfc;
pub(crate) mod runtime;
pub(crate) mod system;
pub(crate) mod torch;
pub(crate) mod units;

use serde::Serialize;

/// One kind of raw file.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// A short name.
    pub name: &'static str,
    /// The patterns of its file kinds. `#` matches a number, and `*` any text.
    #[serde(rename = "files")]
    pub file_patterns: &'static [&'static str],
    /// The directory that contains the files.
    #[serde(rename = "side")]
    pub location: SourceLocation,
    /// The platforms on which it is read.
    pub platforms: &'static [u8],
    /// The tables and timeline tracks that use it.
    pub outputs: &'static [&'static str],
    /// The msprof parsers that it replaces.
    #[serde(rename = "replaces")]
    pub replaced_parsers: &'static [&'static str],
    /// The strongest verification of its decoder.
    #[serde(rename = "checked")]
    pub verification: Verification,
    /// Whether most outputs read its records again, which pages in its map.
    #[serde(skip)]
    pub(crate) is_reread: bool,
}

/// The directory that contains a source's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceLocation {
    /// `host`.
    Host,
    /// `device_N`.
    Device,
    /// Both.
    Either,
}

/// How the decoder of a source was verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verification {
    /// Against msprof, on a capture from hardware.
    RealCapture,
    /// Against msprof, on generated dumps.
    Generated,
    /// Against separately computed values, because msprof exports nothing from it.
    #[serde(rename = "by_hand")]
    Manual,
}

/// Every platform.
const ALL_PLATFORMS: &[u8] = &[0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 15, 16];

impl Source {
    /// The defaults for a source on the host.
    const HOST: Self = Self {
        name: "",
        file_patterns: &[],
        location: SourceLocation::Host,
        platforms: ALL_PLATFORMS,
        outputs: &[],
        replaced_parsers: &[],
        verification: Verification::Generated,
        is_reread: false,
    };

    /// The defaults for a source on the device.
    const DEVICE: Self = Self { location: SourceLocation::Device, ..Self::HOST };

    /// Every source.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [
            host::SOURCES,
            runtime::SOURCES,
            device::SOURCES,
            system::SOURCES,
            cpu::SOURCES,
            host_system::SOURCES,
            graph::SOURCES,
            units::SOURCES,
            torch::SOURCES,
        ]
        .into_iter()
        .flatten()
        .copied()
    }

    /// Whether it is read from the directory of `device`, or of the host for `None`, on `platform`.
    pub(crate) fn applies_to(&self, device: Option<u16>, platform: u8) -> bool {
        let other_location =
            if device.is_some() { SourceLocation::Host } else { SourceLocation::Device };
        self.location != other_location && self.platforms.contains(&platform)
    }

    /// Whether it is read from files of `kind`.
    pub(crate) fn matches_kind(&self, kind: &str) -> bool {
        self.file_patterns.iter().any(|pattern| {
            let Some((prefix, suffix)) = pattern.split_once(['#', '*']) else {
                return kind == *pattern;
            };
            let wildcard = kind.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
            wildcard.is_some_and(|text| pattern.contains('*') || text.parse::<u32>().is_ok())
        })
    }
}
