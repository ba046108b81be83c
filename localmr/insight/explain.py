"""Prints each step of a traced run as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localmr.errors import UsageError
from localmr.insight.tracing import Call, Pair, StageTrace
from localmr.system.terminal import printable

MARK = "▶"
Line = tuple[object, bool, Sequence[object]]
"""The section of its table that it is in, whether it is followed, and its cells."""


def print_table(
    console: Console, title: str, headings: Sequence[str], lines: Iterable[Line]
) -> None:
    table = Table(box=box.SQUARE)
    rows = list(lines)
    marked = any(followed for _, followed, _ in rows)
    for heading in [""] * marked + list(headings):
        table.add_column(heading, overflow="fold")
    for _, section in groupby(rows, lambda line: line[0]):
        for _, followed, cells in section:
            texts = [MARK * followed] * marked + [printable(str(cell)) for cell in cells]
            table.add_row(*map(Text, texts), style="bold yellow" if followed else None)
        table.add_section()
    console.print(Text(f"\n{title}", "bold"), table)


class _Follower:
    """Identical pairs keep their order, so the nth in one step is the nth in the next."""

    def __init__(self, trace: StageTrace, call: Call | None) -> None:
        self.call = call
        self._by_key = trace.stage.program.combines
        self._wanted: set[tuple[Pair, int]] = set()
        seen: Counter[Pair] = Counter()
        for other in trace.map_calls:
            for pair in other.yielded:
                seen[pair] += 1
                if other is call:
                    self._wanted.add((pair, seen[pair]))

    def marks(self, pairs: Iterable[Pair]) -> list[bool]:
        if self._by_key:  # A combiner may have added the record to others with its key.
            keys = {pair.key for pair, _ in self._wanted}
            return [pair.key in keys for pair in pairs]
        seen: Counter[Pair] = Counter()
        marks = []
        for pair in pairs:
            seen[pair] += 1
            marks.append((pair, seen[pair]) in self._wanted)
        return marks


def _map_lines(trace: StageTrace, follower: _Follower) -> Iterable[Line]:
    blank = ("", "") if trace.stage.reduces else ("",)
    for call in trace.map_calls:
        for position, item in enumerate(call.yielded or [blank]):
            lead = ("", "") if position else (call.task, call.given)
            yield (
                call.task,
                call is follower.call,
                (*lead, *((item,) if type(item) is str else item)),
            )


def _group_lines(trace: StageTrace, marks: list[bool]) -> Iterable[Line]:
    groups: list[tuple[int, list[Pair], list[bool]]] = []
    for (partition, pair, begins_group), mark in zip(trace.merged, marks, strict=True):
        if begins_group:
            groups.append((partition, [], []))
        groups[-1][1].append(pair)
        groups[-1][2].append(mark)
    calls = [call for call in trace.reduce_calls if not call.is_hook]
    for number, (partition, pairs, followed) in enumerate(groups):
        yielded = "\n".join(calls[number].yielded) if calls else ""
        values = "\n".join(pair.value for pair in pairs)
        yield number, any(followed), (partition, pairs[0].key, values, yielded)


def print_stage(console: Console, trace: StageTrace, followed: Call | None) -> None:
    follower, stage = _Follower(trace, followed), trace.stage
    splits = (
        (
            number,
            False,
            (number, piece.source.name.rpartition("/samples/")[2], piece.start, piece.end),
        )
        for number, split in enumerate(stage.splits)
        for piece in split
    )
    print_table(console, "Splits: each map reads its own", ("map", "input", "from", "to"), splits)
    headings = ("map", "record", *(("key", "value") if stage.reduces else ("row",)))
    print_table(console, "Map output: in input order", headings, _map_lines(trace, follower))
    if stage.reduces:
        marks = follower.marks(spilled.pair for spilled in trace.spilled)
        lines = (
            (
                row[:3],
                mark,
                (*row[:2], "any" if row.partition is None else row.partition, *row.pair),
            )
            for row, mark in zip(trace.spilled, marks, strict=True)
        )
        title = f"Spills: partitioned, sorted{' and combined' * stage.program.combines} by each map"
        print_table(console, title, ("map", "spill", "partition", "key", "value"), lines)
        marks = follower.marks(merged.pair for merged in trace.merged)
        merge = (
            (row.partition, mark, (row.partition, *row.pair, "new group" * row.begins_group))
            for row, mark in zip(trace.merged, marks, strict=True)
        )
        title = "Merge: each reducer's segments as one sorted run"
        print_table(console, title, ("partition", "key", "value", "boundary"), merge)
        headings = ("partition", "first key", "values", "the reducer yields")
        print_table(console, "Groups: one reducer call each", headings, _group_lines(trace, marks))
    output = ((part, False, (part, row)) for part, row in trace.output)
    print_table(console, "Output", ("part", "row"), output)


def print_traces(console: Console, traces: Sequence[StageTrace], follow: str | None) -> None:
    followed = None
    if follow is not None:
        wanted = repr(follow)[1:-1]
        calls = (
            call for call in traces[0].map_calls if wanted in call.given or follow in call.given
        )
        followed = next(calls, None)
        if followed is None:
            raise UsageError(f"no input record holds {follow!r}")
        console.print(Text(printable(f"{MARK} follows the record {followed.given}")))
    for number, trace in enumerate(traces, 1):
        if len(traces) > 1:
            console.rule(f"stage {number}")
        print_stage(console, trace, followed)


def print_comparison(console: Console, right: StageTrace, wrong: StageTrace, omission: str) -> None:
    rows = [[row for _, row in trace.output] for trace in (right, wrong)]
    if rows[0] == rows[1] or (omission == "partitioner" and sorted(rows[0]) == sorted(rows[1])):
        console.print(f"\nWithout its {omission}, this job gives the same rows on this input.")
        return
    sides = ["\n".join(f"{part}: {row}" for part, row in trace.output) for trace in (right, wrong)]
    headings = ("right (part: row)", f"without the {omission}")
    print_table(console, f"The wrong answer without the {omission}", headings, [(0, False, sides)])
