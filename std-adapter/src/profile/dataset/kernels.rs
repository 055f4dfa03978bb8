//! Converts kernels and their PMU counters to rows.

use ascprof_core::code::{EngineType, SqeType};
use ascprof_core::task::TaskKind;

use super::device::classify_task;
use crate::base::Strings;
use crate::dataset::{CounterColumns, KernelDescription, KernelRow, OperationKind, RowSource};
use crate::model::{DeviceModel, Kernel, Operator, PmuColumn};
use crate::select::{DeviceView, OperationId};

pub(super) fn create_kernel_rows<'a>(view: &'a DeviceView<'_>) -> RowSource<'a, KernelRow> {
    let DeviceView { linked, device, .. } = *view;
    let columns = list_pmu_columns(device);
    // Times are in nanoseconds, as under the database's names, and unlike under the headings.
    let names = columns.iter().map(|column| &linked.strings[column.name]);
    let counter_columns = CounterColumns::from_names(names.enumerate());
    let operations = view.list_all_operations();
    RowSource::new(operations.len(), move |index| {
        let OperationId::Kernel(id) = operations[index].id else { return None };
        let kernel = Kernel { linked, device, id };
        if classify_task(kernel.task(), kernel.operator()) == OperationKind::Collective {
            return None;
        }
        let duration_ns = kernel.duration();
        let mut description = kernel
            .operator()
            .map(|operator| describe_operator(operator, &linked.strings))
            .unwrap_or_default();
        // Level 0 records no engine, and one launch can start tasks on both.
        if device.tasks[id].kind() == TaskKind::Task(SqeType::AI_CPU) {
            description.engine = Some(EngineType::AI_CPU);
        }
        let counters = kernel.counters().and_then(|cores| {
            counter_columns
                .read_counters(duration_ns, |index| Some(columns[index].evaluate(&cores)))
        });
        Some(KernelRow { description, duration_ns, counters })
    })
}

/// Returns the columns of `device` that have values in `op_summary`.
fn list_pmu_columns(device: &DeviceModel) -> Vec<&PmuColumn> {
    let Some(pmu) = &device.pmu else { return Vec::new() };
    let columns = pmu.layout.columns.iter().chain(&pmu.layout.derived_columns);
    columns.filter(|column| column.heading.is_some() && !column.is_meaningless).collect()
}

#[inline]
fn describe_operator(operator: &Operator, strings: &Strings) -> KernelDescription {
    let Operator { inputs, outputs, .. } = operator;
    KernelDescription {
        name: operator.name,
        op_type: operator.op_type,
        engine: operator.engine,
        block_count: Some(operator.blocks).filter(|&count| count > 0),
        is_hf32: strings.get(operator.hf32) == Some("YES"),
        input_shapes: inputs.map(|tensors| tensors.shapes),
        input_data_types: inputs.map(|tensors| tensors.data_types),
        input_formats: inputs.map(|tensors| tensors.formats),
        output_shapes: outputs.map(|tensors| tensors.shapes),
        output_data_types: outputs.map(|tensors| tensors.data_types),
        output_formats: outputs.map(|tensors| tensors.formats),
    }
}
