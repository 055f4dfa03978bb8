"""The diff and the report."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._report import build_report
from ._types import DumpResult, StrPath, SummaryOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def diff(
    before: StrPath,
    after: StrPath,
    *more: StrPath,
    threshold: float | None = None,
    markdown: bool = False,
    top: int = 5,
    threads: int | None = None,
    **options: Unpack[SummaryOptions],
) -> dict[str, Any]:
    """Compares each run with `before`, as `ascprof diff --json` does.

    With `threshold` in percent, the key `regressions` describes each time that exceeds it. With
    `markdown`, the key `markdown` has the text of `--markdown`, with `top` rows in each list.
    """
    if threshold is not None and not 0 <= threshold < math.inf:
        raise ValueError(f"threshold must be a finite number, 0 or more, not {threshold!r}")
    paths = [before, after, *more]
    summary_lists = []
    for path in paths:
        results = _native.process_dumps(path, None, threads, False, True, **options)
        summary_lists.append(_take_summaries(results))
        build_report(results)
    return _native.compare_runs(paths, summary_lists, threshold, top if markdown else None)


def report(
    path: StrPath,
    output: StrPath = "ascprof-report.html",
    *,
    threads: int | None = None,
    **options: Unpack[SummaryOptions],
) -> Path:
    """Writes the HTML report of everything at or under `path`, and returns `output`."""
    results = _native.process_dumps(path, None, threads, False, True, **options)
    summaries = _take_summaries(results)
    build_report(results)
    _native.write_report(summaries, Path(path).absolute().name, output)
    return Path(output)


def _take_summaries(results: list[DumpResult]) -> list[Any]:
    """Removes the summaries from `results`, so that `build_report` does not merge them."""
    return [result.pop("summary") for result in results if "summary" in result]
