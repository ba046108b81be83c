"""Progress while a command's job runs, and the summary when it has."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from localmr.history.events import Observer
from localmr.insight.progress import show_progress
from localmr.insight.summary import summary
from localmr.result import Result
from localmr.system.terminal import remark


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")


def watch(run: Callable[[Observer | None], Result], quiet: bool) -> Result:
    if quiet:
        return run(None)
    with show_progress() as observer:
        return run(observer)


def summarize(result: Result, quiet: bool, *, counters: bool = True) -> None:
    if not quiet:
        remark(summary(result, counters))
    if result.spills:
        remark(f"The spills are kept in {result.spills}")
