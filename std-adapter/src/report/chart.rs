//! Draws the charts of the report as SVG.

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::DisplayValue;
use super::overview::{NamedBreakdown, list_breakdowns};
use crate::analysis::breakdown::TimeBreakdown;
use crate::analysis::kernels::group_by_op_type;
use crate::answer::JobSummary;
use crate::base::IndexSet;
use crate::base::display_value::select_time_unit;
use crate::base::statistics::{compute_ratio, sum_durations};
use crate::dataset::Pipe;

const CHART_SIZE_PIXELS: (u32, u32) = (560, 220);
const MAX_BAR_COUNT: usize = 120;
const MAX_BAR_LABEL_COUNT: usize = 12;
/// The number of op types in the pipe chart, and the maximum length of their names.
const MAX_OP_TYPE_COUNT: usize = 8;
const MAX_OP_TYPE_WIDTH: usize = 26;
/// The smallest fraction of a horizontal bar that is wide enough for a label.
const MIN_LABELED_FRACTION: f64 = 0.08;

const TEXT_COLOR: RGBColor = RGBColor(0x3c, 0x46, 0x55);
const GRID_COLOR: RGBColor = RGBColor(0xe4, 0xe8, 0xee);
const PRIMARY_COLOR: RGBColor = RGBColor(0x7f, 0xae, 0xe8);

type SvgArea<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type SvgChart<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type DrawResult<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub(super) struct ChartFigure {
    pub title: &'static str,
    pub caption: String,
    pub svg: String,
    /// The arguments of [`get_part_color`] that the chart uses.
    pub legend: Vec<&'static str>,
}

