//! Reads `kernel_details.csv` and `op_summary*.csv`.

use std::ops::Range;

use ascprof_core::record::NO_ID;
use ascprof_core::time::Nanos;

use super::table::{ColumnNames, CsvHeader, CsvRow, CsvTable, decode_text};
use crate::base::damage::DamageCollector;
use crate::base::parallel::run_ordered;
use crate::base::{IndexSet, Result, StringId, Strings};
use crate::dataset::{
    CounterColumns, KernelCounters, KernelDescription, LaunchSource, OperationKind, OperationRow,
    OwnedDataset, OwnedOperation,
};
use crate::import::operations::{classify_operation, create_collective, parse_engine};
use crate::import::steps::StepExtents;
use crate::input::InputPath;

const NAME: ColumnNames = &["Name", "Op Name"];
const START: ColumnNames = &["Start Time(us)", "Task Start Time(us)", "Task Start Time"];
const DURATION: ColumnNames = &["Duration(us)", "Task Duration(us)"];
const ENGINE: ColumnNames = &["Accelerator Core", "Task Type"];
const OP_TYPE: ColumnNames = &["Type", "OP Type"];

/// The columns without which a table cannot be read.
const REQUIRED_COLUMNS: &[ColumnNames] = &[NAME, DURATION];

/// The columns that distinguish a renamed table from the other exported ones.
pub(super) const SIGNATURE: &[ColumnNames] = &[NAME, DURATION, OP_TYPE];

/// The columns of a [`KernelDescription`], in the order of [`intern_description`].
const DESCRIPTION_COLUMNS: [ColumnNames; 10] = [
    NAME,
    OP_TYPE,
    ENGINE,
    &["HF32 Eligible"],
    &["Input Shapes"],
    &["Input Data Types"],
    &["Input Formats"],
    &["Output Shapes"],
    &["Output Data Types"],
    &["Output Formats"],
];

/// Terminates each field of a packed description. It does not occur in UTF-8.
const FIELD_END: u8 = 0xFF;

struct KernelColumns {
    description: [Option<usize>; DESCRIPTION_COLUMNS.len()],
    start: Option<usize>,
    duration: Option<usize>,
    device_id: Option<usize>,
    model_id: Option<usize>,
    stream_id: Option<usize>,
    step: Option<usize>,
    block_count: Option<usize>,
    counters: CounterColumns,
}

impl KernelColumns {
    fn new(header: &CsvHeader) -> Self {
        Self {
            description: header.find_columns(DESCRIPTION_COLUMNS),
            start: header.find_column(START),
            duration: header.find_column(DURATION),
            device_id: header.find_column(&["Device_id"]),
            model_id: header.find_column(&["Model ID"]),
            stream_id: header.find_column(&["Stream ID"]),
            step: header.find_column(&["Step Id"]),
            block_count: header.find_column(&["Block Num", "Block Dim"]),
            counters: CounterColumns::from_names(header.iter_names().enumerate()),
        }
    }
}

/// A row whose text is not yet interned.
struct ParsedRow {
    /// The index in [`ParsedChunk::descriptions`].
    description_index: usize,
    time_range: Range<Nanos>,
    device_id: Option<u16>,
    stream_id: Option<u32>,
    step: Option<u64>,
    block_count: Option<u32>,
    is_in_graph: bool,
    counters: Option<KernelCounters>,
}

#[derive(Default)]
struct ParsedChunk {
    rows: Vec<ParsedRow>,
    /// The distinct descriptions, each as its fields with [`FIELD_END`] after them.
    descriptions: IndexSet<Box<[u8]>>,
    buffer: Vec<u8>,
}

impl ParsedChunk {
    #[inline]
    fn parse_row(&mut self, row: &CsvRow<'_>, columns: &KernelColumns) -> Option<()> {
        let start = if columns.start.is_some() { row.get_time(columns.start)? } else { Nanos(0) };
        let duration_ns = row.get_duration(columns.duration)?;
        let end = Nanos(start.0.checked_add(duration_ns)?);
        self.buffer.clear();
        for column in columns.description {
            self.buffer.extend_from_slice(row.get_bytes(column).unwrap_or_default());
            self.buffer.push(FIELD_END);
        }
        let description_index = match self.descriptions.get_index_of(&self.buffer[..]) {
            Some(index) => index,
            None => self.descriptions.insert_full(self.buffer[..].into()).0,
        };
        self.rows.push(ParsedRow {
            description_index,
            time_range: start..end,
            device_id: row.get_integer(columns.device_id),
            stream_id: row.get_integer(columns.stream_id),
            step: row.get_integer(columns.step),
            block_count: row.get_integer(columns.block_count).filter(|&count| count > 0),
            is_in_graph: row.get_integer(columns.model_id).is_some_and(|id: u32| id != NO_ID),
            counters: columns
                .counters
                .read_counters(duration_ns, |index| Some(row.get_decimal(Some(index))?.to_f64())),
        });
        Some(())
    }
}

