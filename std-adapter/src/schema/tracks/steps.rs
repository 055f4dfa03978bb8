//! Iterations and their phases, with a thread for each model.

use std::collections::BTreeSet;

use ascprof_core::step::SpanKind;

use super::hardware;
use crate::model::Step;
use crate::select::DeviceView;
use crate::table::Cell;
use crate::table::Cell::{Duration, Word};
use crate::timeline::{ArrowPoint, Event, Shape, Sink, Thread, Track, args};

/// Sorts the threads of models after those of streams.
const FIRST_THREAD_OFFSET: u32 = 70_000;

fn get_thread_id(pid: u32, model_index: usize) -> u32 {
    pid.wrapping_add(FIRST_THREAD_OFFSET).wrapping_add(model_index as u32)
}

pub(super) fn declare_track<'a>(view: &'a DeviceView<'_>) -> Track<'a> {
    let mut models = BTreeSet::new();
    let mut max_span_count = 0;
    for &id in &view.iterations {
        let (iteration, spans) = view.device.steps.get(id);
        models.insert(iteration.model);
        max_span_count = max_span_count.max(spans.len());
    }
    let models: Vec<_> = models.into_iter().collect();
    let reduce_keys: Vec<_> = (0..max_span_count)
        .map(|index| [format!("Reduce Start {index}"), format!("Reduce End {index}")])
        .collect();

    let pid = view.linked.dump.pid();
    let mut threads = Vec::new();
    for (index, model) in models.iter().enumerate() {
        threads.push(Thread {
            id: get_thread_id(pid, index),
            name: format!("Step Trace(Model ID:{model})"),
            order: model.saturating_add(FIRST_THREAD_OFFSET.into()),
        });
    }
    let track = Track::new(
        hardware::create_hardware_process(view),
        threads,
        &view.iterations,
        move |&id, sink| {
            let step = view.step(id);
            let thread = get_thread_id(pid, models.partition_point(|&model| model < step.model));
            emit_phases(&step, thread, pid, sink);
            for ((index, span), [start, end]) in
                step.spans(SpanKind::AllReduce).enumerate().zip(&reduce_keys)
            {
                let name =
                    [Word("Reduce_"), step.number.into(), Word("_"), Cell::Integer(index as i64)];
                let args = [
                    (Word("Iteration ID"), step.number.into()),
                    (Cell::Text(start), span.start.into()),
                    (Cell::Text(end), span.end.into()),
                ];
                sink.event(&Event {
                    category: Some("Reduce"),
                    ..Event::slice(thread, &name, span, &args)
                });
            }
            for span in step.spans(SpanKind::GetNext) {
                let duration = Duration(span.end.since(span.start));
                let args = args! { "GetNext Start": span.start, "GetNext End": span.end, "GetNext Time(us)": duration };
                sink.event(&Event {
                    category: Some("GetNext Time"),
                    ..Event::slice(thread, &[Word("GetNext")], span, &args)
                });
            }
        },
    );
    track.also_in("step_trace")
}

fn emit_phases(step: &Step<'_>, thread: u32, pid: u32, sink: &mut dyn Sink) {
    let number = Cell::from(step.number);
    let args = args! {
        "Iteration ID": number,
        "FP Start": step.forward_start,
        "BP End": step.backward_end,
        "Iteration End": step.end,
        "Iteration Time(us)": Duration(step.duration()),
    };
    let name = [Word("Iteration "), number];
    let event = Event::slice(thread, &name, step.start..step.end, &args);
    sink.event(&Event { category: Some("Iteration Time"), ..event });

    let (Some(forward), Some(backward)) = (step.forward_start, step.backward_end) else { return };
    let refresh = step.end.since(backward);
    let args = args! {
        "Iteration ID": number,
        "FP Start": forward,
        "BP End": backward,
        "FP_BP Time(us)": Duration(backward.since(forward)),
    };
    let name = [Word("FP_BP Time "), number];
    let event = Event::slice(thread, &name, forward..backward, &args);
    sink.event(&Event { category: Some("FP_BP Time"), ..event });
    let args = args! {
        "Iteration ID": number,
        "BP End": backward,
        "Iteration End": step.end,
        "Iteration Refresh(us)": Duration(refresh),
    };
    let name = [Word("Iteration Refresh "), number];
    let event = Event::slice(thread, &name, backward..step.end, &args);
    sink.event(&Event { category: Some("Iteration Refresh"), ..event });

    // One flow leads from the middle of each refresh to the next forward pass.
    let flow_id = [Word("Data_aug Bound "), pid.into(), Word("_"), thread.into()];
    let step_args = args! { "Iteration ID": number };
    let start_args = args! { "Data_aug Bound(us)": step.data_augmentation.map(Duration) };
    for (phase, flow_number, time, args) in [
        (ArrowPoint::Step, step.number.saturating_sub(1), forward, &step_args),
        (ArrowPoint::Tail, step.number, backward.plus(refresh / 2), &start_args),
    ] {
        sink.event(&Event {
            thread,
            name: &[Word("Data_aug Bound "), flow_number.into()],
            category: Some("Data_aug Bound"),
            time,
            shape: Shape::Arrow(phase, &flow_id),
            args,
        });
    }
}
