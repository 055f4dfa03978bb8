"""Compares each dump's Perfetto trace, as loaded by the trace processor, with its JSON timeline.

Usage: perfetto.py ASCPROF TRACE_PROCESSOR DUMP...
"""

import csv
import io
import json
import subprocess
import sys
import tempfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

# A smaller JSON timeline has too little redundancy for the size ratio to be checked.
MIN_JSON_SIZE = 200_000


def run_command(*command):
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        sys.exit(f"error: {command[0]} exited with {process.returncode}\n{process.stderr}")
    return process.stdout


def query_trace_events(processor, trace):
    """Returns the multiset of slices, flows, samples and import errors of `trace`."""
    sql = """
        select 'slice', ts, dur, hex(name) from slice
        union all select 'flow', min(a.ts, b.ts), max(a.ts, b.ts), ''
            from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
        union all select 'sample', ts, 0, hex(name)
            from counter join counter_track on counter_track.id = track_id
        union all select 'error', value, 0, hex(name)
            from stats where severity in ('error', 'data_loss') and value > 0"""
    rows = csv.reader(io.StringIO(run_command(processor, "-Q", sql, trace)))
    next(rows)
    return Counter(
        (kind, int(first), int(second), bytes.fromhex(name).decode())
        for kind, first, second, name in rows
    )


def read_timeline_events(timeline):
    """Returns the same multiset for a JSON `timeline`, without the flows between iterations."""
    events = Counter()
    flow_starts = {}
    flow_ends = []
    for event in json.loads(timeline.read_text(), parse_float=Decimal):
        time = int(Decimal(event.get("ts", 0)) * 1000)
        name = event["name"]
        if event["ph"] == "X":
            events["slice", time, max(int(event["dur"] * 1000), 0), name] += 1
        elif event["ph"] == "C":
            series = (key for key, value in event["args"].items() if value not in ("N/A", ""))
            events.update(("sample", time, 0, f"{name} {key}") for key in series)
        elif event["ph"] == "s":
            flow_starts[event["cat"], event["id"]] = time
        elif event["ph"] == "f":
            flow_ends.append(((event["cat"], event["id"]), time))
    for key, end_time in flow_ends:
        if key in flow_starts:
            events[("flow", *sorted((flow_starts[key], end_time)), "")] += 1
    return events


def count_by_kind(events):
    return Counter(kind for kind, *_ in events.elements())


def check_dump(ascprof, processor, path, output_directory):
    run_command(ascprof, "export", path, "-o", output_directory, "--format", "timeline", "--merge")
    timelines = [
        *output_directory.rglob("msprof_[0-9]*.json"),
        *output_directory.rglob("trace_view.json"),
    ]
    trace = output_directory / "merged.pftrace"
    actual = query_trace_events(processor, trace)
    expected = sum(map(read_timeline_events, timelines), Counter())
    errors = [f"{name} is {count}" for kind, count, _, name in actual if kind == "error"]
    if not expected:
        errors.append("there is no JSON timeline to compare with")
    if missing := expected - actual:
        errors.append(f"{missing.total()} events are missing, such as {next(iter(missing))}")
    trace_size = trace.stat().st_size
    json_size = sum(file.stat().st_size for file in timelines)
    if json_size >= MIN_JSON_SIZE and 10 * trace_size > json_size:
        errors.append(f"trace size {trace_size} exceeds a tenth of the JSON size {json_size}")
    actual_counts = count_by_kind(actual)
    expected_counts = count_by_kind(expected)
    counts = ", ".join(
        f"{actual_counts[kind]}/{expected_counts[kind]} {kind}s"
        for kind in ("slice", "flow", "sample")
    )
    summary = f"{path}: {counts}, {trace_size}/{json_size} bytes"
    print(summary, *errors, sep="\n  error: ", flush=True)
    return not errors


def main():
    ascprof, processor, *dumps = sys.argv[1:]
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = [
            check_dump(ascprof, processor, dump, Path(temporary_directory, str(index)))
            for index, dump in enumerate(dumps)
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