impl ChartFigure {
    /// Returns `None` if `draw` fails, which drawing into a string is not expected to do.
    fn new(
        title: &'static str,
        caption: String,
        part_names: impl Iterator<Item = &'static str>,
        draw: impl FnOnce(&SvgArea<'_>) -> DrawResult,
    ) -> Option<Self> {
        let mut svg = String::new();
        draw(&SVGBackend::with_string(&mut svg, CHART_SIZE_PIXELS).into_drawing_area()).ok()?;
        let legend = part_names.collect::<IndexSet<_>>().into_iter().collect();
        Some(Self { title, caption, svg, legend })
    }
}

/// One vertical bar.
struct StackedBar {
    label: String,
    /// The name and the nanoseconds of each segment, from the bottom.
    parts: Vec<(&'static str, i64)>,
}

/// Returns the color of the part `name` of a breakdown, which is the same in every chart.
pub(super) fn get_part_color(name: &str) -> RGBColor {
    match name {
        "computing" | "step" => PRIMARY_COLOR,
        "exposed communication" => RGBColor(0xf5, 0xa8, 0x5c),
        "cube" => RGBColor(0x74, 0xc7, 0xb0),
        "vector" => RGBColor(0xb9, 0xa3, 0xe3),
        "scalar" => RGBColor(0xe8, 0xd3, 0x6f),
        "memory" => RGBColor(0xee, 0x9a, 0xa2),
        "latency" => RGBColor(0xa9, 0xb4, 0xc6),
        "data loading" => RGBColor(0xd9, 0xb9, 0x9b),
        "FP/BP" => RGBColor(0x8f, 0xd0, 0xe3),
        "refresh" => RGBColor(0xb5, 0xd6, 0x84),
        _ => RGBColor(0xcf, 0xd5, 0xde),
    }
}

/// Draws the charts for which `job` has data.
pub(super) fn draw_figures(job: &JobSummary) -> impl Iterator<Item = ChartFigure> {
    [draw_steps(job), draw_breakdowns(job), draw_pipes(job), draw_ranks(job)].into_iter().flatten()
}

fn draw_steps(job: &JobSummary) -> Option<ChartFigure> {
    let caption = if job.ranks.len() > 1 { "mean of the devices" } else { "by step" };
    draw_stacked_bars(
        "Step times",
        caption.into(),
        &job.steps,
        |step| step.duration_ns,
        |step| StackedBar {
            label: step.number.to_string(),
            parts: match step.split {
                Some(breakdown) => breakdown.to_named_parts(),
                None => vec![("step", step.duration_ns)],
            },
        },
    )
}

fn draw_ranks(job: &JobSummary) -> Option<ChartFigure> {
    if job.ranks.len() < 2 {
        return None;
    }
    let caption = match &job.straggler {
        Some(straggler) => format!("the others wait for {straggler}"),
        None => "whole run".into(),
    };
    draw_stacked_bars(
        "Ranks",
        caption,
        &job.ranks,
        |rank| rank.lateness.map_or(0, |lateness| lateness.total_ns),
        |rank| StackedBar {
            label: rank.origin.rank.unwrap_or(rank.origin.device.into()).to_string(),
            parts: rank.split.map(TimeBreakdown::to_named_parts).unwrap_or_default(),
        },
    )
}

/// Draws one bar for each of `items`. If they exceed [`MAX_BAR_COUNT`], the item with the greatest
/// `get_severity` represents each group of neighbors.
fn draw_stacked_bars<T>(
    title: &'static str,
    mut caption: String,
    items: &[T],
    get_severity: impl Fn(&T) -> i64,
    create_bar: impl Fn(&T) -> StackedBar,
) -> Option<ChartFigure> {
    let stride = items.len().div_ceil(MAX_BAR_COUNT).max(1);
    if stride > 1 {
        caption += &format!("; the slowest of every {stride}");
    }
    let representatives =
        items.chunks(stride).filter_map(|chunk| chunk.iter().max_by_key(|item| get_severity(item)));
    let bars: Vec<_> = representatives.map(create_bar).collect();
    let max_ns = bars.iter().map(|bar| sum_parts(&bar.parts)).max().filter(|&max_ns| max_ns > 0)?;
    let (unit_ns, unit_name) = select_time_unit(max_ns);
    let part_names = bars.iter().flat_map(|bar| &bar.parts).map(|&(name, _)| name);
    ChartFigure::new(title, caption, part_names, |area| {
        let mut chart = build_axes(area, 64, bars.len() as f64, 1.05 * max_ns as f64 / unit_ns)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .disable_x_axis()
            .y_labels(6)
            .max_light_lines(0)
            .bold_line_style(GRID_COLOR)
            .axis_style(TRANSPARENT)
            .label_style(create_text_style(HPos::Right))
            .y_label_formatter(&|value| format!("{} {unit_name}", *value as f32))
            .draw()?;
        let label_stride = bars.len().div_ceil(MAX_BAR_LABEL_COUNT);
        for (index, bar) in bars.iter().enumerate() {
            let x = index as f64;
            let mut bottom = 0.0;
            for &(name, time_ns) in &bar.parts {
                let top = bottom + time_ns as f64 / unit_ns;
                let corners = [(x + 0.15, bottom), (x + 0.85, top)];
                fill_rectangle(&chart, corners, get_part_color(name).filled())?;
                bottom = top;
            }
            if index % label_stride == 0 {
                draw_x_label(area, &chart, x + 0.5, &bar.label)?;
            }
        }
        Ok(())
    })
}

fn draw_breakdowns(job: &JobSummary) -> Option<ChartFigure> {
    let rows = list_breakdowns(job);
    if rows.is_empty() {
        return None;
    }
    let part_names = rows.iter().flat_map(|row| &row.parts).map(|&(name, _)| name);
    ChartFigure::new("Time split", String::new(), part_names, |area| {
        let chart = build_axes(area, 100, 1.0, rows.len() as f64)?;
        let half_height = 0.1 * rows.len().min(4) as f64;
        for (index, NamedBreakdown { title, parts, total_ns }) in rows.iter().rev().enumerate() {
            // Data loading can precede the start of the step, so the parts can exceed the total.
            let bar_ns = sum_parts(parts).max(*total_ns);
            let y = index as f64 + 0.5;
            let mut left = 0.0;
            for &(name, time_ns) in parts {
                let width = compute_ratio(time_ns, bar_ns);
                let corners = [(left, y - half_height), (left + width, y + half_height)];
                fill_rectangle(&chart, corners, get_part_color(name).filled())?;
                if width > MIN_LABELED_FRACTION {
                    let fraction = compute_ratio(time_ns, *total_ns);
                    draw_percentage(area, &chart, (left + width / 2.0, y), fraction)?;
                }
                left += width;
            }
            draw_y_label(area, &chart, y, title)?;
        }
        Ok(())
    })
}

fn draw_pipes(job: &JobSummary) -> Option<ChartFigure> {
    let measured_kernels = job.kernels.iter().filter(|kernel| kernel.busiest.is_some());
    let mut op_types = group_by_op_type(measured_kernels.clone());
    op_types.truncate(MAX_OP_TYPE_COUNT);
    if op_types.is_empty() {
        return None;
    }
    let caption = "how much of the top op types' time each pipe is busy".into();
    ChartFigure::new("Pipe use", caption, std::iter::empty(), |area| {
        let chart = build_axes(area, 200, Pipe::ALL.len() as f64, op_types.len() as f64)?;
        let pipe_columns = (0..).map(f64::from).zip(Pipe::ALL);
        for (y, op_type) in (0..).map(f64::from).zip(op_types.iter().rev()) {
            let kernels = measured_kernels
                .clone()
                .filter(|kernel| kernel.key.op_type_or_name() == op_type.name);
            for (x, pipe) in pipe_columns.clone() {
                let busy_times = kernels.clone().filter_map(|kernel| kernel.pipes_ns.get(&pipe));
                let busy_ratio =
                    compute_ratio(sum_durations(busy_times.copied()), op_type.time.total_ns);
                let color = PRIMARY_COLOR.mix(0.06 + 0.94 * busy_ratio.min(1.0));
                let corners = [(x + 0.02, y + 0.04), (x + 0.98, y + 0.96)];
                fill_rectangle(&chart, corners, color.filled())?;
                if busy_ratio > 0.0 {
                    draw_percentage(area, &chart, (x + 0.5, y + 0.5), busy_ratio)?;
                }
            }
            let label =
                DisplayValue::Text(op_type.name.clone()).format_truncated(MAX_OP_TYPE_WIDTH);
            draw_y_label(area, &chart, y + 0.5, &label)?;
        }
        for (x, pipe) in pipe_columns {
            draw_x_label(area, &chart, x + 0.5, pipe.name())?;
        }
        Ok(())
    })
}

fn sum_parts(parts: &[(&str, i64)]) -> i64 {
    sum_durations(parts.iter().map(|&(_, time_ns)| time_ns))
}

/// Builds axes from 0 to `x_max` and `y_max`, with `label_width` pixels for labels on the left.
fn build_axes<'a, 'b>(
    area: &'a SvgArea<'b>,
    label_width: u32,
    x_max: f64,
    y_max: f64,
) -> DrawResult<SvgChart<'a, 'b>> {
    ChartBuilder::on(area)
        .margin_top(6)
        .margin_right(6)
        .x_label_area_size(22)
        .y_label_area_size(label_width)
        .build_cartesian_2d(0.0..x_max, 0.0..y_max)
}

fn fill_rectangle(
    chart: &SvgChart<'_, '_>,
    corners: [(f64, f64); 2],
    style: ShapeStyle,
) -> DrawResult {
    chart.plotting_area().draw(&Rectangle::new(corners, style))
}

fn create_text_style(alignment: HPos) -> TextStyle<'static> {
    ("sans-serif", 15).into_font().color(&TEXT_COLOR).pos(Pos::new(alignment, VPos::Center))
}

fn draw_x_label(area: &SvgArea<'_>, chart: &SvgChart<'_, '_>, x: f64, text: &str) -> DrawResult {
    let (pixel_x, pixel_y) = chart.backend_coord(&(x, 0.0));
    area.draw_text(text, &create_text_style(HPos::Center), (pixel_x, pixel_y + 12))
}

fn draw_y_label(area: &SvgArea<'_>, chart: &SvgChart<'_, '_>, y: f64, text: &str) -> DrawResult {
    let (pixel_x, pixel_y) = chart.backend_coord(&(0.0, y));
    area.draw_text(text, &create_text_style(HPos::Right), (pixel_x - 8, pixel_y))
}

fn draw_percentage(
    area: &SvgArea<'_>,
    chart: &SvgChart<'_, '_>,
    center: (f64, f64),
    fraction: f64,
) -> DrawResult {
    let text = format!("{:.0}%", 100.0 * fraction);
    area.draw_text(&text, &create_text_style(HPos::Center), chart.backend_coord(&center))
}
