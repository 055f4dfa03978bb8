//! Kernel statistics, the roofline and the kernel rules, on datasets with planted kernels.

mod roofline;
mod rules;
mod statistics;

use ascprof_std::answer::{AnalysisOptions, JobSummary, Summary};
use ascprof_std::core::code::EngineType;
use ascprof_std::core::time::Nanos;
use ascprof_std::dataset::{
    CounterColumns, DeviceSpec, KernelDescription, LaunchSource, OperationKind, OperationRow,
    OwnedDataset, OwnedDevice, OwnedOperation,
};

const NS_PER_US: i64 = 1_000;

/// The FP16 peak of [`HARDWARE`].
const PEAK_TFLOPS: f64 = 20.0 * 1800e6 * 8192.0 / 1e12;
const HARDWARE: DeviceSpec = DeviceSpec {
    platform: Some(5),
    cube_core_count: Some(20),
    vector_core_count: Some(40),
    megahertz: Some(1800),
};

/// A kernel as a row of `op_summary` describes it. An empty text is not recorded.
#[derive(Clone, Copy, Default)]
struct PlantedKernel<'a> {
    op_type: &'a str,
    duration_ns: i64,
    engine: Option<EngineType>,
    block_count: Option<u32>,
    is_hf32: bool,
    stream_id: u32,
    /// The shapes, element types and formats.
    inputs: [&'a str; 3],
    outputs: [&'a str; 3],
    /// The heading and the value of each PMU column.
    counters: &'a [(&'a str, f64)],
}

fn create_kernel(op_type: &str, duration_us: i64) -> PlantedKernel<'_> {
    PlantedKernel { op_type, duration_ns: duration_us * NS_PER_US, ..PlantedKernel::default() }
}

fn create_matmul<'a>(
    shapes: &'a str,
    result_shape: &'a str,
    duration_us: i64,
) -> PlantedKernel<'a> {
    PlantedKernel {
        inputs: [shapes, "DT_BF16;DT_BF16", "ND;ND"],
        outputs: [result_shape, "DT_BF16", "ND"],
        ..create_kernel("MatMulV2", duration_us)
    }
}

/// One device that runs kernels back to back.
struct PlantedRun {
    dataset: OwnedDataset,
    /// The start of the next kernel.
    time_ns: i64,
}

impl PlantedRun {
    fn new(kernels: &[PlantedKernel<'_>]) -> Self {
        let mut run = Self { dataset: OwnedDataset::default(), time_ns: 0 };
        run.get_device().hardware = HARDWARE;
        for kernel in kernels {
            run.add_kernel(kernel);
        }
        run
    }

    fn get_device(&mut self) -> &mut OwnedDevice {
        self.dataset.get_or_insert_device(0)
    }

    fn add_kernel(&mut self, kernel: &PlantedKernel<'_>) {
        let [types, inputs, outputs] =
            [[kernel.op_type; 3], kernel.inputs, kernel.outputs].map(|texts| {
                texts.map(|text| (!text.is_empty()).then(|| self.dataset.strings.intern(text)))
            });
        let description = KernelDescription {
            name: types[0],
            op_type: types[0],
            engine: kernel.engine,
            block_count: kernel.block_count,
            is_hf32: kernel.is_hf32,
            input_shapes: inputs[0],
            input_data_types: inputs[1],
            input_formats: inputs[2],
            output_shapes: outputs[0],
            output_data_types: outputs[1],
            output_formats: outputs[2],
        };
        let headings = kernel.counters.iter().map(|&(heading, _)| heading);
        let counters = CounterColumns::from_names(headings.enumerate())
            .read_counters(kernel.duration_ns, |index| Some(kernel.counters[index].1));
        let row = OperationRow {
            name: description.name,
            kind: OperationKind::Kernel,
            start: Nanos(self.time_ns),
            end: Nanos(self.time_ns + kernel.duration_ns),
            stream_id: Some(kernel.stream_id),
            launch: LaunchSource::Unknown,
        };
        self.time_ns += kernel.duration_ns;
        self.get_device().operations.push(OwnedOperation { row, description, counters });
    }

    fn summarize_with(&mut self, options: &AnalysisOptions) -> Summary {
        self.dataset.sort_rows();
        Summary::with_options(&self.dataset, options)
    }

    fn summarize_job(&mut self) -> JobSummary {
        JobSummary::merge(vec![self.summarize_with(&AnalysisOptions::default())])
    }
}

fn summarize_kernels(kernels: &[PlantedKernel<'_>]) -> JobSummary {
    PlantedRun::new(kernels).summarize_job()
}

#[track_caller]
fn assert_close(actual: Option<f64>, expected: f64) {
    assert!((actual.unwrap() / expected - 1.0).abs() < 1e-3, "{actual:?} is not {expected}");
}
