//! The arguments of CCU and DPU events, which the database stores as JSON in `STRING_IDS`.

use std::ops::Range;
use std::sync::OnceLock;

use ascprof_core::code::HcclDataType;
use smallvec::SmallVec;

use crate::auxiliary::ReaderContext;
use crate::auxiliary::arithmetic::divide_or_zero;
use crate::base::Strings;
use crate::table::{Cell, Table, table};
use crate::timeline::EventArg;

pub(super) type ArgList = SmallVec<[EventArg<'static>; 20]>;

#[derive(Clone, Copy)]
pub(super) struct BandwidthUnit {
    arg_name: &'static str,
    bytes_per_second: f64,
}

impl BandwidthUnit {
    pub const fn new(arg_name: &'static str, bytes_per_second: f64) -> Self {
        Self { arg_name, bytes_per_second }
    }

    /// Creates the argument for `byte_count` bytes in `nanos`, which is 0 unless `nanos` > 0.
    pub fn create_arg(self, byte_count: u64, nanos: i64) -> EventArg<'static> {
        let byte_rate = divide_or_zero(byte_count as f64 * 1e9, nanos as f64);
        (self.arg_name.into(), (byte_rate / self.bytes_per_second).into())
    }
}

/// Creates a cell for the reduction `code`. `product_name` differs between record types.
pub(super) fn create_reduce_op_cell(code: u8, product_name: &'static str) -> Cell<'static> {
    let name = match code {
        u8::MAX => Some("RESERVED"),
        _ => ["SUM", product_name, "MAX", "MIN"].get(usize::from(code)).copied(),
    };
    Cell::from_code(name, code)
}

pub(super) fn create_data_type_cell(code: u8) -> Cell<'static> {
    Cell::from_code(HcclDataType(code.into()).name(), code)
}

/// The arguments of each event as JSON. Nearly all are distinct and only the database needs them,
/// so they are serialized on demand, and have a separate id range from the profile's strings.
pub(super) struct ArgStrings {
    first_id: u64,
    /// The concatenated strings, and the byte range of each.
    serialized: OnceLock<(String, Vec<Range<usize>>)>,
}

impl ArgStrings {
    pub fn new(context: &ReaderContext<'_>) -> Self {
        // The counts of the profile's strings and of a source's records both fit in 32 bits.
        let first_id = (context.provider_index as u64 + 1) << 32;
        Self { first_id, serialized: OnceLock::new() }
    }

    pub fn get_id(&self, event_index: u32) -> u64 {
        self.first_id + u64::from(event_index)
    }

    /// Creates the rows of `STRING_IDS`. `event_args` has the arguments of every event.
    pub fn create_table<'a>(
        &'a self,
        strings: &Strings,
        event_args: impl Iterator<Item = ArgList>,
    ) -> Table<'a> {
        let (json, ranges) = self.serialized.get_or_init(|| {
            let mut json = String::new();
            let ranges = event_args.map(|args| append_json(&mut json, &args, strings)).collect();
            (json, ranges)
        });
        table!("STRING_IDS", range in ranges, at index, {}
            "id": Key = self.get_id(index as u32),
            "value": Text = Cell::Text(&json[range.clone()]),
        )
    }
}

/// Appends `args` to `json` in msprof's format, an array of alternating names and values. Returns
/// the range of the appended bytes.
fn append_json(json: &mut String, args: &[EventArg<'_>], strings: &Strings) -> Range<usize> {
    let start = json.len();
    for cell in args.iter().flat_map(|&(name, value)| [name, value]) {
        json.push(if json.len() == start { '[' } else { ',' });
        match cell {
            Cell::Integer(value) => json.push_str(itoa::Buffer::new().format(value)),
            Cell::Real(value) => json.push_str(zmij::Buffer::new().format(value)),
            Cell::Bits(value) => json.extend(["\"", itoa::Buffer::new().format(value), "\""]),
            Cell::Static(word) => json.extend(["\"", word, "\""]),
            Cell::Interned(sym) => {
                json.push_str(&serde_json::to_string(&strings[sym]).unwrap_or_default())
            }
            _ => json.push_str("null"),
        }
    }
    json.push(']');
    start..json.len()
}
