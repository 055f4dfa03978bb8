//! The worker threads that enqueue a collective's tasks. msprof reads them and exports nothing.

use ascprof_core::record::hccl::WorkerThreadsRecord;
use ascprof_core::record::host::InfoRecord;
use ascprof_core::time::Nanos;

use super::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::table::{Table, table};

/// The delegation of work from `thread` to `worker_thread`.
struct WorkerAssignment {
    time: Nanos,
    thread: u32,
    worker_thread: u32,
}

struct HcclWorkerProvider {
    assignments: Vec<WorkerAssignment>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let mut assignments = Vec::new();
    for record in context.read_records::<WorkerThreadsRecord>()?.iter() {
        let time = context.directory.clock.convert_timestamp(record.time());
        let thread = record.thread_id();
        for worker in record.threads() {
            assignments.push(WorkerAssignment { time, thread, worker_thread: worker.get() });
        }
    }
    Ok(Box::new(HcclWorkerProvider { assignments }))
}

impl OutputProvider for HcclWorkerProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("COMMUNICATION_THREAD", assignment in &self.assignments, {
            if !view.contains_time(None, assignment.time) {
                return;
            }
        }
            "timestampNs": Time = assignment.time,
            "threadId": Integer = assignment.thread,
            "workerThreadId": Integer = assignment.worker_thread,
        )]
    }
}
