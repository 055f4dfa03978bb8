//! Builds the table of distinct operators that host tasks run.

use ascprof_core::code::Engine;
use ascprof_core::record::capture::CapturedOp;
use ascprof_core::record::host::{Info, NodeBasic, TaskTrack};
use smallvec::SmallVec;

use super::captures::CapturedOperator;
use super::node_records::{NodeEntry, NodeFinder};
use super::operator_format::format_operator;
use crate::base::distinct::{Distinct, digest};
use crate::base::id::Id;
use crate::base::{Map, Strings, Sym};
use crate::link::names::NameResolver;
use crate::model::{Call, LaunchClass, Operator, Streams};

/// The maximum number of operators that one call describes.
const MAX_OPERATORS_PER_CALL: usize = 64;

/// The bits of the third geometry field that contain the block ratio of a mix kernel.
const MIX_RATIO_MASK: u16 = 0b111;

/// The most detailed source of information about an operator.
#[derive(Clone, Copy, Hash)]
pub(super) enum OperatorInfoSource {
    /// A [`NodeBasic`] record. `digest` covers the record and its details.
    Record { index: u32, digest: u64 },
    /// The next of several records of the call. They are reported in the order of their kernels.
    NextRecord,
    /// The name hash in a list of context ids.
    NameHash(u64),
    /// The calls that enclose the host task.
    EnclosingCall,
    /// The host task, which no node-level call encloses.
    TaskRecord,
}

impl OperatorInfoSource {
    /// `basic_info` must be an entry of `node_call`.
    #[inline]
    pub fn from_entry(
        nodes: &mut NodeFinder<'_>,
        node_call: Id<Call>,
        basic_info: &NodeEntry,
    ) -> Self {
        let digest = nodes.compute_operator_digest(node_call, basic_info);
        Self::Record { index: basic_info.record_index, digest }
    }
}

/// A node-level call and its name.
#[derive(Clone, Copy)]
pub(super) struct NodeCall {
    pub id: Id<Call>,
    pub name: Sym,
}

/// The host task of a kernel, and the calls that enclose it.
pub(super) struct KernelLaunch<'a> {
    pub record: &'a TaskTrack,
    pub class: LaunchClass,
    pub kernel_name: Option<Sym>,
    pub node_call: Option<NodeCall>,
    /// The name of the HCCL task, if the kernel is one.
    pub hccl_task_name: Option<Sym>,
}

impl KernelLaunch<'_> {
    /// Returns the geometry of a cube or vector kernel. From CANN 9.1 the records of other task
    /// types have the field too, but it is zero or stale.
    #[inline]
    fn get_geometry(&self) -> Option<[u16; 8]> {
        match self.class {
            LaunchClass::Kernel(Engine::AI_CPU) => None,
            LaunchClass::Kernel(_) | LaunchClass::Simt => self.record.geometry(),
            _ => None,
        }
    }

    #[inline]
    fn get_node_name(&self) -> Option<Sym> {
        self.node_call.map(|call| call.name)
    }
}

pub(super) struct OperatorTableBuilder<'a> {
    factory: OperatorFactory<'a>,
    operators: Distinct<Operator>,
    /// The number of kernels launched so far by each call that describes several.
    launch_counts: Map<Id<Call>, usize>,
}

struct OperatorFactory<'a> {
    nodes: NodeFinder<'a>,
    streams: &'a Streams,
    /// Whether the dump is of level 0 and has no tensor records.
    is_level_0: bool,
}

impl<'a> OperatorTableBuilder<'a> {
    pub fn new(nodes: NodeFinder<'a>, streams: &'a Streams, is_level_0: bool) -> Self {
        let factory = OperatorFactory { nodes, streams, is_level_0 };
        Self { factory, operators: Distinct::default(), launch_counts: Map::default() }
    }

    pub fn into_operators(self) -> Vec<Operator> {
        self.operators.into_vec()
    }

    #[inline(always)]
    pub fn add_operator(
        &mut self,
        launch: &KernelLaunch<'_>,
        source: OperatorInfoSource,
        names: &mut NameResolver,
    ) -> Option<Id<Operator>> {
        let source = match source {
            OperatorInfoSource::NextRecord => self.take_next_record(launch.node_call?.id),
            OperatorInfoSource::TaskRecord if launch.kernel_name.is_none() => return None,
            other => other,
        };
        let source_digest = match source {
            OperatorInfoSource::Record { digest, .. } => digest,
            other => digest((other, launch.kernel_name, launch.get_node_name())),
        };
        let record = launch.record;
        let geometry =
            launch.get_geometry().map(|_| -> u128 { zerocopy::transmute!(record.geometry) });
        let is_on_kfc_stream = self.factory.is_on_kfc_stream(record);
        let launch_key =
            (record.task_type.get(), geometry, launch.hccl_task_name, is_on_kfc_stream);
        let key = digest((source_digest, launch_key));
        Some(self.operators.cached(key, || self.factory.create_operator(launch, source, names)))
    }

    /// Adds the operator of a kernel in a captured graph, which the runtime describes.
    pub fn add_captured_operator(
        &mut self,
        launch: &KernelLaunch<'_>,
        captured: &CapturedOperator,
        names: &mut NameResolver,
    ) -> Id<Operator> {
        let CapturedOperator { record, tensors, retention, formatted } = captured;
        let mut operator = Operator::default();
        if !self.factory.is_level_0 || !tensors.is_empty() {
            let CapturedOp { engine, op_type, blocks, ratio, flags, .. } = *record;
            let basic_info =
                NodeBasic { engine, op_type, blocks, ratio, flags, ..Default::default() };
            let attributes_hash = Some(record.attributes.get()).filter(|&hash| hash != 0);
            let formatted = formatted.get_or_init(|| {
                format_operator(&basic_info, *retention, attributes_hash, tensors.iter(), names)
            });
            operator = formatted.clone();
        }
        operator.name = Some(names.resolve_hash(record.name.get()));
        self.factory.set_derived_fields(&mut operator, launch, &mut names.strings);
        self.operators.add(operator)
    }