fn intern_description(packed: &[u8], strings: &mut Strings) -> (KernelDescription, OperationKind) {
    let mut fields = packed.split(|&byte| byte == FIELD_END).map(decode_text);
    let [name, op_type, engine, hf32, tensors @ ..]: [_; DESCRIPTION_COLUMNS.len()] =
        std::array::from_fn(|_| fields.next().unwrap_or_default());
    let kind = classify_operation(&name, parse_engine(&engine));
    let [name, op_type] = [name, op_type].map(|text| intern_field(&text, strings));
    let [input_shapes, input_data_types, input_formats, outputs @ ..] =
        tensors.map(|text| intern_field(&text, strings));
    let [output_shapes, output_data_types, output_formats] = outputs;
    let description = KernelDescription {
        name,
        op_type,
        engine: parse_engine(&engine),
        block_count: None,
        is_hf32: hf32.eq_ignore_ascii_case("YES"),
        input_shapes,
        input_data_types,
        input_formats,
        output_shapes,
        output_data_types,
        output_formats,
    };
    (description, kind)
}

fn intern_field(text: &str, strings: &mut Strings) -> Option<StringId> {
    (!text.is_empty()).then(|| strings.intern(text))
}

/// Adds the rows of one or more files to a dataset.
#[derive(Default)]
pub(in crate::import) struct KernelTableReader {
    /// The time range of the rows with each device id and `Step Id`.
    step_extents: StepExtents,
}

impl KernelTableReader {
    /// Reads `path`. A row without a device id is on `default_device_id`.
    pub fn read_file(
        &mut self,
        path: &InputPath,
        default_device_id: u16,
        dataset: &mut OwnedDataset,
        damage: &DamageCollector,
    ) -> Result<()> {
        let table = CsvTable::open(path, REQUIRED_COLUMNS, damage)?;
        let columns = KernelColumns::new(&table.header);
        run_ordered(
            &table.split_into_chunks(),
            |byte_range, chunk: &mut ParsedChunk| {
                table.read_chunk(byte_range.clone(), |row| chunk.parse_row(row, &columns));
            },
            |chunk| self.append_chunk(chunk, default_device_id, dataset),
        );
        Ok(())
    }

    fn append_chunk(
        &mut self,
        chunk: &mut ParsedChunk,
        default_device_id: u16,
        dataset: &mut OwnedDataset,
    ) {
        let packed = chunk.descriptions.drain(..);
        let descriptions: Vec<_> =
            packed.map(|packed| intern_description(&packed, &mut dataset.strings)).collect();
        for parsed in chunk.rows.drain(..) {
            let (description, kind) = descriptions[parsed.description_index];
            let device_id = parsed.device_id.unwrap_or(default_device_id);
            if let Some(step) = parsed.step {
                self.step_extents.add_task(device_id, step, &parsed.time_range);
            }
            let row = OperationRow {
                name: description.name,
                kind,
                start: parsed.time_range.start,
                end: parsed.time_range.end,
                stream_id: parsed.stream_id,
                launch: if parsed.is_in_graph {
                    LaunchSource::Graph
                } else {
                    LaunchSource::Unknown
                },
            };
            let collective = create_collective(&row, description.op_type, &mut dataset.strings);
            let description = KernelDescription { block_count: parsed.block_count, ..description };
            let device = dataset.get_or_insert_device(device_id);
            device.collectives.extend(collective);
            device.operations.push(OwnedOperation { row, description, counters: parsed.counters });
        }
    }

    /// Checks the start times, and adds the steps of the devices on which they are usable.
    pub fn finish(self, dataset: &mut OwnedDataset) {
        for device in &mut dataset.devices {
            device.lacks_start_times = has_unusable_starts(&device.operations);
        }
        self.step_extents.store_steps(dataset);
    }
}

/// Whether the start times are absent, or a spreadsheet rounded them. It keeps 15 digits, and a
/// Unix time in microseconds has 16 before the decimal mark.
fn has_unusable_starts(operations: &[OwnedOperation]) -> bool {
    const MIN_UNIX_TIME: Nanos = Nanos(1_000_000_000_000_000_000);
    /// With fewer rows, whole microseconds occur by chance.
    const MIN_ROW_COUNT: usize = 3;
    let rows = operations.iter().map(|operation| &operation.row);
    let resolution_ns = if operations.len() < MIN_ROW_COUNT { 10_000 } else { 1000 };
    let has_equal_starts =
        operations.len() > 1 && rows.clone().all(|row| row.start == operations[0].row.start);
    let is_rounded =
        rows.clone().all(|row| row.start >= MIN_UNIX_TIME && row.start.0 % resolution_ns == 0);
    has_equal_starts || is_rounded && rows.clone().any(|row| row.end.0 % 1000 != 0)
}
