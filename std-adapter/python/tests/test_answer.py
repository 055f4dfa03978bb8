"""`diff` and `report`."""

import pytest
from conftest import synthesize_dump

import ascprof


@pytest.fixture(scope="module")
def even_job(tmp_path_factory):
    root = tmp_path_factory.mktemp("even_job")
    for rank in range(4):
        synthesize_dump("training", root, f"--ranks 4 --steps 4 --rank {rank}")
    return root


def test_diff_names_slower_rank(even_job, job):
    result = ascprof.diff(even_job, job, threshold=20, markdown=True)
    assert [rank["rank"] for rank in result["slower_ranks"]] == [2]
    assert "rank 2 computing +25.0%" in result["regressions"]
    assert "- `rank 2 computing` +25.0%" in result["markdown"]


def test_diff_takes_several_runs_and_options(job):
    result = ascprof.diff(job, job, job, threshold=0, kernel="MatMulV2$")
    assert result["regressions"] == []
    assert [len(diff["op_types"]) for diff in result["diffs"]] == [1, 1]


def test_diff_rejects_invalid_arguments(job, tmp_path):
    with pytest.raises(ValueError, match="threshold"):
        ascprof.diff(job, job, threshold=float("nan"))
    with pytest.raises(ascprof.Error, match="absent"):
        ascprof.diff(job, tmp_path / "absent")


def test_report_writes_page_and_keeps_other_files(job, tmp_path):
    output = ascprof.report(job, tmp_path / "job.html")
    assert "rank 2" in output.read_text(encoding="utf-8")
    notes = tmp_path / "notes.txt"
    notes.write_text("notes")
    with pytest.raises(ascprof.Error):
        ascprof.report(job, notes)
    assert notes.read_text() == "notes"
