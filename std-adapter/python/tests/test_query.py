"""Exported files as input, job-wide tables, SQL and the options of a summary."""

import json
import shutil
import signal
import subprocess
import sys

import pyarrow
import pytest

import ascprof

COMMON_TABLES = ["kernels", "collectives", "steps", "api_calls", "torch_ops"]


def test_opens_one_rank_of_job(job):
    assert ascprof.open(job, rank=2).path == job / "rank2"
    with pytest.raises(ascprof.Error, match="ranks: 0, 1, 2, 3"):
        ascprof.open(job)


@pytest.mark.parametrize("name", COMMON_TABLES)
def test_job_table_concatenates_tables_of_ranks(job, name):
    tables = [pyarrow.table(ascprof.open(job, rank=rank).table(name)) for rank in range(4)]
    assert pyarrow.table(ascprof.table(job, name)).equals(pyarrow.concat_tables(tables))


def test_export_has_tables_of_its_dump(job, exported_job):
    raw = ascprof.open(job / "rank1")
    exported = ascprof.open(exported_job / "rank1")
    assert {"op_summary", "TASK", *COMMON_TABLES} <= set(exported.tables())
    for name, column in [("kernels", "start_ns"), ("op_summary", "Task Duration(ns)")]:
        expected = pyarrow.table(raw.table(name))[column]
        assert pyarrow.table(exported.table(name))[column].equals(expected)
    assert set(exported.select(steps=2).table("kernels").to_pandas()["step"]) == {2}
    assert exported.info()["exported_files"]
    with pytest.raises(ascprof.Error, match="nothing is selected"):
        exported.select(device=9)
    with pytest.raises(ascprof.Error, match="needs `output`"):
        exported.export(formats="parquet")


def test_query_reads_archive_with_selection(job, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "job"), "zip", job)
    sql = "SELECT rank, start_ns, source, 0.5 AS ratio FROM steps"
    (row,) = pyarrow.table(ascprof.query(archive, sql, rank=3, steps=2)).to_pylist()
    steps = ascprof.open(job, rank=3, steps=2).table("steps").to_pandas()
    assert row == {"rank": 3, "start_ns": steps["start_ns"][0], "source": "marks", "ratio": 0.5}


def test_query_raises_for_invalid_sql_and_warns_of_damage(job, tmp_path):
    with pytest.raises(ascprof.Error, match="no such table.*op_summary"):
        ascprof.query(job, "SELECT * FROM absent")
    dump = shutil.copytree(job / "rank0", tmp_path / "dump")
    file = next(dump.glob("device_*/data/stars_soc.data*slice_0"))
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.warns(ascprof.IncompleteWarning, match="stars_soc"):
        assert len(ascprof.table(dump, "kernels")) > 0


def test_signal_handler_interrupts_query(sample):
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            ascprof.query(sample, sql)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)


@pytest.mark.parametrize("fixture", ["job", "exported_job"])
def test_summary_takes_options_of_command(fixture, request):
    path = request.getfixturevalue(fixture) / "rank0"
    options = {"kernel": "Mat", "skip": 1, "peak_tflops": 100, "peak_bandwidth": 900}
    options["step_at"] = "MatMul"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "ascprof", "summary", path, "--json", *flags]
    summary = ascprof.summary(path, **options)
    assert json.loads(json.dumps(summary)) == json.loads(subprocess.check_output(command))
    assert summary == ascprof.open(path).summary(**options) != ascprof.summary(path)


@pytest.mark.parametrize(
    "options",
    [{"kernel": "("}, {"step_at": "("}, {"skip": -1}, {"peak_tflops": 0}, {"peak_bandwidth": -1}],
)
def test_summary_rejects_invalid_option(sample, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ascprof.summary(sample, **options)
