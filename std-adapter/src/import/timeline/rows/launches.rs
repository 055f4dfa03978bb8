//! Links tasks and collectives with the API calls that launched them.

use ascprof_core::time::Nanos;

use super::records::{LaunchInfo, TimelineRecords};
use crate::base::Map;
use crate::base::search::SearchCursor;
use crate::dataset::{ApiCallRow, LaunchSource, OwnedDataset};
use crate::import::attribution::ThreadIntervals;

const DEQUEUE_NOTE: &str = "A level 0 timeline has no API calls, so the dequeues of torch_npu's \
    task queue count as calls, and synchronizations are unknown. Level 1 has them.";

/// Finds API calls by connection id.
pub(super) struct CallIndex {
    /// Sorted pairs of a connection id and a call index.
    entries: Vec<[u32; 2]>,
    cursor: SearchCursor,
    /// The times of the launches that are not at the start of their call, by connection id.
    launch_times: Map<u32, Nanos>,
}

impl CallIndex {
    fn new(mut entries: Vec<[u32; 2]>, launch_times: Map<u32, Nanos>) -> Self {
        entries.sort();
        Self { entries, cursor: SearchCursor::default(), launch_times }
    }

    /// A timeline lacks the time at which a call queued its work, so the call's start is used.
    pub fn find_launch(&mut self, launch: LaunchInfo, calls: &[ApiCallRow]) -> LaunchSource {
        let id = launch.connection_id;
        match self.cursor.find_equal_range(&self.entries, id, |&[id, _]| id) {
            _ if launch.is_in_graph => LaunchSource::Graph,
            &[[_, call_index], ..] if id != 0 => {
                let call_index = call_index as usize;
                let time = self.launch_times.get(&id).copied().unwrap_or(calls[call_index].start);
                LaunchSource::ApiCall { call_index, time }
            }
            _ => LaunchSource::Unknown,
        }
    }
}

impl TimelineRecords {
    /// Indexes the API calls. At level 0, torch_npu removes them but keeps their flows, so the
    /// dequeues in which those flows start replace them.
    pub fn index_calls(&mut self, dataset: &mut OwnedDataset) -> CallIndex {
        if self.api_calls.is_empty() && !self.launch_starts.is_empty() && !self.dequeues.is_empty()
        {
            dataset.limitations.push(DEQUEUE_NOTE.into());
            return self.index_dequeues();
        }
        let entries = std::mem::take(&mut self.connection_ids).into_iter().zip(0..=u32::MAX);
        CallIndex::new(entries.map(<[u32; 2]>::from).collect(), Map::default())
    }

    fn index_dequeues(&mut self) -> CallIndex {
        self.api_calls = std::mem::take(&mut self.dequeue_calls);
        self.api_calls.sort_by_key(|call| call.start);
        let intervals = self.api_calls.iter().map(|call| (call.thread_id, call.start..call.end));
        let (mut calls, _) = ThreadIntervals::<ApiCallRow>::new(intervals);
        let connection_ids = self.find_connection_ids_of_flows();
        let mut entries = Vec::new();
        let mut launch_times = Map::default();
        for start in &self.launch_starts {
            if let Some(&id) = connection_ids.get(&start.flow_id)
                && let Some(call_index) = calls.find_innermost(start.track_id.1, start.time)
            {
                entries.push([id, call_index as u32]);
                launch_times.insert(id, start.time);
            }
        }
        CallIndex::new(entries, launch_times)
    }

    /// Returns the connection id of the task or collective at the end of each launch, by flow id.
    fn find_connection_ids_of_flows(&self) -> Map<u64, u32> {
        let mut slice_ids = Map::default();
        for task in &self.tasks {
            let key = (task.track_id, task.time_range.start);
            slice_ids.insert(key, task.details.launch.connection_id);
        }
        for collective in &self.collectives {
            let key = (collective.track_id, collective.time_range.start);
            slice_ids.insert(key, collective.details.launch.connection_id);
        }
        let ends = self.launch_ends.iter();
        ends.filter_map(|end| Some((end.flow_id, *slice_ids.get(&(end.track_id, end.time))?)))
            .collect()
    }
}
