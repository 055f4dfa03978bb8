//! Synthesizes host tasks for platform 9, whose host reports only the models that it loads.

mod debug_file;

use ascprof_core::code::Engine;
use ascprof_core::record::host::Info;
use ascprof_core::record::nano::Model;
use ascprof_core::time::Ticks;

use self::debug_file::{DebugFile, DebugTaskInfo, DebugTensor};
use super::match_keys::{MatchKeys, SubtaskKey};
use crate::base::damage::{Loss, Losses};
use crate::base::id::Id;
use crate::base::{Map, Result, Strings};
use crate::dump::{Dictionary, Dump, Records};
use crate::link::names::NameResolver;
use crate::model::{Host, Launch, LaunchClass, LaunchType, Operator, Part, Tensors};
use crate::source::device::NANO_MODELS;

/// A task in the `.dbg` file of a loaded model.
pub(crate) struct NanoModelTask {
    pub model: u32,
    pub stream: u16,
    pub task_id: u32,
    /// Distinguishes the tasks of different models that have the same stream and task id.
    pub batch: u32,
    load_time: Ticks,
    info: DebugTaskInfo,
}

/// Reads the tasks of all loaded models from their `.dbg` files.
pub(crate) fn read_model_tasks(
    dump: &Dump,
    dictionary: &Dictionary,
    damage: &Losses,
) -> Result<Vec<NanoModelTask>> {
    let Some(directory) = dump.host() else { return Ok(Vec::new()) };
    let models = Records::<Model>::read(directory, &NANO_MODELS, damage)?;
    let models_by_name: Map<_, _> =
        models.iter().map(|model| (dictionary.lookup(model.name.get()), model)).collect();
    // The host and each device call this function, and damage must count once.
    let pass_damage = Losses::default();
    let mut tasks = Vec::new();
    let mut next_batches = Map::<_, u32>::default();
    for file in &directory.files {
        let Some(model_name) = file.kind.strip_suffix(".dbg") else { continue };
        let Some(model) = models_by_name.get(&Some(model_name)) else { continue };
        let bytes = file.read_bytes()?;
        let DebugFile { tasks: task_infos, unparsed_size } = DebugFile::parse(&bytes);
        if unparsed_size > 0 {
            let offset = (bytes.len() - unparsed_size) as u64;
            pass_damage.add(&file.slices[0].path, offset, Loss::SkippedBytes, unparsed_size as u64);
        }
        for info in task_infos {
            let stream = info.header.stream.get() as u16;
            let task_id = info.header.task.get();
            let next_batch = next_batches.entry((stream, task_id)).or_default();
            tasks.push(NanoModelTask {
                model: model.id.get() as u32,
                stream,
                task_id,
                batch: *next_batch,
                load_time: model.time(),
                info,
            });
            *next_batch += 1;
        }
    }
    damage.merge(pass_damage);
    Ok(tasks)
}

/// Adds a host task for each task of each model, at the load time of the model.
pub(super) fn add_host_tasks(
    dump: &Dump,
    host: &mut Host,
    match_keys: &mut MatchKeys,
    names: &mut NameResolver,
    damage: &Losses,
) -> Result<()> {
    let device = dump.devices().first().and_then(|directory| directory.device).unwrap_or_default();
    let NameResolver { dictionary, strings } = names;
    for task in read_model_tasks(dump, dictionary, damage)? {
        let DebugTaskInfo { header, name, op_type, inputs, outputs } = task.info;
        let engine = Engine(header.engine.get());
        let name = name.map(|name| strings.intern(&name));
        let engine_name = strings.display(engine);
        let operator = Operator {
            name,
            op_type: op_type.map(|op_type| strings.intern(&op_type)),
            engine: Some(engine),
            engine_name: Some(engine_name),
            state: Some(strings.intern("static")),
            hf32: Some(strings.intern("NO")),
            blocks: header.blocks.get(),
            inputs: format_tensors(&inputs, strings),
            outputs: format_tensors(&outputs, strings),
            ..Operator::default()
        };
        let operator = Some(Id::push(&mut host.operators, operator));
        let task_type = LaunchType {
            name: engine_name,
            class: LaunchClass::Kernel(engine),
            is_master: false,
            kernel: name,
            model: task.model,
        };
        host.launches.push(Launch {
            time: task.load_time,
            task: task.task_id,
            stream: task.stream,
            device,
            kind: Id::push(&mut host.launch_types, task_type),
            call: None,
            first_part: Id::push(&mut host.parts, Part { operator }),
            collective: None,
        });
        match_keys.batches.push(task.batch);
        match_keys.subtask_keys.push(SubtaskKey::default());
    }
    Ok(())
}

fn format_tensors(tensors: &[DebugTensor], strings: &mut Strings) -> Option<Tensors> {
    if tensors.is_empty() {
        return None;
    }
    let shapes =
        join_formatted(tensors, ";", |tensor| join_formatted(&tensor.shape, ",", i64::to_string));
    let data_types = join_formatted(tensors, ";", |tensor| tensor.data_type.to_string());
    let formats = join_formatted(tensors, ";", |tensor| tensor.format.to_string());
    Some(Tensors {
        shapes: strings.intern(&format!("\"{shapes}\"")),
        data_types: strings.intern(&data_types),
        formats: strings.intern(&formats),
    })
}

fn join_formatted<T>(items: &[T], separator: &str, format_item: fn(&T) -> String) -> String {
    items.iter().map(format_item).collect::<Vec<_>>().join(separator)
}
