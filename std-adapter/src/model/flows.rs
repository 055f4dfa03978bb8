//! Finds the API call at which the flow to a task starts.

use ascprof_core::code::Level;

use super::{Call, CallRole, Launch, LaunchClass, LinkedDump, Task};
use crate::base::id::Id;

impl LinkedDump {
    /// Returns the host task of `task` if it is the end of a flow: an operator, a memcpy or an event.
    #[inline]
    pub(crate) fn arrow_origin(&self, task: &Task) -> Option<&Launch> {
        let host_task = self.launch(task)?;
        if task.contexts > 0 {
            return None;
        }
        let has_flow = self.operator(task).is_some()
            || self.is_memcpy(host_task)
            || host_task
                .call
                .is_some_and(|call| self.host.calls.type_of(call).role == CallRole::Event);
        has_flow.then_some(host_task)
    }

    /// Returns the API call at which the flow to `task` starts.
    #[inline]
    pub(crate) fn arrow_tail(&self, task: &Task) -> Option<Id<Call>> {
        let host_task = self.arrow_origin(task)?;
        let call = host_task.call?;
        let call_type = self.host.calls.type_of(call);
        let starts_flow = call_type.level == Level::NODE
            || call_type.role == CallRole::Event
            || self.is_memcpy(host_task);
        starts_flow.then_some(call)
    }

    /// Returns [`Self::arrow_tail`], unless `task` is only a part of an HCCL operator.
    #[inline]
    pub(crate) fn issuing_call(&self, task: &Task) -> Option<Id<Call>> {
        let is_compute = self.operator(task).is_some_and(|operator| !operator.drives_collective);
        if self.launch(task)?.collective.is_some() && !is_compute {
            return None;
        }
        self.arrow_tail(task)
    }

    #[inline]
    fn is_memcpy(&self, host_task: &Launch) -> bool {
        self.host.launch_types[host_task.kind].class == LaunchClass::Copy
    }
}
