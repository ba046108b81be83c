"""`-reducer aggregate`: keys are `Type:name`, and the type says what to do with the values."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import reduce
from operator import add

from localmr.errors import RecordError, brief
from localmr.streaming.ordering import java_text

_LONG = re.compile(r"[-+]?\d+")
_DOUBLE = re.compile(
    r"([-+]?(?:NaN|Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))[dDfF]?", re.ASCII
)


def _long(text: str) -> int:
    if not _LONG.fullmatch(text) or len(text) > 4000 or not -(2**63) <= int(text) < 2**63:
        raise RecordError(f"needs a whole number of 64 bits, not {brief(text)}")
    return int(text)


def _double(text: str) -> float:
    found = _DOUBLE.fullmatch(text.strip())
    if not found:
        raise RecordError(f"needs a number, not {brief(text)}")
    return float(found[1])


def java_double(number: float) -> str:
    if not math.isfinite(number):
        return repr(number).replace("nan", "NaN").replace("inf", "Infinity")
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    exact = Decimal(repr(number))
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' * (number < 0)}{digits[0]}.{digits[1:] or 0}E{exact.adjusted()}"


def _tally(values: Iterable[str]) -> Counter[str]:
    tally: Counter[str] = Counter()
    for value in values:
        item, has_count, count = value.rpartition("\t")
        tally[item if has_count else value] += _long(count) if has_count else 1
    return tally


def _histogram(values: Iterable[str]) -> str:
    counts = sorted(_tally(values).values())
    mean = sum(counts) / len(counts)
    deviation = math.sqrt(reduce(add, ((n - mean) * (n - mean) for n in counts)) / len(counts))
    figures = (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
    return "\t".join([*map(str, figures), java_double(mean), java_double(deviation)])


def _java_order(text: str) -> bytes:
    return text.encode("utf-16-be")


_AGGREGATORS: dict[str, Callable[[Iterable[str]], object]] = {
    "LongValueSum": lambda values: (sum(map(_long, values)) + 2**63) % 2**64 - 2**63,
    "LongValueMax": lambda values: max(map(_long, values)),
    "LongValueMin": lambda values: min(map(_long, values)),
    "StringValueMax": lambda values: max(values, key=_java_order),
    "StringValueMin": lambda values: min(values, key=_java_order),
    # Not `sum`, which from Python 3.12 rounds more carefully than Java's loop.
    "DoubleValueSum": lambda values: java_double(reduce(add, map(_double, values), 0.0)),
    "UniqValueCount": lambda values: len(set(values)),
    "ValueHistogram": _histogram,
}
_COMBINERS: dict[str, Callable[[Iterable[str]], Iterable[str]]] = {
    "UniqValueCount": dict.fromkeys,
    "ValueHistogram": lambda values: (f"{item}\t{n}" for item, n in _tally(values).items()),
}
"""Every other type combines its values into its own result."""
_KIND_BY_LOWER_CASE = {kind.lower(): kind for kind in _AGGREGATORS}


def _typed(key: bytes) -> tuple[str, str]:
    spelling, _, name = java_text(key).partition(":")
    kind = _KIND_BY_LOWER_CASE.get(spelling.lower())
    if kind is None or b":" not in key:
        raise RecordError(
            f"needs keys of the form Type:name, with one of {', '.join(_AGGREGATORS)}"
        )
    return kind, name


def combine(key: bytes, values: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """As in Hadoop, doubles are added up map by map, which decides how their sum is rounded."""
    kind, texts = _typed(key)[0], map(java_text, values)
    for value in _COMBINERS[kind](texts) if kind in _COMBINERS else [_AGGREGATORS[kind](texts)]:
        yield key, str(value).encode()


def reducer(separator: bytes) -> Callable[[bytes, Iterator[bytes]], Iterator[bytes]]:
    def aggregate(key: bytes, values: Iterator[bytes]) -> Iterator[bytes]:
        kind, name = _typed(key)
        yield name.encode() + separator + str(_AGGREGATORS[kind](map(java_text, values))).encode()

    return aggregate
