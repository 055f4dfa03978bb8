//! The `FRAMEWORK` layouts of every release of torch_npu.

use std::fs;

use ascprof_benches::synth::scenario::EagerScenario;
use ascprof_std::core::record::torch::TorchRelease;
use ascprof_std::damage::Loss;
use ascprof_std::{Dump, Export};

use crate::common::{Fixture, create_exact_setup};

const OPERATOR_COUNT: usize = 12;

fn create_capture(release: TorchRelease) -> Fixture {
    let scenario = EagerScenario { release, operator_count: OPERATOR_COUNT as u64 };
    Fixture::write(|parent| scenario.write_capture(parent, create_exact_setup(5)))
}

fn edit_file(fixture: &Fixture, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
    let path = fixture.path.join("FRAMEWORK").join(name);
    let mut bytes = fs::read(&path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn list_losses(fixture: &Fixture) -> Vec<(Loss, u64)> {
    fixture.profile().damage().iter().map(|damage| (damage.loss, damage.count)).collect()
}

fn list_module_calls(fixture: &Fixture) -> Vec<String> {
    let events = fixture.export().timeline("trace_view");
    let names = events.iter().filter_map(|event| event["name"].as_str());
    names.filter(|name| name.starts_with("nn.Module")).map(String::from).collect()
}

#[test]
fn exports_same_values_for_every_release() {
    let expected = create_capture(TorchRelease::V7_1).export();
    assert_eq!(expected.column("operator_details", "Input Shapes")[0], "2,3;\r\n3,4");
    assert_eq!(expected.column("operator_memory", "Name"), ["aten::mm"; OPERATOR_COUNT]);
    for release in TorchRelease::ALL {
        let fixture = create_capture(release);
        assert_eq!(list_losses(&fixture), [], "{release:?}");
        let actual = fixture.export();
        for stem in ["operator_details", "operator_memory", "memory_record"] {
            assert_eq!(actual.read_csv(stem), expected.read_csv(stem), "{release:?} {stem}");
        }
        assert_eq!(actual.timeline("trace_view"), expected.timeline("trace_view"), "{release:?}");
    }
}

#[test]
fn writes_record_tag_and_size_of_each_release() {
    let headers = TorchRelease::ALL.map(|release| {
        let fixture = create_capture(release);
        let bytes = fs::read(fixture.path.join("FRAMEWORK/torch.memory_usage")).unwrap();
        (bytes[0], bytes[2])
    });
    assert_eq!(headers, [(1, 75), (1, 76), (1, 76), (3, 76), (3, 77)]);
}

#[test]
fn damaged_first_record_does_not_select_another_layout() {
    let fixture = create_capture(TorchRelease::V7_1);
    // The tag of the first name becomes that of release 6.0.rc3.
    edit_file(&fixture, "torch.op_range", |bytes| bytes[6 + 58] = 3);
    let names = fixture.export().column("operator_details", "Name");
    assert_eq!(names, ["aten::mm"; OPERATOR_COUNT - 1]);
    assert_eq!(list_losses(&fixture)[0].0, Loss::SkippedBytes);
}

#[test]
fn reports_tagged_records_of_unknown_size() {
    let fixture = create_capture(TorchRelease::V7_1);
    edit_file(&fixture, "torch.memory_usage", |bytes| {
        let records =
            bytes.chunks(83).map(|record| [&[3, 0, 85, 0, 0, 0], &record[6..], &[0; 8]].concat());
        *bytes = records.flatten().collect();
    });
    assert_eq!(list_losses(&fixture), [(Loss::UnknownLayout, 91 * 2 * OPERATOR_COUNT as u64)]);
    let exported = fixture.export();
    assert_eq!(exported.read_csv("operator_memory"), []);
    assert_eq!(exported.read_csv("operator_details").len(), OPERATOR_COUNT);
}

#[test]
fn reports_untagged_records_of_unknown_size() {
    let fixture = create_capture(TorchRelease::V7_1);
    edit_file(&fixture, "torch.python_tracer_func", |bytes| {
        *bytes = bytes.chunks(33).flat_map(|record| [record, &[9; 4]].concat()).collect();
    });
    assert_eq!(list_losses(&fixture), [(Loss::UnknownLayout, 37 * 4 * OPERATOR_COUNT as u64)]);
    assert_eq!(list_module_calls(&fixture), [""; 0]);
}

#[test]
fn ignores_legacy_module_indices_after_damage() {
    let fixture = create_capture(TorchRelease::V6Rc2);
    edit_file(&fixture, "torch.python_func_call", |bytes| {
        let third_operator_offset = 2 * bytes.len() / OPERATOR_COUNT;
        bytes[third_operator_offset] = 9;
    });
    assert_eq!(list_module_calls(&fixture), ["nn.Module: Linear_0", "nn.Module: Linear_1"]);
}

#[test]
fn replaces_own_export_of_legacy_python_calls() {
    let fixture = create_capture(TorchRelease::V6Rc1);
    let profile = Dump::open(&fixture.path).unwrap().profile().unwrap();
    let [first_count, second_count] =
        [(); 2].map(|()| Export::default().write(&profile.view(), &fixture.path).unwrap().len());
    assert_eq!(first_count, second_count);
}
