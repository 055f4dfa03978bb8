use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::*;

const EVENT_COUNT: i64 = 60;

impl EventCollector for Vec<i64> {
    fn add_event(&mut self, event: &JsonEvent<'_>) -> bool {
        self.push(event.time.0 / 1000);
        true
    }
}

/// Returns events at the times `0..EVENT_COUNT`, whose arguments resemble event boundaries.
fn create_events() -> Value {
    let events = (0..EVENT_COUNT).map(|time| {
        let text = r#"},{"ph":"X","ts":-1}],{"#.repeat(time as usize % 20);
        let nested = json!([{"ph": "X", "ts": -2}, {"ph": "X", "ts": -3}]);
        json!({"ph": "X", "ts": time, "dur": 1, "args": {"text": text, "nested": nested}})
    });
    events.collect()
}

/// Returns the times of the events in `contents`, and the kinds of damage.
fn read_times(contents: &[u8]) -> Result<(Vec<i64>, Vec<Loss>)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let damage = DamageCollector::default();
    let mut times = Vec::new();
    read_events(&[file.path().into()], &damage, |block: Vec<i64>| times.extend(block))?;
    let damage = damage.into_damage();
    assert!(damage.iter().all(|damage| damage.file == file.path()));
    Ok((times, damage.iter().map(|damage| damage.loss).collect()))
}

fn compress(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn reads_every_layout_alike() {
    let events = create_events();
    let compact = events.to_string();
    let (first_half, second_half) = compact.split_at(compact.len() / 2);
    for contents in [
        compact.clone().into(),
        format!("\u{feff}\r\n{events:#}\n").into(),
        json!({"before": events, "traceEvents": events, "z": events}).to_string().into(),
        [compress(first_half), compress(second_half)].concat(),
    ] {
        assert_eq!(read_times(&contents).unwrap(), ((0..EVENT_COUNT).collect(), vec![]));
    }
}

#[test]
fn keeps_whole_events_of_truncated_file() {
    let events = create_events();
    let text = events.to_string();
    let mut end_offsets = Vec::new();
    for event in events.as_array().unwrap() {
        end_offsets.push(end_offsets.last().unwrap_or(&0) + 1 + event.to_string().len());
    }
    for length in (end_offsets[0]..text.len()).step_by(37).chain([text.len() - 1]) {
        let (times, losses) = read_times(&text.as_bytes()[..length]).unwrap();
        let whole_count = end_offsets.partition_point(|&offset| offset <= length);
        assert_eq!(times, (0..whole_count as i64).collect::<Vec<_>>());
        assert_eq!(losses.len(), 1);
    }
}

#[test]
fn reports_truncated_gzip_stream() {
    let compressed = compress(&create_events().to_string());
    let (times, losses) = read_times(&compressed[..compressed.len() - 4]).unwrap();
    assert_eq!((times.len() as i64, losses), (EVENT_COUNT, vec![Loss::UnreadableExport]));
}

#[test]
fn continues_after_invalid_event() {
    let text = br#"[{"ph":"X","ts":1},{"ph":"X",?},{"ph":"X","ts":"N/A"},{"ph":"X","ts":4}]"#;
    let expected_losses = vec![Loss::SkippedBytes, Loss::UnknownRecords];
    assert_eq!(read_times(text).unwrap(), (vec![1, 4], expected_losses));
}

#[test]
fn rejects_file_without_events() {
    for (text, expected) in [
        ("", "not a JSON timeline: EOF"),
        ("<html>", "not a JSON timeline: expected an array"),
        (r#"{"step": []}"#, "not a JSON timeline: expected an array"),
        (r#"[{"Op Name": "Add"}]"#, "contains no timeline events"),
    ] {
        let message = read_times(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
