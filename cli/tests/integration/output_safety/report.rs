//! The files that `report -o` may replace.

use std::fs;

use super::{assert_refuses, assert_succeeds};
use crate::common::create_dump;

#[test]
fn report_replaces_only_a_report_inside_a_dump() {
    let (root, _) = create_dump();
    assert_refuses(root.path(), "report dump -o dump/host/info.json");
    assert_succeeds(root.path(), "report dump -o dump/page.html");
    assert_succeeds(root.path(), "report dump -o dump/page.html");
}

#[test]
fn report_creates_no_file_among_raw_files() {
    let (root, _) = create_dump();
    assert_refuses(root.path(), "report dump -o dump/host/data/aging.api_event.data.slice_1");
    assert_refuses(root.path(), "report dump -o dump/device_0/page.html");
    assert_succeeds(root.path(), "report dump -o dump/host/../page.html");
}

#[test]
fn report_replaces_only_html_or_empty_file_outside_a_dump() {
    let (root, _) = create_dump();
    for (name, contents) in [("notes.txt", "user data"), ("page.html", "<p>"), ("empty", "")] {
        fs::write(root.path().join(name), contents).unwrap();
    }
    assert_refuses(root.path(), "report dump -o notes.txt");
    for name in ["page.html", "empty", "empty"] {
        assert_succeeds(root.path(), &format!("report dump -o {name}"));
    }
}
