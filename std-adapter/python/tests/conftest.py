import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import ascprof

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def sample():
    return ROOT / "std-adapter/sample"


def synthesize_dump(scenario, parent, options):
    synth = os.environ.get("ASCPROF_SYNTH", ROOT / "target/debug/synth")
    stdout = subprocess.check_output([synth, scenario, parent, *options.split()], text=True)
    return Path(stdout.strip())


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """Four ranks, in `rank0` to `rank3`. Rank 2 is the straggler."""
    job = tmp_path_factory.mktemp("job")
    for rank in range(4):
        dump = synthesize_dump("training", job, f"--ranks 4 --slow-rank 2 --steps 4 --rank {rank}")
        dump.rename(job / f"rank{rank}")
    return job


@pytest.fixture(scope="session")
def exported_job(job, tmp_path_factory):
    """The CSV files, timelines and databases of `job`, without its raw data."""
    output = tmp_path_factory.mktemp("exported_job")
    ascprof.export(job, output)
    return output


@pytest.fixture(scope="session")
def torch_job(job, tmp_path_factory):
    """The dumps of `job`, each in a PyTorch capture."""
    root = tmp_path_factory.mktemp("torch_job")
    for rank in range(4):
        capture = root / f"rank{rank}_ascend_pt"
        shutil.copytree(job / f"rank{rank}", capture / "PROF_000001")
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
    return root


@pytest.fixture(scope="session")
def exported_torch_job(torch_job, tmp_path_factory):
    output = tmp_path_factory.mktemp("exported_torch_job")
    ascprof.export(torch_job, output)
    return output


@pytest.fixture
def large_dump(tmp_path):
    """A dump whose files are large enough to be mapped, and whose tables have many batches."""
    return synthesize_dump("training", tmp_path, "--ranks 4 --steps 40 --layers 20")


@pytest.fixture
def graph_dump(tmp_path):
    """A dump with so few bytes per task that `TASK_PMU_INFO` is a large table."""
    return synthesize_dump("graph", tmp_path, "--platform 15 --steps 200")
