"""Times the wheel's interfaces on one dump.

    python benches/python.py DUMP OP_SUMMARY_CSV [--runs N] [--ray RANKS]

It needs `ascprof[test]`. The time that msprof took to write the CSV file is not counted.
"""

import argparse
import io
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas
import polars
import pyarrow

import ascprof

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("ascprof")


def load_op_summary(dump: Path) -> ascprof.Table:
    return ascprof.open(dump).table("op_summary")


def link_dump(dump: Path, copy: Path) -> Path:
    """Creates `copy` as a writable dump that links to the result directories of `dump`."""
    copy.mkdir(parents=True, exist_ok=True)
    for directory in [*dump.glob("host"), *dump.glob("device_*")]:
        (copy / directory.name).symlink_to(directory)
    return copy


def run_ascprof(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


# Each case takes the dump, the CSV file and an empty output directory.
CASES: dict[str, Callable[[Path, Path, Path], object]] = {
    "op_summary to pandas": lambda dump, *_: load_op_summary(dump).to_pandas(),
    "pandas.read_csv": lambda _, csv, __: pandas.read_csv(csv),
    "the same, engine=pyarrow": lambda _, csv, __: pandas.read_csv(csv, engine="pyarrow"),
    "op_summary to pyarrow": lambda dump, *_: pyarrow.table(load_op_summary(dump)),
    "op_summary to polars": lambda dump, *_: polars.DataFrame(load_op_summary(dump)),
    "op_summary to DuckDB": lambda dump, *_: (
        duckdb.from_arrow(load_op_summary(dump)).count("*").fetchall()
    ),
    "summary": lambda dump, *_: ascprof.summary(dump),
    "export": lambda dump, _, output: ascprof.export(dump, output),
    "export, Parquet": lambda dump, _, output: ascprof.export(dump, output, formats="parquet"),
    "the command": lambda dump, _, output: run_ascprof("export", dump, "-o", output),
    "msprof's flags": lambda dump, _, output: run_ascprof(
        "--export=on", f"--output={link_dump(dump, output)}"
    ),
}


def time_call(work: Callable[[Path], object]) -> float:
    """Returns the seconds that `work` takes when called with an empty output directory."""
    with TemporaryDirectory() as output:
        start = time.perf_counter()
        _result = work(Path(output))
        return time.perf_counter() - start


def time_case(name: str, dump: Path, csv: Path) -> tuple[float, float]:
    """Returns the time of a case's first call in this process, and the median of three more."""
    # Load small inputs first, to trigger the imports that pandas defers.
    load_op_summary(ROOT / "std-adapter/sample").to_pandas()
    pandas.read_csv(io.StringIO("a,b\n1,x"))
    first, *later = (time_call(partial(CASES[name], dump, csv)) for _ in range(4))
    return first, statistics.median(later)


def time_cases(names: list[str], dump: Path, csv: Path, runs: int) -> None:
    # Each case runs in a separate process, so that it reuses no memory of another. Cases are
    # interleaved, so that other load on the machine affects all of them equally.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rounds = [[pool.apply(time_case, (name, dump, csv)) for name in names] for _ in range(runs)]
    print("| Case | First call | Later calls |\n| --- | --: | --: |")
    for name, times in zip(names, zip(*rounds)):
        first, later = map(statistics.median, zip(*times))
        print(f"| {name} | {first * 1e3:.0f} ms | {later * 1e3:.0f} ms |")


def time_ray(dump: Path, ranks: int, runs: int) -> None:
    """Times the export of `ranks` links to `dump`: on two Ray nodes, and then in this process."""
    sys.path.append(str(ROOT / "std-adapter/python/tests"))
    import loopback

    import ascprof.ray

    with TemporaryDirectory() as root:
        disks = [Path(root, name) for name in ("a", "b")]
        for rank in range(ranks):
            link_dump(dump, disks[rank % 2] / f"job/rank{rank}")
        with loopback.cluster(disks):
            cases = {
                "Ray, two nodes of one CPU": partial(ascprof.ray.export, loopback.OWN_DISK / "job"),
                "One process, two threads": partial(ascprof.export, root, threads=2),
            }
            print(f"\n| {ranks} dumps to Parquet | Time |\n| --- | --: |")
            for name, export in cases.items():
                times = [time_call(partial(export, formats="parquet")) for _ in range(runs)]
                print(f"| {name} | {statistics.median(times):.2f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--case", default="", help="only the cases whose name contains this")
    parser.add_argument("--ray", type=int, metavar="RANKS", help="also time a job of this size")
    args = parser.parse_args()
    (dump,) = ascprof.find(args.dump.resolve())
    print(f"Medians of {args.runs} runs; {os.cpu_count()} cores; pandas {pandas.__version__}\n")
    time_cases([name for name in CASES if args.case in name], dump, args.csv, args.runs)
    if args.ray:
        time_ray(dump, args.ray, args.runs)


if __name__ == "__main__":
    main()
