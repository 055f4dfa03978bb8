//! Fused operators, each with its model and the original operators that it replaces.

use std::fmt::Write;

use ascprof_core::code::ReportLevel;
use ascprof_core::record::graph::{FusionRecord, GraphIdRecord};
use ascprof_core::record::host::InfoRecord;

use crate::auxiliary::arithmetic::convert_to_kilobytes;
use crate::auxiliary::{BoxedProvider, NameTable, ReaderContext};
use crate::base::{Map, Result, StringId};
use crate::dump::{NameDictionary, SourceRecords};
use crate::model::{ApiCall, HostModel};
use crate::schema::OutputProvider;
use crate::select::LinkedView;
use crate::source::graph::MODEL_NAMES;
use crate::table::{Cell, Table, table};

struct FusionRow {
    model_id: Option<u32>,
    /// The offset in `original_names` at which the text of this row ends.
    end_offset: usize,
}

struct FusionProvider {
    records: SourceRecords<FusionRecord>,
    names: NameTable,
    /// One row for each element of `records`.
    rows: Vec<FusionRow>,
    /// The concatenated `Original Ops` values of all rows.
    original_names: String,
    model_names: Map<u32, StringId>,
}

/// The model-level API calls with their model ids, sorted by thread and start.
struct ModelCallIndex {
    calls: Vec<(ApiCall, u32)>,
}

impl ModelCallIndex {
    fn new(host: &HostModel) -> Self {
        let model_calls =
            host.calls.filter_by_type(|call_type| call_type.level == ReportLevel::MODEL);
        let mut calls: Vec<_> = model_calls
            .map(|call| (call, host.calls.types[call.type_id].raw_item as u32))
            .collect();
        calls.sort_by_key(|(call, _)| (call.thread_id, call.start));
        Self { calls }
    }

    /// Returns the id of the model that was being loaded or executed when `record` was reported.
    fn find_model_id(&self, record: &impl InfoRecord) -> Option<u32> {
        let thread = record.thread_id();
        let time = record.time();
        let end_index =
            self.calls.partition_point(|(call, _)| (call.thread_id, call.start) < (thread, time));
        let &(call, model_id) = self.calls[..end_index].last()?;
        (call.thread_id == thread && time <= call.end).then_some(model_id)
    }
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let records = context.read_records::<FusionRecord>()?;
    let graphs = context.read_host_records::<GraphIdRecord>(&MODEL_NAMES)?;
    let fusion_hashes = records.iter().map(|fusion| fusion.name_hash.get());
    let graph_hashes = graphs.iter().map(|graph| graph.name_hash.get());
    let names = context.resolve_names(fusion_hashes.chain(graph_hashes));
    let calls = ModelCallIndex::new(&context.linked.host);

    let mut model_names = Map::default();
    for graph in graphs.iter() {
        if let Some(name) = names.get(graph.name_hash) {
            model_names.insert(calls.find_model_id(graph).unwrap_or(graph.model_id.get()), name);
        }
    }
    let mut original_names = String::new();
    let mut rows = Vec::with_capacity(records.len());
    for fusion in records.iter() {
        append_original_names(&mut original_names, fusion, context.dictionary);
        let model_id = calls.find_model_id(fusion);
        rows.push(FusionRow { model_id, end_offset: original_names.len() });
    }
    Ok(Box::new(FusionProvider { records, names, rows, original_names, model_names }))
}

/// Appends the original operators of `fusion`, separated by `;`. An unknown name is its hash.
fn append_original_names(text: &mut String, fusion: &FusionRecord, dictionary: &NameDictionary) {
    for (index, hash) in
        fusion.original_name_hashes.iter().take(fusion.original_count.get() as usize).enumerate()
    {
        if index > 0 {
            text.push(';');
        }
        match dictionary.get_name(hash.get()) {
            Some(name) => text.push_str(name),
            None => _ = write!(text, "{hash}"),
        }
    }
}

impl OutputProvider for FusionProvider {
    fn declare_summaries<'a>(&'a self, _: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        vec![table!("fusion_op", row in &self.rows, at index, {
            let fusion = &self.records[index];
            let start_offset = self.rows[..index].last().map_or(0, |previous| previous.end_offset);
            let [input, output, weight, workspace, total] =
                fusion.memory_sizes.map(|bytes| convert_to_kilobytes(bytes.get()));
        }
            "Device_id": Text = "host",
            "Model Name": Text = row.model_id.and_then(|id| self.model_names.get(&id).copied()),
            "Model ID": Integer = row.model_id,
            "Fusion Op": Text = self.names.get(fusion.name_hash),
            "Original Ops": Text = Cell::Text(&self.original_names[start_offset..row.end_offset]),
            "Memory Input(KB)": Real = input,
            "Memory Output(KB)": Real = output,
            "Memory Weight(KB)": Real = weight,
            "Memory Workspace(KB)": Real = workspace,
            "Memory Total(KB)": Real = total,
        )]
    }
}
