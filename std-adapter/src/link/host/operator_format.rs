//! Formats the records that describe an operator as the strings that are exported.

use std::fmt::Write;

use ascprof_core::code::Engine;
use ascprof_core::record::host::{NodeBasic, Tensor};

use crate::base::Strings;
use crate::dump::Retention;
use crate::link::names::NameResolver;
use crate::model::{Operator, Tensors};

/// Values of `Tensor::role`.
const INPUT_ROLE: u32 = 0;
const OUTPUT_ROLE: u32 = 1;

/// Returns an operator with all fields of the records except the name. `attributes_hash` is a key
/// of `hash_dic`.
pub(super) fn format_operator<'a>(
    basic_info: &NodeBasic,
    retention: Retention,
    attributes_hash: Option<u64>,
    tensors: impl Iterator<Item = &'a Tensor> + Clone,
    names: &mut NameResolver,
) -> Operator {
    let block_count = u32::from(basic_info.blocks.get());
    let state = if retention == Retention::Kept { "static" } else { "dynamic" };
    Operator {
        inputs: format_tensors(tensors.clone(), INPUT_ROLE, &mut names.strings),
        outputs: format_tensors(tensors, OUTPUT_ROLE, &mut names.strings),
        op_type: Some(names.resolve_hash(basic_info.op_type.get())),
        engine: Some(Engine(basic_info.engine.get())),
        state: Some(names.strings.intern(state)),
        hf32: Some(names.strings.intern(if basic_info.flags == 0 { "NO" } else { "YES" })),
        blocks: block_count,
        mix_blocks: block_count * u32::from(basic_info.ratio.get()),
        attributes: attributes_hash
            .and_then(|hash| names.dictionary.lookup(hash))
            .map(|text| names.strings.intern(text)),
        ..Operator::default()
    }
}

/// Formats the `tensors` that have `role`. Returns `None` if there are none.
fn format_tensors<'a>(
    tensors: impl Iterator<Item = &'a Tensor>,
    role: u32,
    strings: &mut Strings,
) -> Option<Tensors> {
    let mut shapes = String::new();
    let mut data_types = String::new();
    let mut formats = String::new();
    // Writing to a `String` cannot fail.
    for tensor in tensors.filter(|tensor| tensor.role == role) {
        for (index, size) in tensor.shape().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            let _ = write!(shapes, "{separator}{size}");
        }
        shapes.push(';');
        let _ = write!(data_types, "{};", tensor.data_type());
        let _ = match tensor.format() {
            (format, 0) => write!(formats, "{format};"),
            (format, sub_format) => write!(formats, "{format}:{sub_format};"),
        };
    }
    Some(Tensors {
        shapes: strings.intern(&format!("\"{}\"", shapes.strip_suffix(';')?)),
        data_types: strings.intern(data_types.strip_suffix(';')?),
        formats: strings.intern(formats.strip_suffix(';')?),
    })
}
