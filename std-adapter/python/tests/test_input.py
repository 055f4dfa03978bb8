"""Archives, and files that change while a profile is open."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import ascprof


def test_reads_archive_and_requires_output_directory(sample, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "capture"), "gztar", sample)
    profile = ascprof.open(archive)
    assert profile.summary()["kernels"] == ascprof.open(sample).summary()["kernels"]
    with pytest.raises(ascprof.Error, match="cannot write into an archive"):
        profile.export()
    assert profile.export(tmp_path / "output")


@pytest.mark.parametrize("has_markers", [True, False])
def test_raises_error_after_slices_are_truncated(large_dump, has_markers):
    if not has_markers:
        for path in large_dump.rglob("*.done"):
            path.unlink()
    profile = ascprof.open(large_dump)
    table = profile.table("op_summary")
    for path in large_dump.rglob("*.slice_0"):
        os.truncate(path, 0)
    for operation in [profile.summary, profile.export, table.to_pandas]:
        with pytest.raises(ascprof.Error, match="was truncated"):
            operation()


def run_script(script, dump):
    return subprocess.run(
        [sys.executable, "-c", script, dump], capture_output=True, text=True, check=False
    )


def test_forwards_sigbus_to_earlier_handler(large_dump):
    script = """
import ascprof, signal, sys
signal.signal(signal.SIGBUS, lambda *_: print("handled"))
profile = ascprof.open(sys.argv[1])
signal.raise_signal(signal.SIGBUS)
"""
    assert run_script(script, large_dump).stdout == "handled\n"


def test_terminates_on_fault_in_foreign_map(large_dump):
    script = """
import ascprof, mmap, sys, tempfile
profile = ascprof.open(sys.argv[1])
file = tempfile.TemporaryFile()
file.truncate(8192)
pages = mmap.mmap(file.fileno(), 8192)
file.truncate(0)
pages[4096]
"""
    assert run_script(script, large_dump).returncode == -signal.SIGBUS
