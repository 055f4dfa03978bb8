"""Exports and summarizes a job on a Ray cluster. Each dump is read on a node that stores it.

Ray queues the tasks and retries those whose worker is lost. Raw data never crosses the network.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import _native
from ._native import Error
from ._report import Report, build_report
from ._types import DumpResult, JobOptions, StrPath, SummaryOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["export", "summary"]


def export(
    path: StrPath,
    output: StrPath | None = None,
    *,
    threads: int = 1,
    retries: int = 3,
    **options: Unpack[JobOptions],
) -> Report:
    """Exports the dumps that any node has at or under `path`, and merges their summaries.

    Each dump reserves `threads` CPUs, and is retried up to `retries` times if its worker dies.
    """
    return build_report(
        _ClusterJob(path, threads, retries, options).process_dumps(output, should_export=True)
    )


def summary(
    path: StrPath, *, threads: int = 1, retries: int = 3, **options: Unpack[SummaryOptions]
) -> Report:
    """Like `export`, but writes no files."""
    return build_report(
        _ClusterJob(path, threads, retries, cast(JobOptions, options)).process_dumps(
            None, should_export=False
        )
    )


@dataclass
class _ClusterDump:
    path: Path
    rank: int | None
    root: Path
    """The path to open. Exported files are grouped into ranks only within their whole job."""
    node_ids: list[str]
    """The nodes that store the dump and have not been tried."""
    output_directory: Path | None = None


class _ClusterJob:
    def __init__(self, root: StrPath, threads: int, retries: int, options: JobOptions) -> None:
        if threads < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")
        if not ray.is_initialized():
            # Without an address, Ray would start a new single-node cluster.
            ray.init(address="auto")
        self.root = Path(root).absolute()
        self.thread_count = threads
        self.max_retries = retries
        self.options = options
        self.cpu_counts: dict[str, float] = {}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["Alive"]:
                self.cpu_counts[node["NodeID"]] = node["Resources"].get("CPU", 0)

    def process_dumps(self, output: StrPath | None, should_export: bool) -> list[DumpResult]:
        dumps, results = self.discover_dumps()
        if output is not None:
            self.assign_output_directories(dumps, Path(output).absolute())
        while dumps:
            tasks = []
            for index, dump in enumerate(dumps):
                # Dumps that several nodes store are distributed round-robin.
                node_id = dump.node_ids.pop(index % len(dump.node_ids))
                tasks.append(self.submit_dump(dump, node_id, should_export))
            dumps_to_retry = []
            for dump, task in zip(dumps, tasks):
                try:
                    results += ray.get(task)
                except RayError as error:
                    if dump.node_ids and not isinstance(error, RayTaskError):
                        dumps_to_retry.append(dump)
                    else:
                        results.append(_create_failure(dump.path, dump.rank, error))
            dumps = dumps_to_retry
        return sorted(results, key=lambda result: result["path"])

    def discover_dumps(self) -> tuple[list[_ClusterDump], list[DumpResult]]:
        """Lists the dumps on every node. Returns those that can be opened, and the failures."""
        tasks = [
            self.submit_task(node_id, 0, _list_dumps, self.root, self.options)
            for node_id in self.cpu_counts
        ]
        dumps: dict[tuple[Path, str], _ClusterDump] = {}
        failures: dict[str, DumpResult] = {}
        listing_errors = []
        for node_id, task in zip(self.cpu_counts, tasks):
            try:
                results = ray.get(task)
            except RayTaskError as error:
                if not isinstance(error.cause, Error):
                    raise
                listing_errors.append(error.cause)
                continue
            except RayError as error:
                results = [_create_failure(self.root, None, error)]
            for result in results:
                if "error" in result:
                    failures[str(result["error"])] = result
                    continue
                key = (result["path"], result["identity"])
                root = result["path"] if result["is_dump"] else self.root
                dump = dumps.setdefault(key, _ClusterDump(result["path"], result["rank"], root, []))
                dump.node_ids.append(node_id)
        if not dumps and not failures:
            raise listing_errors[0]
        for dump in dumps.values():
            # A head node is often configured with no CPUs, to exclude it from scheduling.
            worker_ids = [node_id for node_id in dump.node_ids if self.cpu_counts[node_id]]
            dump.node_ids = worker_ids or dump.node_ids
        return [dumps[key] for key in sorted(dumps)], list(failures.values())

    def assign_output_directories(self, dumps: list[_ClusterDump], output_root: Path) -> None:
        """Assigns each dump the directory that a local export would use."""
        path_counts = Counter(dump.path for dump in dumps)
        for index, dump in enumerate(dumps):
            dump.output_directory = output_root
            if len(dumps) > 1 and dump.path.is_relative_to(self.root):
                dump.output_directory /= dump.path.relative_to(self.root)
            if path_counts[dump.path] > 1:
                dump.output_directory /= f"dump_{index}"

    def submit_dump(self, dump: _ClusterDump, node_id: str, should_export: bool) -> Any:
        cpu_count = min(self.thread_count, self.cpu_counts[node_id])
        arguments = (dump.path, dump.root, dump.output_directory, self.thread_count, should_export)
        return self.submit_task(node_id, cpu_count, _process_dump, *arguments, self.options)

    def submit_task(self, node_id: str, cpu_count: float, function: Any, *arguments: Any) -> Any:
        strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
        task = function.options(
            scheduling_strategy=strategy, num_cpus=cpu_count, max_retries=self.max_retries
        )
        return task.remote(*arguments)


@ray.remote
def _list_dumps(root: Path, options: JobOptions) -> list[DumpResult]:
    return _native.list_dumps(root, **options)


@ray.remote
def _process_dump(
    path: Path,
    root: Path,
    output: Path | None,
    threads: int,
    should_export: bool,
    options: JobOptions,
) -> list[DumpResult]:
    return _native.process_dumps(root, output, threads, should_export, True, path, **options)


def _create_failure(path: Path, rank: int | None, cause: RayError) -> DumpResult:
    error = Error(f"{path}: {cause.cause if isinstance(cause, RayTaskError) else cause}")
    error.path = path
    return {"path": path, "rank": rank, "error": error}
