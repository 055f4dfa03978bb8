import csv
import json
import multiprocessing
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow
import pytest

import ascprof

COMMAND = Path(sys.executable).with_name("ascprof")


def test_every_table_equals_its_csv_file(sample, tmp_path):
    profile = ascprof.open(sample)
    files = profile.export(tmp_path, formats="csv")
    assert len(files) >= 3
    for file in files:
        table = pyarrow.table(profile.table(file.stem.rpartition("_")[0]))
        names, *rows = csv.reader(file.read_text().splitlines())
        for name, column, cells in zip(names, table.columns, zip(*rows)):
            for value, cell in zip(column.to_pylist(), cells, strict=True):
                if value is None:
                    assert cell in ("N/A", ""), name
                elif isinstance(value, float):
                    assert value == pytest.approx(float(cell), abs=0.000501), name
                else:
                    assert value in (cell, cell.lstrip("'")) or value == int(cell.replace(".", ""))


def test_table_converts_to_pandas_polars_and_duckdb(job):
    ops = ascprof.open(job / "rank0").table("op_summary")
    frame = ops.to_pandas()
    assert list(frame) == ops.columns
    assert len(frame) == len(ops) > 0
    assert frame["Task ID"].dtype == "Int64" and frame["Task ID"].hasnans
    last_start_time = frame["Task Start Time(ns)"].max()
    assert polars.DataFrame(ops)["Task Start Time(ns)"].max() == last_start_time
    assert duckdb.sql('SELECT max("Task Start Time(ns)") FROM ops').fetchall() == [
        (last_start_time,)
    ]
    assert len(ascprof.open(job / "rank0").table("CANN_API")) > 0


