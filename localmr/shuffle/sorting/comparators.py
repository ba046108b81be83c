"""Comparisons that run Python: comparators, own `<`, and keys with no typed column."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from localmr.errors import JobError, blaming, brief, user_code_error, user_frames
from localmr.keys.natural import Comparator, has_plain_order, is_number, natural_key, sortable
from localmr.shuffle.sorting.flattening import SortColumn


def compare(a: Any, b: Any, comparator: Comparator | None = None) -> Any:
    """Negative, zero or positive. The one place where a failed comparison is explained."""
    try:
        if comparator is not None:
            return _checked(comparator(a, b), a, b)
        if type(a) is type(b) and has_plain_order(type(a)):
            return 0 if a == b else -1 if a < b else 1
        left, right = natural_key(a), natural_key(b)
        return 0 if left == right else -1 if left < right else 1
    except JobError as error:
        with blaming("comparator", lambda: f"on the keys {brief(a)} and {brief(b)}"):
            raise error
    except RecursionError:
        raise JobError(f"the key {brief(a)} is nested too deeply to compare") from None
    except Exception as error:
        both = f"{brief(a)} and {brief(b)}"
        if comparator is not None or user_frames(error):
            raise user_code_error("comparator", f"on the keys {both}", error) from error
        raise JobError(
            f"the keys {both} cannot be compared: {error}\n"
            "Yield keys of one type, or state their order with sort_by or sort_comparator."
        ) from None


def _checked(result: Any, a: Any, b: Any) -> Any:
    if not is_number(result) and type(result).__name__ != "bool":
        raise JobError(
            f"a comparator returned {brief(result)} for {brief(a)} and {brief(b)}; "
            "it must return a negative number, zero or a positive number"
        )
    return result


def require_signs(values: list[Any], comparator: Comparator) -> None:
    """Refuse a sort comparator that answers yes or no, which would leave the keys unsorted."""
    answers = [
        (a, b, compare(a, b, comparator), compare(b, a, comparator)) for a, b in pairwise(values)
    ]
    if any(min(forward, backward) < 0 for _, _, forward, backward in answers):
        return
    for a, b, forward, backward in answers:
        if (forward == 0) != (backward == 0):
            raise JobError(
                f"the sort comparator returned {forward!r} for {brief(a)} and {brief(b)}, and "
                f"{backward!r} for the same keys swapped; it must return a negative number, "
                "zero or a positive number, as in (a > b) - (a < b)"
            )


def python_ranks(
    values: list[Any], bounds: list[int], comparator: Comparator | None, ties: bool
) -> list[int]:
    """Rank the values between each two bounds among themselves.

    With `ties`, equal values share a rank. Without, the earlier one has the lower.
    """
    try:
        return _ranks(sortable(values, comparator), bounds, ties)
    except Exception:
        # Again, slowly, to learn which two keys were at fault.
        careful = functools.cmp_to_key(functools.partial(compare, comparator=comparator))
        return _ranks(list(map(careful, values)), bounds, ties)


def _ranks(keys: list[Any], bounds: list[int], ties: bool) -> list[int]:
    ranks = [0] * len(keys)
    for start, end in pairwise(bounds):
        if end - start > 1:
            rank = 0
            for before, row in pairwise(sorted(range(start, end), key=keys.__getitem__)):
                if not ties or keys[before] < keys[row]:
                    rank += 1
                ranks[row] = rank
    return ranks


def differences(lefts: list[Any], rights: list[Any], comparator: Comparator | None) -> list[bool]:
    pairs = zip(lefts, rights, strict=True)
    try:
        if comparator is None:
            return [natural_key(a) != natural_key(b) for a, b in pairs]
        return [abs(comparator(a, b)) > 0 for a, b in pairs]
    except Exception:
        return [compare(a, b, comparator) != 0 for a, b in zip(lefts, rights, strict=True)]


def compare_row(columns: Sequence[SortColumn], row: int, key: Sequence[Any]) -> Any:
    """Compare a row with `key`, which holds a value for each of the columns."""
    for (column, descending, comparator), other in zip(columns, key, strict=True):
        value = column.item(row)
        sign = compare(value, other, comparator)
        if (
            sign
            and comparator is not None
            and (compare(other, value, comparator) < 0) == (sign < 0)
        ):
            sign = 0  # The sort only ever asks which key is less; so must a merge.
        if sign:
            return -sign if descending else sign
    return 0
