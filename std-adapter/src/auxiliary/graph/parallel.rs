//! A job's parallel strategy, and the computation time within each step and all-reduce.

use ascprof_core::step::SpanKind;
use serde::Deserialize;

use crate::auxiliary::{BoxedProvider, ReaderContext};
use crate::base::Result;
use crate::base::damage::Loss;
use crate::base::span::CoverageIndex;
use crate::dataset::Activity;
use crate::schema::OutputProvider;
use crate::select::{DeviceView, LinkedView};
use crate::table::{Cell, Table, table};

#[derive(Deserialize)]
struct StrategyFile {
    config: StrategyConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StrategyConfig {
    #[serde(rename = "ai_framework_type")]
    framework: Option<String>,
    #[serde(rename = "stage_num")]
    stage_count: Option<i64>,
    rank_id: Option<i64>,
    stage_id: Option<i64>,
    parallel_type: Option<String>,
    stage_devices: Option<serde_json::Value>,
}

const STAND_ALONE: &str = "stand_alone";

impl StrategyConfig {
    fn get_parallel_mode(&self) -> &'static str {
        match self.parallel_type.as_deref() {
            Some(STAND_ALONE) => STAND_ALONE,
            _ if self.stage_count > Some(1) => "pipeline_parallel",
            None | Some("" | "data_parallel") => "data_parallel",
            Some(_) => "model_parallel",
        }
    }
}

struct StrategyProvider {
    device: Option<u16>,
    /// Each configuration, with its `stage_devices` as JSON text.
    configs: Vec<(StrategyConfig, Option<String>)>,
}

pub(crate) fn read_source(context: &mut ReaderContext<'_>) -> Result<BoxedProvider> {
    let damage = context.damage;
    let mut configs = Vec::new();
    for file in context.directory.iter_source_files(context.source) {
        let text = file.read_text()?;
        match serde_json::from_str(&text) {
            Ok(StrategyFile { mut config }) => {
                let devices = config.stage_devices.take().map(|devices| devices.to_string());
                configs.push((config, devices));
            }
            Err(_) if text.is_empty() => {
                damage.report(&file.slices[0].path, 0, Loss::MissingSlices, 1)
            }
            Err(_) => damage.report(&file.slices[0].path, 0, Loss::SkippedBytes, text.len() as u64),
        }
    }
    Ok(Box::new(StrategyProvider { device: context.directory.device_id, configs }))
}

impl OutputProvider for StrategyProvider {
    fn declare_database_tables<'a>(&'a self, view: &'a LinkedView<'_>) -> Vec<Table<'a>> {
        let mut tables = vec![table!("ParallelStrategy", (config, devices) in &self.configs, {}
            "device_id": Integer = self.device,
            "ai_frame_type": Text = config.framework.as_deref().map(Cell::Text),
            "stage_num": Integer = config.stage_count,
            "rankId": Integer = config.rank_id,
            "stageId": Integer = config.stage_id,
            "parallelType": Text = config.parallel_type.as_deref().map(Cell::Text),
            "stageDevices": Text = devices.as_deref().map(Cell::Text),
            "parallel_mode": Text = config.get_parallel_mode(),
        )];
        if self.configs.iter().any(|(config, _)| config.get_parallel_mode() != STAND_ALONE)
            && let Some(device_view) = view.find_device(self.device)
        {
            tables.extend(create_overlap_tables(device_view));
        }
        tables
    }
}

fn create_overlap_tables<'a>(view: &'a DeviceView<'_>) -> [Table<'a>; 2] {
    let DeviceView { linked, device, .. } = *view;
    let computation = CoverageIndex::new(view.overlap().get_intervals(Activity::Computing));
    let mut steps = Vec::new();
    let mut all_reduces = Vec::new();
    for &id in &view.iterations {
        let (step, spans) = device.steps.get(id);
        let times =
            device.clock.convert_timestamp(step.start)..device.clock.convert_timestamp(step.end);
        let duration = times.end.duration_since(times.start);
        steps.push((step.model, step.number, duration, computation.measure_within(&times)));
        for span in spans.iter().filter(|span| span.kind == SpanKind::AllReduce) {
            let operators = &device.hccl_operators;
            let index = operators.partition_point(|operator| operator.start < span.start);
            let operator = operators.get(index).filter(|operator| operator.start < span.end);
            let call = operator.map(|operator| linked.host.get_hccl_operator_info(operator.call));
            let times = device.clock.convert_timestamp(span.start)
                ..device.clock.convert_timestamp(span.end);
            let overlap = computation.measure_within(&times);
            all_reduces.push((step.model, step.number, call, overlap, times));
        }
    }
    [
        table!("ComputationTime", &(model_id, step_number, duration, overlap) in steps, {}
            "device_id": Integer = device.id,
            "model_id": Integer = model_id,
            "index_id": Integer = step_number,
            "step_time": Duration = Cell::Duration(duration),
            "computation_time": Duration = Cell::Duration(overlap),
        ),
        table!("HcclOperatorOverlap", &(model_id, step_number, call, overlap, ref times) in all_reduces, {}
            "device_id": Integer = device.id,
            "model_id": Integer = model_id,
            "index_id": Integer = step_number,
            "op_name": Text = call.map(|call| call.name),
            "op_type": Text = call.and_then(|call| call.op_type),
            "start_time": Time = times.start,
            "end_time": Time = times.end,
            "overlap_time": Duration = Cell::Duration(overlap),
        ),
    ]
}
