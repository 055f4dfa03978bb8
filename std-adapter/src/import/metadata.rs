//! Reads torch_npu's `profiler_info.json` and `profiler_metadata.json`.

use serde_json::Value;

use super::contents::FileContents;
use super::kind::{ExportFile, ExportKind};
use super::load::RunLoader;
use crate::base::Result;
use crate::base::damage::DamageCollector;
use crate::base::error::PathContext;
use crate::input::InputPath;

fn read_json(path: &InputPath, damage: &DamageCollector) -> Result<Value> {
    serde_json::from_slice(&FileContents::read_text(path, damage)?).with_path(path)
}

/// Returns the rank that `profiler_info.json` records, or else the one in the name of a file.
pub(super) fn find_rank(files: &[ExportFile]) -> Option<u32> {
    let info_file = files.iter().find(|file| file.kind == ExportKind::TorchInfo);
    let info = info_file.and_then(|file| read_json(&file.path, &DamageCollector::default()).ok());
    // The rank is a number or a string, depending on the release.
    let rank = info.and_then(|info| info["rank_id"].to_string().trim_matches('"').parse().ok());
    rank.or_else(|| files.iter().find_map(ExportFile::parse_rank))
}

impl RunLoader {
    /// Reads the collection times from `profiler_info.json`, unless they are known.
    pub(super) fn read_info(&mut self, path: &InputPath) -> Result<()> {
        let info = read_json(path, &self.damage)?;
        let process = &mut self.dataset.process;
        process.start_ns = process.start_ns.or(compute_start_time(&info));
        process.end_ns = process.end_ns.or(info["end_info"]["collectionTimeEnd"].as_i64());
        Ok(())
    }

    /// Reads `profiler_metadata.json`.
    pub(super) fn read_metadata(&mut self, path: &InputPath) -> Result<()> {
        for (name, value) in read_json(path, &self.damage)?.as_object().into_iter().flatten() {
            self.dataset.process.add_torch_metadata(name, value);
        }
        Ok(())
    }
}

fn compute_start_time(info: &Value) -> Option<i64> {
    let end_ns = info["end_info"]["collectionTimeEnd"].as_i64()?;
    let boot_ns = end_ns.checked_sub(info["end_info"]["MonotonicTimeEnd"].as_i64()?)?;
    boot_ns.checked_add(info["start_info"]["start_monotonic"].as_i64()?)
}
