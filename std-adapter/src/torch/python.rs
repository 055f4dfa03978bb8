//! Reconstructs Python's frames from the call and return events of the tracer.

use ascprof_core::record::torch::{
    LegacyModuleCallRecord, LegacyPythonEventRecord, PythonEventRecord, PythonNameRecord,
};
use ascprof_core::time::Nanos;

use super::reader::FrameworkReader;
use crate::base::distinct::compute_digest;
use crate::base::{Map, Result, StringId, Strings};

/// Separates the class from the address in the tracer's name of an `nn.Module`.
const MODULE_SEPARATOR: &str = "######";

/// One call of a function or a module.
#[derive(Debug)]
pub(super) struct PythonFrame {
    pub start: Nanos,
    pub end: Nanos,
    pub thread_id: u32,
    /// The index of the call event among the events of the thread.
    pub id: u32,
    /// The `id` of the calling frame, or 0 if there is none.
    pub parent_id: u32,
    pub name: StringId,
    pub module: Option<ModuleInstance>,
}

/// An instance of an `nn.Module`.
#[derive(Clone, Copy, Debug)]
pub(super) struct ModuleInstance {
    pub class_name: StringId,
    /// The index among the instances of the class, in order of first call.
    pub index: u32,
}

struct TracerEvent {
    thread_id: u32,
    time: Nanos,
    name_key: u64,
    is_call: bool,
}

/// Returns the frames, sorted by thread id and start time.
pub(super) fn read_python_frames(
    reader: &FrameworkReader<'_>,
    strings: &mut Strings,
) -> Result<Vec<PythonFrame>> {
    let mut resolver = FrameNameResolver::default();
    reader.visit_records(|record: &PythonNameRecord, texts| {
        let name = String::from_utf8_lossy(texts.find_text()).into_owned();
        resolver.unresolved_names.insert(record.key.get(), name);
    })?;
    let mut events = Vec::new();
    reader.visit_timed_records(|record: &PythonEventRecord, _| {
        events.push(TracerEvent {
            thread_id: record.thread_id.get() as u32,
            time: reader.convert_ticks(record.time),
            name_key: record.key.get(),
            is_call: record.event_type.is_multiple_of(2),
        });
    })?;
    if events.is_empty() {
        events = read_legacy_events(reader, &mut resolver)?;
    }
    events.sort_by_key(|event| (event.thread_id, event.time));

    let mut frames = Vec::<PythonFrame>::with_capacity(events.len() / 2);
    for thread_events in events.chunk_by(|left, right| left.thread_id == right.thread_id) {
        // A frame without a return event ends at the last event of its thread.
        let last_event_time = thread_events[thread_events.len() - 1].time;
        let mut call_stack = Vec::<usize>::new();
        for (id, event) in (0..).zip(thread_events) {
            if event.is_call {
                let FrameName { name, module } = resolver.resolve_name(event.name_key, strings);
                let parent_id = call_stack.last().map_or(0, |&index| frames[index].id);
                call_stack.push(frames.len());
                frames.push(PythonFrame {
                    start: event.time,
                    end: last_event_time,
                    thread_id: event.thread_id,
                    id,
                    parent_id,
                    name,
                    module,
                });
            } else if let Some(index) = call_stack.pop() {
                frames[index].end = event.time;
            }
        }
    }
    Ok(frames)
}

/// Reads the events of releases before 6.0.rc3 in file order, and adds their names to `resolver`.
fn read_legacy_events(
    reader: &FrameworkReader<'_>,
    resolver: &mut FrameNameResolver,
) -> Result<Vec<TracerEvent>> {
    let mut events = Vec::new();
    let intact_count = reader.visit_records(|record: &LegacyPythonEventRecord, texts| {
        events.push(TracerEvent {
            thread_id: record.thread_id.get() as u32,
            time: reader.convert_ticks(record.time),
            name_key: resolver.add_name(&String::from_utf8_lossy(texts.find_text())),
            is_call: record.event_type.is_multiple_of(2),
        });
    })?;
    // After damage, an index no longer identifies its event.
    let intact_events = &mut events[..intact_count];
    reader.visit_records(|record: &LegacyModuleCallRecord, texts| {
        let Some(event) = intact_events.get_mut(record.event_index.get() as usize) else { return };
        let [name, address] =
            [LegacyModuleCallRecord::NAME_TAG, LegacyModuleCallRecord::ADDRESS_TAG]
                .map(|tag| String::from_utf8_lossy(texts.clone().find_string(tag)));
        let class = name.trim_start_matches(LegacyModuleCallRecord::NAME_PREFIX);
        event.name_key = resolver.add_name(&format!("{class}{MODULE_SEPARATOR}{address}"));
    })?;
    Ok(events)
}

#[derive(Clone, Copy)]
struct FrameName {
    name: StringId,
    module: Option<ModuleInstance>,
}

/// Interns the tracer's names on first use.
#[derive(Default)]
struct FrameNameResolver {
    unresolved_names: Map<u64, String>,
    resolved_names: Map<u64, FrameName>,
    /// The number of called instances of each module class.
    instance_counts: Map<StringId, u32>,
}

impl FrameNameResolver {
    /// Adds a name to which the tracer assigned no key, and returns its key.
    fn add_name(&mut self, name: &str) -> u64 {
        let key = compute_digest(name);
        self.unresolved_names.entry(key).or_insert_with(|| name.into());
        key
    }

    fn resolve_name(&mut self, key: u64, strings: &mut Strings) -> FrameName {
        *self.resolved_names.entry(key).or_insert_with(|| {
            let text = self.unresolved_names.remove(&key).unwrap_or_else(|| key.to_string());
            let Some((class, _)) = text.split_once(MODULE_SEPARATOR) else {
                return FrameName { name: strings.intern(&text), module: None };
            };
            let class_name = strings.intern(class);
            let instance_count = self.instance_counts.entry(class_name).or_default();
            let index = *instance_count;
            *instance_count += 1;
            let name = strings.intern_display(format_args!("nn.Module: {class}_{index}"));
            FrameName { name, module: Some(ModuleInstance { class_name, index }) }
        })
    }
}
