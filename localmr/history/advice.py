"""One line on what cost a run most, if anything did."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from localmr.history.attempts import AttemptRecord, winners
from localmr.history.events import HistoryEvent
from localmr.plan.messages import REDUCE

_RECORDS_THAT_MATTER = 1000
_RECORDS = "REDUCE_INPUT_RECORDS"


def _skew(reduces: list[AttemptRecord]) -> Iterator[str]:
    total = sum(attempt.counter(_RECORDS) for attempt in reduces)
    if len(reduces) < 2 or total < _RECORDS_THAT_MATTER:
        return
    fullest = max(reduces, key=lambda attempt: attempt.counter(_RECORDS))
    share = fullest.counter(_RECORDS) / total
    if share > min(0.75, 2 / len(reduces)):
        key, size = fullest.ended["largest_groups"][0]
        cure = "A combiner, or a key that divides that group,"
        yield (
            f"partition {fullest.id.task.number} got {share:.0%} of the records; the group of "
            f"{key} alone is {size / total:.0%}. "
            f"{cure if size / total > share / 2 else 'total_order, or another partitioner,'} "
            "would share the work out."
        )


def _all_advice(attempts: list[AttemptRecord], own_keys: bool) -> Iterator[str]:
    read, given = (
        any(attempt.counter(name) for attempt in attempts)
        for name in ("MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS")
    )
    if read and not given:
        yield "the mapper gave nothing for any record, so the output is empty."
    for _, stage in groupby(attempts, lambda attempt: attempt.stage):
        yield from _skew([attempt for attempt in stage if attempt.kind == REDUCE])
    passes = max((attempt.ended.get("merge_passes", 0) for attempt in attempts), default=0)
    if passes > 1:
        yield (
            f"a reducer needed {passes} merge passes. More --memory (or a larger --spill-buffer "
            "and --fan-in) would save rewriting its input."
        )
    slow = [attempt for attempt in attempts if own_keys and "slow_key_types" in attempt.ended]
    if sum(attempt.counter("MAP_OUTPUT_RECORDS") for attempt in slow) >= _RECORDS_THAT_MATTER:
        yield (
            f"keys of type {' and '.join(slow[0].ended['slow_key_types'])} were compared in "
            "Python. Keys of str, bytes, numbers, dates or tuples of those, or a sort_by that "
            "gives such, sort many times faster."
        )


def advice(events: Sequence[HistoryEvent]) -> str | None:
    return next(_all_advice(winners(events), events[0].get("job") != "sort"), None)
