"""Reads raw dumps and exported files of the Ascend NPU profiler, without CANN.

    frame = ascprof.open("PROF_000001_...").table("op_summary").to_pandas()

Processing runs in Rust, on threads, without the GIL and without child processes.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from . import _native
from ._answer import diff, report
from ._native import Error, Profile, Records, Table
from ._report import Failure, IncompleteWarning, Report, build_report, warn_of_damage
from ._types import Damage, Options, Selection, StrPath, SummaryOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__version__ = _native.VERSION
__all__ = [
    "Damage",
    "Error",
    "Failure",
    "IncompleteWarning",
    "Options",
    "Profile",
    "Records",
    "Report",
    "Selection",
    "SummaryOptions",
    "Table",
    "analyse",
    "diff",
    "export",
    "find",
    "open",
    "query",
    "records",
    "report",
    "summary",
    "table",
]

_EXPORT_TYPES = {"text": ["csv", "timeline"], "db": ["db"]}


def open(path: StrPath, *, threads: int | None = None, **selection: Unpack[Selection]) -> Profile:
    """Reads the only dump or export at or under `path` that has the selected rank and device."""
    profile = Profile(path, threads, **selection)
    warn_of_damage(profile.damage, stacklevel=2)
    return profile


def find(path: StrPath, *, rank: int | Sequence[int] | None = None) -> list[Path]:
    """Returns the sorted paths of the dumps and exports at or under `path`."""
    dumps = _native.list_dumps(path, rank=rank)
    for dump in dumps:
        if "error" in dump:
            raise dump["error"]
    return [dump["path"] for dump in dumps]


def export(
    path: StrPath,
    output: StrPath | None = None,
    *,
    threads: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Exports every dump at or under `path` into `output` (default: the dump itself)."""
    return build_report(_native.process_dumps(path, output, threads, True, False, **options))


def summary(
    path: StrPath, *, threads: int | None = None, **options: Unpack[SummaryOptions]
) -> dict[str, Any]:
    """Summarizes the dumps and exports at or under `path`, as `ascprof summary --json` does."""
    results = _native.process_dumps(path, None, threads, False, True, **options)
    return build_report(results).summary


def query(
    path: StrPath, sql: str, *, threads: int | None = None, **selection: Unpack[Selection]
) -> Table:
    """Runs the read-only SQLite statement `sql` over the dumps and exports at or under `path`."""
    rows, results = _native.run_query(path, sql, "query", threads, **selection)
    build_report(results)
    return cast(Table, rows)


def table(
    path: StrPath, name: str, *, threads: int | None = None, **selection: Unpack[Selection]
) -> Table:
    """Returns the rows of the table `name` from all dumps and exports at or under `path`."""
    identifier = ".".join('"' + part.replace('"', '""') + '"' for part in name.split("."))
    sql = f"SELECT * FROM {identifier}"
    rows, results = _native.run_query(path, sql, name, threads, **selection)
    build_report(results)
    return cast(Table, rows)


def records(
    path: StrPath, kind: str = "kernels", *, follow: bool = False, patience: float | None = None
) -> Records:
    """Returns an iterator over the decoded records of `kind`.

    With `follow`, it waits for the dump and for more records until the collection ends. `patience`
    is the timeout in seconds for the name and counters of a kernel.
    """
    return Records(path, kind, follow, patience)


def analyse(
    profiler_path: StrPath,
    max_process_number: int | None = None,
    export_type: str | Sequence[str] | None = None,
) -> Report:
    """Replaces `torch_npu.profiler.profiler.analyse`, using threads instead of processes.

    Without `export_type`, each capture gets the types that its `profiler_info.json` records.
    """
    types = [export_type] if isinstance(export_type, str) else export_type
    if types and not set(types) <= set(_EXPORT_TYPES):
        raise ValueError(f"export_type takes 'text' and 'db', not {export_type!r}")
    threads = min(max_process_number, os.cpu_count() or 1) if max_process_number else None
    results = []
    for path, path_types in [(profiler_path, types)] if types else _plan_exports(profiler_path):
        formats = [name for type_name in path_types for name in _EXPORT_TYPES[type_name]]
        results += _native.process_dumps(path, None, threads, True, False, formats=formats)
    return build_report(results)


def _plan_exports(root: StrPath) -> list[tuple[StrPath, Sequence[str]]]:
    """Pairs paths with export types. Dumps with equal types are exported together, in parallel."""
    dumps = _native.list_dumps(root)
    types = {
        dump["path"]: _read_export_types(dump["path"]) for dump in dumps if "error" not in dump
    }
    distinct_types = set(types.values())
    if len(distinct_types) <= 1:
        return [(root, next(iter(distinct_types), ("text",)))]
    return [(dump["path"], types.get(dump["path"], ("text",))) for dump in dumps]


def _read_export_types(dump: Path) -> tuple[str, ...]:
    """Returns the export types of a capture, or all types if `dump` has no `profiler_info.json`."""
    info_path = min(dump.glob("profiler_info*.json"), default=None)
    if info_path is None or not info_path.is_file():
        return tuple(_EXPORT_TYPES)
    try:
        value = json.loads(info_path.read_bytes())["config"]["experimental_config"]["_export_type"]
        types = {value} if isinstance(value, str) else set(value)
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        types = set()
    # torch_npu replaces an absent or invalid value by "text".
    return tuple(sorted(types)) if types and types <= set(_EXPORT_TYPES) else ("text",)