    fn take_next_record(&mut self, node_call: Id<Call>) -> OperatorInfoSource {
        let nodes = &mut self.factory.nodes;
        let index = nodes.basic_infos.index;
        let entries = nodes.basic_infos.find_entries(node_call);
        let mut entries: SmallVec<[_; 8]> = entries.iter().take(MAX_OPERATORS_PER_CALL).collect();
        entries.retain(|entry| Engine(index.get_record(entry).engine.get()) != Engine::FFTS_PLUS);
        entries.sort_by_key(|entry| entry.record_index);
        let launch_count = self.launch_counts.entry(node_call).or_default();
        let entry = entries.get(*launch_count).or(entries.last());
        *launch_count += 1;
        match entry {
            Some(entry) => OperatorInfoSource::from_entry(nodes, node_call, entry),
            None => OperatorInfoSource::EnclosingCall,
        }
    }
}

impl OperatorFactory<'_> {
    #[inline]
    fn is_on_kfc_stream(&self, record: &TaskTrack) -> bool {
        self.streams.servers.contains_key(&record.stream.get())
    }

    #[cold]
    fn create_operator(
        &mut self,
        launch: &KernelLaunch<'_>,
        source: OperatorInfoSource,
        names: &mut NameResolver,
    ) -> Operator {
        let mut operator = match (source, launch.node_call) {
            (OperatorInfoSource::Record { index, .. }, Some(node_call)) if !self.is_level_0 => {
                self.create_from_record(launch, node_call.id, index as usize, names)
            }
            (OperatorInfoSource::Record { index, .. }, _) => {
                let basic_info = &self.nodes.basic_infos.index.records[index as usize];
                create_named_operator(Some(names.resolve_hash(basic_info.name.get())))
            }
            (OperatorInfoSource::NameHash(hash), _) => {
                create_named_operator(Some(names.resolve_hash(hash)))
            }
            (OperatorInfoSource::TaskRecord, _) if self.is_level_0 => {
                create_named_operator(launch.kernel_name)
            }
            (OperatorInfoSource::TaskRecord, _) => {
                let engine = match launch.class {
                    LaunchClass::Kernel(engine) => engine,
                    _ => Engine::AI_VECTOR_CORE,
                };
                let name = launch.kernel_name;
                Operator { name, op_type: name, engine: Some(engine), ..Operator::default() }
            }
            (OperatorInfoSource::EnclosingCall | OperatorInfoSource::NextRecord, _) => {
                create_named_operator(launch.hccl_task_name.or(launch.get_node_name()))
            }
        };
        self.set_derived_fields(&mut operator, launch, &mut names.strings);
        operator
    }

    fn create_from_record(
        &mut self,
        launch: &KernelLaunch<'_>,
        node_call: Id<Call>,
        record_index: usize,
        names: &mut NameResolver,
    ) -> Operator {
        let records = &self.nodes.basic_infos.index.records;
        let tensor_index = self.nodes.tensors.index;
        let basic_info = &records[record_index];
        let details = self.nodes.find_details(node_call, basic_info.name.get(), basic_info.time());
        let tensors = details
            .tensor_entries
            .iter()
            .flat_map(|entry| tensor_index.get_record(entry).tensors());
        let engine = match (launch.hccl_task_name, launch.class, Engine(basic_info.engine.get())) {
            (Some(_), LaunchClass::Kernel(Engine::AI_CPU), _) => Engine::HCCL_AI_CPU,
            (Some(_), LaunchClass::Kernel(Engine::AI_CORE), _) => Engine::COMMUNICATION,
            // A collective that a helper process runs as an ordinary AI CPU kernel.
            (None, LaunchClass::Kernel(Engine::AI_CPU), Engine::COMMUNICATION) => Engine::AI_CPU,
            (_, _, engine) => engine,
        };
        let retention = records.retention(record_index);
        let operator =
            format_operator(basic_info, retention, details.attributes_hash, tensors, names);
        let name =
            launch.hccl_task_name.unwrap_or_else(|| names.resolve_hash(basic_info.name.get()));
        Operator { name: Some(name), engine: Some(engine), ..operator }
    }

    /// Sets the fields of `operator` that come from `launch` or follow from its other fields.
    fn set_derived_fields(
        &self,
        operator: &mut Operator,
        launch: &KernelLaunch<'_>,
        strings: &mut Strings,
    ) {
        match launch.get_geometry() {
            Some([x, y, z, block_x, block_y, block_z, ..]) if launch.class == LaunchClass::Simt => {
                let dimensions = [format!("{x},{y},{z}"), format!("{block_x},{block_y},{block_z}")];
                operator.simt = Some(dimensions.map(|text| strings.intern(&text)));
            }
            Some([block_count, _, flags, ..]) if block_count > 0 => {
                operator.blocks = block_count.into();
                operator.mix_blocks = u32::from(block_count) * u32::from(flags & MIX_RATIO_MASK);
            }
            _ => {}
        }
        operator.engine_name = operator.engine.map(|engine| match engine.name() {
            Some(name) => strings.intern(name),
            None => strings.display(engine),
        });
        let name = strings.get(operator.name).unwrap_or_default();
        operator.serves_collective =
            name.ends_with("AicpuKernel") || self.is_on_kfc_stream(launch.record);
        operator.drives_collective = operator.serves_collective || name.ends_with("AivKernel");
    }
}

fn create_named_operator(name: Option<Sym>) -> Operator {
    Operator { name, ..Operator::default() }
}
