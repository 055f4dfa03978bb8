//! Reads the descriptions and the PMU counters of kernels.

use super::DatabaseReader;
use super::tasks::{ExecutedTask, TaskRole, find_executions};
use crate::base::{IndexMap, Map};
use crate::dataset::{CounterColumns, KernelDescription, OperationKind, OwnedOperation};
use crate::import::operations::{classify_operation, parse_engine};

/// The tables of descriptions, and whether their kernels only control collectives.
const DESCRIPTION_TABLES: [(&str, bool); 2] =
    [("COMPUTE_TASK_INFO", false), ("COMMUNICATION_SCHEDULE_TASK_INFO", true)];

/// `blockDim` is the block count only in a table without `blockNum`.
const DESCRIPTION_COLUMNS: [&str; 12] = [
    "globalTaskId",
    "name",
    "opType",
    "taskType",
    "blockNum|blockDim",
    "hf32Eligible",
    "inputShapes",
    "inputDataTypes",
    "inputFormats",
    "outputShapes",
    "outputDataTypes",
    "outputFormats",
];

/// The values of one metric.
struct MetricValues {
    /// The value of each task.
    values: Vec<Option<f64>>,
    /// At the index of each task's first execution, the number of its values.
    value_counts: Vec<u32>,
}

impl DatabaseReader<'_> {
    /// Adds an operation for each of `tasks` that has a description, and sets its role.
    pub(super) fn read_kernels(&mut self, tasks: &mut [ExecutedTask]) {
        let descriptions = self.read_descriptions();
        let (columns, metrics) = self.read_metrics(tasks);
        for (index, task) in tasks.iter_mut().enumerate() {
            let Some(&(description, kind)) = descriptions.get(&task.global_id) else { continue };
            if task.role == TaskRole::Mark {
                continue;
            }
            let is_computing = kind == OperationKind::Kernel;
            task.role = if is_computing { TaskRole::Kernel } else { TaskRole::CollectivePart };
            let description =
                KernelDescription { engine: description.engine.or(task.engine), ..description };
            let mut row = self.create_operation(task, kind);
            row.name = description.name;
            let duration_ns = row.end.duration_since(row.start);
            let counters =
                columns.read_counters(duration_ns, |column| metrics[column].values[index]);
            let device = self.dataset.get_or_insert_device(task.device_id);
            device.operations.push(OwnedOperation { row, description, counters });
        }
    }

    fn read_descriptions(&self) -> Map<i64, (KernelDescription, OperationKind)> {
        let strings = &self.dataset.strings;
        let mut descriptions = Map::default();
        for (table, controls_collective) in DESCRIPTION_TABLES {
            self.database.read_table(table, DESCRIPTION_COLUMNS, |values| {
                let [global_id, name, op_type, engine, block_count, hf32, tensors @ ..] = values;
                let [input_shapes, input_data_types, input_formats, outputs @ ..] =
                    tensors.map(|id| self.strings.get(id));
                let [output_shapes, output_data_types, output_formats] = outputs;
                let description = KernelDescription {
                    name: self.strings.get(name),
                    op_type: self.strings.get(op_type),
                    engine: strings.get(self.strings.get(engine)).and_then(parse_engine),
                    block_count: block_count.to_integer().filter(|&count| count > 0),
                    is_hf32: strings.get(self.strings.get(hf32)) == Some("YES"),
                    input_shapes,
                    input_data_types,
                    input_formats,
                    output_shapes,
                    output_data_types,
                    output_formats,
                };
                let name = strings.get(description.name).unwrap_or_default();
                let kind = match classify_operation(name, description.engine) {
                    OperationKind::Kernel if !controls_collective => OperationKind::Kernel,
                    _ => OperationKind::CommunicationKernel,
                };
                descriptions.insert(global_id.to_integer()?, (description, kind));
                Some(())
            });
        }
        descriptions
    }

    /// Reads the metrics that analyses use. The values of a task's executions are in their order.
    fn read_metrics(&self, tasks: &[ExecutedTask]) -> (CounterColumns, Vec<MetricValues>) {
        let strings = &self.dataset.strings;
        let mut metrics = IndexMap::default();
        let columns = ["globalTaskId", "name", "value"];
        self.database.read_table("TASK_PMU_INFO", columns, |[global_id, name, value]| {
            let Some(name) = self.strings.get(name) else { return Some(()) };
            let metric = metrics.entry(name).or_insert_with(|| {
                CounterColumns::is_known_name(&strings[name]).then(|| MetricValues {
                    values: vec![None; tasks.len()],
                    value_counts: vec![0; tasks.len()],
                })
            });
            if let Some(MetricValues { values, value_counts }) = metric {
                let mut indices = find_executions(tasks, global_id.to_integer()?);
                if let Some(count) = value_counts.get_mut(indices.start)
                    && let Some(index) = indices.nth(*count as usize)
                {
                    values[index] = value.to_real();
                    *count += 1;
                }
            }
            Some(())
        });
        metrics.retain(|_, metric| metric.is_some());
        let names = metrics.keys().map(|&name| &strings[name]);
        (CounterColumns::from_names(names.enumerate()), metrics.into_values().flatten().collect())
    }
}
