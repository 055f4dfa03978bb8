"""Combines the results for the dumps of a job."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _native
from ._types import Damage, DumpResult


class IncompleteWarning(UserWarning):
    """A result was produced, but part of the input was lost or unreadable."""


@dataclass(frozen=True)
class Failure:
    """A dump that failed. `path` is the affected file if the dump could not be opened."""

    path: Path
    rank: int | None
    error: Exception


@dataclass(frozen=True)
class Report:
    """The result of processing all dumps under a path."""

    files: list[Path]
    damage: list[Damage]
    failures: list[Failure]
    summary: dict[str, Any] = field(repr=False)
    """The merged summary of the dumps that did not fail; empty if no summary was requested."""


def warn_of_damage(damage: Sequence[Damage], stacklevel: int) -> None:
    if damage:
        message = "{file}: at byte {offset}: {loss}: {count}".format(**damage[0])
        suffix = f" (and {len(damage) - 1} more)" if len(damage) > 1 else ""
        warnings.warn(message + suffix, IncompleteWarning, stacklevel=stacklevel + 1)


def build_report(results: Sequence[DumpResult]) -> Report:
    """Raises if every dump failed. Otherwise warns the API's caller about damage and failures."""
    successes = []
    failures = []
    for result in results:
        if "error" in result:
            failures.append(Failure(result["path"], result["rank"], result["error"]))
        else:
            successes.append(result)
    if not successes:
        raise failures[0].error
    damage = [entry for result in successes for entry in result["damage"]]
    warn_of_damage(damage, stacklevel=3)
    for failure in failures:
        rank_prefix = "" if failure.rank is None else f"rank {failure.rank}: "
        warnings.warn(f"skipped {rank_prefix}{failure.error}", IncompleteWarning, stacklevel=3)
    summaries = [result["summary"] for result in successes if result.get("summary") is not None]
    return Report(
        files=[file for result in successes for file in result.get("files", [])],
        damage=damage,
        failures=failures,
        summary=_native.merge_summaries(summaries) if summaries else {},
    )
