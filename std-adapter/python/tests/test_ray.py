"""A cluster of two nodes on loopback."""

import os
import shutil

import pytest
from loopback import OWN_DISK, cluster, ray

import ascprof
import ascprof.ray

NODE_LOCAL_JOB = OWN_DISK / "job"


@pytest.fixture(scope="module", autouse=True)
def two_nodes(job, tmp_path_factory):
    disks = [tmp_path_factory.mktemp("node") for _ in range(2)]
    for rank in range(4):
        shutil.copytree(job / f"rank{rank}", disks[rank // 2] / f"job/rank{rank}")
    with cluster(disks):
        yield


def read_outputs(report, root):
    return {file.relative_to(root): file.read_bytes() for file in report.files}


def test_cluster_export_equals_local_export(job, tmp_path, monkeypatch):
    cluster_report = ascprof.ray.export(
        NODE_LOCAL_JOB, tmp_path / "cluster_report", formats="parquet"
    )
    shutil.copytree(job, tmp_path / "job")
    monkeypatch.chdir(tmp_path)
    local_report = ascprof.export(NODE_LOCAL_JOB, tmp_path / "local_report", formats="parquet")
    assert cluster_report.summary == ascprof.summary(NODE_LOCAL_JOB)
    assert read_outputs(cluster_report, tmp_path / "cluster_report") == read_outputs(
        local_report, tmp_path / "local_report"
    )


def test_reports_failed_rank_and_counts_shared_dumps_once(job, tmp_path):
    (tmp_path / "rank1").touch()
    with pytest.warns(ascprof.IncompleteWarning, match="rank 1"):
        report = ascprof.ray.export(job, tmp_path, formats="csv")
    assert [(failure.rank, failure.path) for failure in report.failures] == [(1, job / "rank1")]
    assert report.summary == ascprof.summary(job, rank=[0, 2, 3])


def test_retries_task_after_worker_exit(job, tmp_path, monkeypatch):
    marker = tmp_path / "died"

    @ray.remote
    def exit_on_first_attempt(path, *_):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return ascprof._native.process_dumps(path, None, 1, False, True)

    monkeypatch.setattr(ascprof.ray, "_process_dump", exit_on_first_attempt)
    assert len(ascprof.ray.summary(NODE_LOCAL_JOB, rank=3).summary["ranks"]) == 1
    assert marker.exists()
    marker.unlink()
    with pytest.raises(ascprof.Error, match="rank3"):
        ascprof.ray.summary(NODE_LOCAL_JOB, rank=3, retries=0)


@pytest.mark.parametrize("is_archived", [False, True])
def test_summarizes_exported_files(exported_job, tmp_path, is_archived):
    path = exported_job
    if is_archived:
        path = shutil.make_archive(str(tmp_path / "job"), "gztar", exported_job)
    summary = ascprof.ray.summary(path, skip=1).summary
    assert len(summary["ranks"]) == 4
    assert summary == ascprof.summary(path, skip=1)


def test_raises_when_no_node_has_dump(tmp_path):
    with pytest.raises(ascprof.Error, match="no profiler dump"):
        ascprof.ray.summary(tmp_path)
