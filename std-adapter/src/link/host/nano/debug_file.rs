//! Parses a `.dbg` file, in which the model compiler of platform 9 describes each task.

use ascprof_core::code::{DataType, Format};
use ascprof_core::record::nano::{DEBUG_MAGIC, DebugInput, DebugOutput, DebugTask, Item, item};
use zerocopy::FromBytes;
use zerocopy::little_endian::{I64, U32};

/// The item kinds below this value contain strings.
const STRING_KIND_COUNT: usize = 4;

pub(super) struct DebugFile {
    /// The tasks that precede the first damage.
    pub tasks: Vec<DebugTaskInfo>,
    /// The number of bytes at the end of the file that could not be parsed.
    pub unparsed_size: usize,
}

pub(super) struct DebugTaskInfo {
    pub header: DebugTask,
    pub name: Option<String>,
    pub op_type: Option<String>,
    pub inputs: Vec<DebugTensor>,
    pub outputs: Vec<DebugTensor>,
}

pub(super) struct DebugTensor {
    pub data_type: DataType,
    pub format: Format,
    pub shape: Vec<i64>,
}

impl DebugFile {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut file = Self { tasks: Vec::new(), unparsed_size: bytes.len() };
        file.parse_items(DebugFileReader { bytes });
        file
    }

    /// Returns `None` at the end of the input or at the first invalid item.
    fn parse_items(&mut self, mut reader: DebugFileReader<'_>) -> Option<()> {
        let [_, magic] = reader.read_value::<[U32; 2]>()?;
        if magic != DEBUG_MAGIC {
            return None;
        }
        loop {
            self.unparsed_size = reader.bytes.len();
            let header = reader.read_value::<Item>()?;
            if header.kind != item::TASKS {
                reader.read_section(header.length)?;
                continue;
            }
            let task_count = reader.read_value::<U32>()?.get();
            for _ in 0..task_count {
                self.tasks.push(reader.read_task()?);
                self.unparsed_size = reader.bytes.len();
            }
        }
    }
}

struct DebugFileReader<'a> {
    bytes: &'a [u8],
}

impl DebugFileReader<'_> {
    fn read_value<T: FromBytes>(&mut self) -> Option<T> {
        let (value, remainder) = T::read_from_prefix(self.bytes).ok()?;
        self.bytes = remainder;
        Some(value)
    }

    /// Consumes `size` bytes and returns a reader for them.
    fn read_section(&mut self, size: U32) -> Option<Self> {
        let bytes = self.bytes.split_off(..size.get() as usize)?;
        Some(Self { bytes })
    }

    fn read_task(&mut self) -> Option<DebugTaskInfo> {
        let header = self.read_value::<DebugTask>()?;
        let mut body = self.read_section(header.length)?;
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        let mut strings = [const { None }; STRING_KIND_COUNT];
        while let Some(Item { kind, length }) = body.read_value() {
            match kind.get() {
                item::INPUTS => {
                    inputs = body.read_tensors(|input: DebugInput| {
                        [input.data_type, input.format, input.length]
                    })?;
                }
                item::OUTPUTS => {
                    outputs = body.read_tensors(|output: DebugOutput| {
                        [output.data_type, output.format, output.length]
                    })?;
                }
                kind => {
                    let text = String::from_utf8_lossy(body.read_section(length)?.bytes);
                    if let Some(slot) = strings.get_mut(kind as usize) {
                        slot.get_or_insert(text.into_owned());
                    }
                }
            }
        }
        let is_in_subgraph = strings[item::SUBGRAPH as usize].is_some();
        let name_kind = if is_in_subgraph { item::ORIGINAL_NAME } else { item::NAME };
        let name = strings[name_kind as usize].take();
        let op_type = strings[item::OP_TYPE as usize].take();
        Some(DebugTaskInfo { header, name, op_type, inputs, outputs })
    }

    /// `get_fields` returns the data type, the format and the body size from a tensor header.
    fn read_tensors<T: FromBytes>(
        &mut self,
        get_fields: fn(T) -> [U32; 3],
    ) -> Option<Vec<DebugTensor>> {
        let tensor_count = self.read_value::<U32>()?.get();
        let mut tensors = Vec::new();
        for _ in 0..tensor_count {
            let [data_type, format, size] = get_fields(self.read_value()?);
            let shape = self.read_section(size)?.read_shape()?;
            tensors.push(DebugTensor {
                data_type: DataType(data_type.get()),
                format: Format(format.get()),
                shape,
            });
        }
        Some(tensors)
    }

    /// Reads all items of a tensor and returns the dimensions in its last shape item.
    fn read_shape(&mut self) -> Option<Vec<i64>> {
        let mut shape = Vec::new();
        while let Some(Item { kind, length }) = self.read_value() {
            let mut section = self.read_section(length)?;
            if kind == item::SHAPE {
                shape = std::iter::from_fn(|| section.read_value().map(I64::get)).collect();
            }
        }
        Some(shape)
    }
}
