//! The sources of the BIU, the CCU and the DPU.

pub(super) mod biu_samples;
pub(super) mod biu_trace;
pub(super) mod ccu_channels;
pub(super) mod ccu_host;
pub(super) mod ccu_missions;
pub(super) mod dpu;
mod event_args;

use crate::dump::RawFile;

/// The cores of a group, as they are spelled in file names. The first is the cube core.
const CORE_NAMES: [&str; 3] = ["aic", "aiv0", "aiv1"];

/// The core that a BIU file describes.
#[derive(Clone, Copy)]
struct BiuCore {
    group: u32,
    /// The index in [`CORE_NAMES`].
    index: usize,
}

impl BiuCore {
    fn from_file_name(file: &RawFile) -> Option<Self> {
        let (prefix, core_name) = file.kind.rsplit_once('_')?;
        let group = prefix.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
        let index = CORE_NAMES.iter().position(|&name| name == core_name)?;
        Some(Self { group, index })
    }

    fn is_cube(self) -> bool {
        self.index == 0
    }

    fn name(self) -> &'static str {
        CORE_NAMES[self.index]
    }
}