@pytest.mark.parametrize("dump", ["large_dump", "graph_dump"])
def test_frame_equals_table_and_owns_its_buffers(dump, request):
    profile = ascprof.open(request.getfixturevalue(dump))
    types_mapper = {pyarrow.int64(): pandas.Int64Dtype()}.get
    for name in profile.tables():
        table = profile.table(name)
        # A large table computes the first frame itself, and the second from Arrow's rows.
        first_frame = table.to_pandas()
        rows = pyarrow.table(table)
        expected = rows.to_pandas(types_mapper=types_mapper)
        for frame in first_frame, table.to_pandas():
            pandas.testing.assert_frame_equal(frame, expected)
            for column in frame.select_dtypes("number"):
                frame.loc[:, column] = -7
        pandas.testing.assert_frame_equal(table.to_pandas(), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_only_large_table_keeps_dump_mapped(large_dump):
    def is_mapped():
        return str(large_dump) in Path("/proc/self/maps").read_text()

    small = ascprof.open(large_dump).table("op_statistic")
    assert not is_mapped() and len(small) > 0
    large = ascprof.open(large_dump).table("op_summary")
    assert is_mapped()
    shutil.rmtree(large_dump)
    assert len(large.to_pandas()) == len(large) > 0
    assert not is_mapped()


def test_selection_filters_steps_and_ranks(job):
    profile = ascprof.open(job / "rank0")
    numbers = profile.table("step_trace").to_pandas()["Iteration ID"].tolist()
    for steps, expected in [(numbers[1], numbers[1:2]), ((numbers[2], None), numbers[2:])]:
        table = profile.select(steps=steps).table("step_trace")
        assert table.to_pandas()["Iteration ID"].tolist() == expected
    assert ascprof.find(job, rank=[1, 3]) == [job / "rank1", job / "rank3"]


def test_summary_equals_command_output(job):
    summary = ascprof.summary(job)
    stdout = subprocess.check_output([COMMAND, "summary", job, "--json"])
    assert json.loads(json.dumps(summary)) == json.loads(stdout)
    assert summary["straggler"]["rank"] == 2


@pytest.mark.parametrize(
    "options, error",
    [
        ({"step": 1}, TypeError),
        ({"rank": []}, ValueError),
        ({"time": (-1, 2)}, ValueError),
        ({"time": (1, 1)}, ValueError),
        ({"steps": (3, 2)}, ValueError),
        ({"split": 0}, ValueError),
        ({"formats": "xml"}, ValueError),
        ({"steps": 999}, ascprof.Error),
    ],
)
def test_invalid_options_write_no_files(job, tmp_path, options, error):
    with pytest.raises(error):
        ascprof.export(job, tmp_path, **options)
    assert not any(tmp_path.iterdir())


def test_reports_file_selects_timeline_layers(sample, tmp_path):
    reports = tmp_path / "reports.json"
    reports.write_text('{"json_process": {"cann": true}}')
    report = ascprof.export(sample, tmp_path, formats="timeline", reports=reports)
    (timeline,) = (file for file in report.files if file.stem.rstrip("0123456789") == "msprof_")
    events = json.loads(timeline.read_text())
    assert {"Node@launch", "thread_name"} <= {event["name"] for event in events}
    assert not any("Task Type" in event.get("args", {}) for event in events)


def test_errors_name_the_file(sample, tmp_path):
    with pytest.raises(ascprof.Error, match="absent") as raised:
        ascprof.open(tmp_path / "absent")
    assert raised.value.path == tmp_path / "absent"
    with pytest.raises(ascprof.Error, match="sample.*op_summary"):
        ascprof.open(sample).table("ops")


def test_damage_is_listed_and_emits_warning(job, tmp_path):
    dump = shutil.copytree(job / "rank0", tmp_path / "dump")
    file = next(dump.glob("device_*/data/stars_soc.data*slice_0"))
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.warns(ascprof.IncompleteWarning):
        assert file in [damage["file"] for damage in ascprof.open(dump).damage]


def test_analyse_writes_into_dump(job, tmp_path):
    dump = shutil.copytree(job / "rank0", tmp_path / "dump")
    files = ascprof.analyse(str(dump), export_type="db").files
    assert [(file.parent, file.suffix) for file in files] == [(dump, ".db")]


def test_analyse_follows_export_type_of_each_capture(job, tmp_path):
    for rank, export_type in enumerate([["db"], "text", None]):
        capture = tmp_path / f"worker{rank}_ascend_pt"
        shutil.copytree(job / f"rank{rank}", capture / "PROF_000001_1_A")
        info = {"config": {"experimental_config": {"_export_type": export_type}}}
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps(info))
    ascprof.analyse(tmp_path)
    suffixes = [
        {path.suffix for path in directory.iterdir()} & {".csv", ".db"}
        for directory in sorted(tmp_path.glob("*/ASCEND_PROFILER_OUTPUT"))
    ]
    assert suffixes == [{".db"}, {".csv"}, {".csv"}]


def count_operators(dump):
    return len(ascprof.open(dump).table("op_summary"))


def test_reads_in_forked_daemon_worker(sample):
    expected = count_operators(sample)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_operators, [sample]).get(60) == expected


def test_follow_releases_gil_while_waiting_for_dump(job, tmp_path):
    staged = shutil.copytree(job / "rank0", tmp_path / "staged")
    live = tmp_path / "live"
    live.mkdir()
    threading.Timer(0.2, staged.rename, [live / "dump"]).start()
    kernels = list(ascprof.records(live, follow=True))
    assert kernels and kernels == list(ascprof.records(job / "rank0"))


def test_records_warns_of_deleted_source(job, tmp_path):
    dump = shutil.copytree(job / "rank0", tmp_path / "dump", ignore=shutil.ignore_patterns("*soc*"))
    records = ascprof.records(dump, "calls")
    with pytest.warns(ascprof.IncompleteWarning, match="stars_soc"):
        assert list(records)
    assert [entry["file"].name for entry in records.take_damage()] == ["stars_soc.data.0.slice_0"]
    assert records.take_damage() == []


def test_sigint_terminates_command(job, tmp_path):
    dump = shutil.copytree(job / "rank0", tmp_path / "dump", ignore=shutil.ignore_patterns("end_*"))
    # A child inherits an ignored signal, as in a background job, but not a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [COMMAND, "records", dump, "--kind", "steps", "--follow"],
        stdout=subprocess.PIPE,
    ) as command:
        try:
            assert command.stdout.readline()
            command.send_signal(signal.SIGINT)
            assert command.wait(30) == -signal.SIGINT
        finally:
            command.kill()
