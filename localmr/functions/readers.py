"""Tells, from the bytecode that is reading an iterator, whether it means to read all of it.

`sum(values)` and `list(islice(values, 3))` can both reach the end of a group. To read on after the
first is a second pass, which would be empty; after the second it is only the next step of one pass.
"""

from __future__ import annotations

import dis
import functools
import inspect
import os
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from localmr.errors import is_engine_frame

# Those of the standard library, and their usual names in other libraries.
_STEPPERS = frozenset(
    {"next", "__next__", "islice", "takewhile", "zip", "batched"}
    | {"take", "head", "first", "nth", "consume", "spy"}
)
_SEARCHES = frozenset({"any", "all"})
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_is_engine_file: dict[str, bool] = {}

Stack = list[tuple[CodeType, int]]
"""The code and instruction of each frame of job code, innermost first."""


def stack_from(frame: FrameType | None) -> Stack:
    """This runs for every watched group, so it only takes notes."""
    stack = []
    while frame is not None:
        code = frame.f_code
        is_engine = _is_engine_file.get(code.co_filename)
        if is_engine is None:
            is_engine = _is_engine_file[code.co_filename] = is_engine_frame(frame)
        if not is_engine:
            stack.append((code, frame.f_lasti))
        elif stack:
            break
        frame = frame.f_back
    return stack


class _Site(NamedTuple):
    """What one instruction is part of."""

    line: int
    names: frozenset[str]
    """The globals and attributes in its expression, and the functions that it is passed to."""
    loop: range
    """The offsets of the body, if the instruction begins or steps a `for` loop."""
    breaks: bool
    returns: bool
    first_branch: int
    """The offset from which that body may be skipped."""


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (number or 0 for number in step.positions or (0,) * 4)
    return (line, column), (end_line, end_column)


def _names_around(site: dis.Instruction, steps: Sequence[dis.Instruction]) -> frozenset[str]:
    start, end = _span(site)
    if not site.opname.startswith(("CALL", "PRECALL")):
        end = start  # The span of a loop may include its body.
    calls = [_span(step) for step in steps if step.opname.startswith("CALL")]
    callees = {first for first, last in calls if first <= start < last}
    return frozenset(
        step.argval
        for step in steps
        if step.opname.startswith("LOAD")
        and isinstance(step.argval, str)
        and step.opcode not in dis.hasconst
        and not step.opname.startswith("LOAD_FAST")
        and (start <= _span(step)[0] < end or _span(step)[0] in callees)
    )


@functools.lru_cache(maxsize=1024)
def _site(code: CodeType, offset: int) -> _Site:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    at = max(number for number, step in enumerate(steps) if step.offset <= offset)
    head = steps[at + (steps[at].opname == "GET_ITER")]
    loop = range(head.offset, head.argval) if head.opname == "FOR_ITER" else range(0)
    body = [step for step in steps if step.offset in loop[1:]]
    jumps = [step for step in body if step.opcode in dis.hasjrel]
    # A jump back to the head may land on the prefix that holds the high bits of its argument.
    leaves = any(not loop.start - 2 <= step.argval < loop.stop for step in jumps)
    repeats = any(step.argval <= loop.start for step in jumps)
    returns = any(step.opname.startswith("RETURN") for step in body)
    branches = [step.offset for step in jumps if "_IF_" in step.opname]
    return _Site(
        _span(steps[at])[0][0],
        _names_around(steps[at], steps),
        loop,
        leaves or (bool(loop) and not repeats),
        returns,
        min(branches, default=loop.stop),
    )


def _library_of(code: CodeType) -> str | None:
    _, installed, path = code.co_filename.rpartition("-packages" + os.sep)
    if installed:
        return path.partition(os.sep)[0]
    return "python" if code.co_filename.startswith((_STANDARD_LIBRARY, "<frozen")) else None


def own_frames(stack: Stack) -> Stack:
    """Without libraries' frames: `heapq.nlargest` reads all, though it does so in steps."""
    return [entry for entry in stack if _library_of(entry[0]) in (None, _library_of(stack[-1][0]))]


def _deciding_sites(stack: Stack) -> list[_Site]:
    """A generator reads only as far as it is asked to, so whoever asks it counts as well."""
    sites = []
    for code, offset in own_frames(stack):
        sites.append(_site(code, offset))
        if not code.co_flags & inspect.CO_GENERATOR:
            break
    return sites


def may_stop_early(stack: Stack) -> bool:
    sites, frames = _deciding_sites(stack), len(own_frames(stack))
    # After a return from the reducer itself, nothing could read on.
    return any(
        site.names & _STEPPERS or site.breaks or (site.returns and depth < frames)
        for depth, site in enumerate(sites, 1)
    )


def searches(stack: Stack) -> bool:
    return any(site.names & _SEARCHES for site in _deciding_sites(stack))


def only_names_the_iterator(stack: Stack) -> bool:
    return any("iter" in site.names for site in _deciding_sites(stack)[:1])


def is_in_a_branch_of(stack: Stack, looping: Stack) -> bool:
    """Does `stack` lie under an `if` in the body of the loop that `looping` is stepping?"""
    return any(
        code is loop_code and _site(code, head).first_branch < offset < _site(code, head).loop.stop
        for loop_code, head in looping
        for code, offset in stack
    )


def place_of(stack: Stack) -> str:
    for code, offset in own_frames(stack):
        return f"{code.co_filename}, line {_site(code, offset).line}"
    return "an unknown line"
