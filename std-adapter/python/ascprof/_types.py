"""The types of keyword arguments and dict results."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, Union

StrPath = Union[str, os.PathLike[str]]


class Selection(TypedDict, total=False):
    """The conditions that select a part of a run. All given conditions must hold."""

    model_id: int | None
    steps: int | tuple[int | None, int | None] | None
    step_at: str | None
    time: tuple[float | None, float | None] | None
    range: str | None
    device: int | Sequence[int] | None
    rank: int | Sequence[int] | None


class Options(Selection, total=False):
    """A selection and the options of an export."""

    formats: str | Sequence[str] | None
    gzip: bool
    split: int | None
    csv_rows: int | None
    reports: StrPath | None


class SummaryOptions(Selection, total=False):
    """A selection and the options of a summary."""

    kernel: str | None
    skip: int
    peak_tflops: float | None
    peak_bandwidth: float | None


class JobOptions(Options, SummaryOptions, total=False):
    """The options of an export that also returns a summary."""


class Damage(TypedDict):
    """All loss of one kind in one file. `offset` is that of the first occurrence."""

    file: Path
    offset: int
    loss: str
    count: int


class DumpResult(TypedDict, total=False):
    """The result for one dump. A failed dump has only `path`, `rank` and `error`."""

    path: Path
    rank: int | None
    error: Exception
    identity: str
    is_dump: bool
    files: list[Path]
    damage: list[Damage]
    summary: Any
