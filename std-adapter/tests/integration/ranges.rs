//! Dumps that are long enough to be linked in many ranges.

use crate::common::{Fixture, create_exact_setup};
use ascprof_benches::synth::{DumpConfig, KernelSpec, create_tensor};
use ascprof_core::code::TensorDataType;

/// Exceeds the record count of one range of any file, and the capacity of the operator cache.
const KERNEL_COUNT: u32 = 20_000;

/// The size of the two `tensor_info` records of one kernel.
const KERNEL_BYTES: usize = 512;

/// Kernel `n` has six inputs of `n` rows, in two records. The ids wrap just before a range's end.
fn write_fixture() -> Fixture {
    Fixture::new(DumpConfig { slice_bytes: 1 << 26, ..create_exact_setup(5) }, |dump| {
        dump.device().set_next_task_id(2, 65_536 - 16_380);
        let first_thread = dump.host.thread_id;
        for number in 1..=KERNEL_COUNT {
            dump.host.thread_id = first_thread + number % 7;
            let inputs = [create_tensor(TensorDataType::FLOAT16, &[number, 8]); 6];
            let start = 100_000 * u64::from(number);
            let kernel = KernelSpec { inputs: &inputs, ..KernelSpec::vector("Add_1", "Add") };
            dump.add_kernel(&kernel, 2, start..start + 5_000);
        }
    })
}

#[track_caller]
fn assert_kernels_are_linked(fixture: &Fixture) {
    let profile = fixture.profile();
    assert_eq!(profile.damage(), []);
    let view = profile.view();
    assert_eq!(view.kernels().count(), KERNEL_COUNT as usize);
    for (number, kernel) in (1..).zip(view.kernels()) {
        let shapes = kernel.operator().and_then(|operator| operator.inputs).unwrap().shapes;
        let expected = vec![format!("{number},8"); 6].join(";");
        assert_eq!(profile.strings()[shapes], format!("\"{expected}\""));
        assert!(kernel.counters().is_some());
    }
}

#[test]
fn links_records_to_kernels_regardless_of_flush_order() {
    let fixture = write_fixture();
    assert_kernels_are_linked(&fixture);
    let file = fixture.path.join("host/data/aging.additional.tensor_info.slice_0");
    let mut bytes = std::fs::read(&file).unwrap();
    // Swap adjacent record ranges, and then the two ends of the file.
    for chunk in bytes.chunks_mut(700 * KERNEL_BYTES) {
        chunk.rotate_left(300 * KERNEL_BYTES);
    }
    for _ in 0..2 {
        std::fs::write(&file, &bytes).unwrap();
        assert_kernels_are_linked(&fixture);
        bytes.rotate_left(9_000 * KERNEL_BYTES);
    }
}
