"""Hadoop's MapReduce on one machine, in Python."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    raise ImportError(
        "localmr forks its workers, which Windows cannot do. "
        "Run it in WSL: https://learn.microsoft.com/windows/wsl/install"
    )

from localmr import spark as _spark  # noqa: F401 (It registers its engine.)
from localmr.errors import JobError, UsageError
from localmr.functions.batches import BatchMapper
from localmr.functions.values import Values
from localmr.job import Job, Pipeline
from localmr.keys.natural import register_comparator
from localmr.keys.raw import RawComparator, raw_key
from localmr.plan.context import TaskInfo, count, task
from localmr.plan.ordering import desc
from localmr.result import Result
from localmr.version import __version__ as __version__

if TYPE_CHECKING:
    from localmr.insight.check import CheckFailed, check
    from localmr.insight.progress import show_progress
    from localmr.sort.sorting import sort_table

_FEATURES = {
    "CheckFailed": "localmr.insight.check",
    "check": "localmr.insight.check",
    "show_progress": "localmr.insight.progress",
    "sort_table": "localmr.sort.sorting",
}


def __getattr__(name: str) -> Any:
    """Features are imported when they are first asked for, so that a plain job starts sooner."""
    if name not in _FEATURES:
        raise AttributeError(f"module 'localmr' has no attribute {name!r}")
    return getattr(importlib.import_module(_FEATURES[name]), name)


__all__ = [
    "BatchMapper",
    "CheckFailed",
    "Job",
    "JobError",
    "Pipeline",
    "RawComparator",
    "Result",
    "TaskInfo",
    "UsageError",
    "Values",
    "check",
    "count",
    "desc",
    "raw_key",
    "register_comparator",
    "show_progress",
    "sort_table",
    "task",
]
