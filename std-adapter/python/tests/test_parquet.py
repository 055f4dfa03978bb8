import re
from pathlib import Path

import duckdb
import pytest

import ascprof

DOCUMENT_PATH = Path(__file__).parents[3] / "docs/parquet.md"


def run_documented_queries(path):
    ascprof.export(path, "out", formats="parquet")
    queries = re.findall(r"```sql\n(.*?)```", DOCUMENT_PATH.read_text(), re.DOTALL)
    return [duckdb.sql(query).fetchall() for query in queries]


@pytest.mark.parametrize("fixture", ["job", "torch_job", "exported_torch_job"])
def test_documented_queries_return_expected_rows(fixture, job, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    types, ranks, kernels = run_documented_queries(request.getfixturevalue(fixture))

    name, run_count, total_ms = types[0]
    frames = [ascprof.open(dump).table("op_summary").to_pandas() for dump in ascprof.find(job)]
    times = [ns for ops in frames for ns in ops["Task Duration(ns)"][ops["OP Type"] == name]]
    assert (run_count, total_ms) == (len(times), pytest.approx(sum(times) / 1e6))
    assert len(ranks) == 4
    assert ranks[0][0] == min(ranks, key=lambda row: row[2])[0] == 2
    assert kernels[0][2] == 2 and kernels[0][3] > 1.1
