"""The errors that users see, and the wording of failures in their own code."""

from __future__ import annotations

import functools
import reprlib
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, TracebackType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
MAX_RECORD_BYTES = 256 << 20


class JobError(Exception):
    """A job failed. It wrote no output."""

    history: Path | None = None
    """The folder that holds the failed run's history, if any task was started."""


class UsageError(JobError, ValueError):
    """A job or an option was refused before any work was done."""


class RecordError(JobError):
    """One record cannot be handled. `blaming` adds where it came from."""


class UserCodeError(JobError):
    """The job's own code raised. Two failures with one `signature` are the same failure."""

    def __init__(self, message: str, signature: str | None) -> None:
        super().__init__(message)
        self.signature = signature


class DamagedDataError(JobError):
    """Intermediate data is missing, cut short or altered."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
_brief.maxtuple = _brief.maxlist = _brief.maxdict = 12


def brief(value: object) -> str:
    """A repr short enough for a message."""
    return _brief.repr(value)


def is_engine_frame(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith("localmr.") and not module.startswith("localmr.examples")


def user_frames(error: BaseException) -> TracebackType | None:
    """The traceback from the first frame that is not localmr's."""
    frames = error.__traceback__
    while frames is not None and is_engine_frame(frames.tb_frame):
        frames = frames.tb_next
    return frames


def user_traceback(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, user_frames(error))).rstrip()


def user_code_error(role: str, where: str, error: BaseException) -> UserCodeError:
    cause = error.__cause__ if isinstance(error, RuntimeError) else None
    if isinstance(cause, StopIteration):
        error = cause
    verdict = "failed"
    if isinstance(error, StopIteration):
        verdict = "let StopIteration escape (give next() a default)"
    if isinstance(error, TypeError) and "'Values'" in str(error):
        error.add_note("The values are an iterator, to be read once. list(values) holds them all.")
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return UserCodeError(
        f"the {role} {verdict} {where}\n{user_traceback(error)}",
        f"{type(error).__name__} {origin.filename}:{origin.lineno}",
    )


@contextmanager
def blaming(role: str, where: Callable[[], str]) -> Iterator[None]:
    """Turn whatever the job's `role` raises into a JobError that says `where` it was."""
    try:
        yield
    except RecordError as error:
        raise JobError(f"the {role} {error}\n{where()}") from error
    except JobError:
        raise
    except (Exception, SystemExit) as error:
        raise user_code_error(role, where(), error) from error


def without_engine_frames(function: Callable[P, T]) -> Callable[P, T]:
    """A JobError's message says all; the engine's frames would only bury it."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except JobError as error:
            raise error.with_traceback(None) from error.__cause__

    return call
