import collections
import enum
import math
import os
import stat
import threading
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pytest
from support import as_pair, error_of, whole_group

from localmr import Job, task
from localmr.columns.builders import column_of
from localmr.columns.column import Mixed, Records
from localmr.columns.scalars import PICKLE
from localmr.functions.compile import collector


class Colour(enum.Enum):
    RED = "z"
    BLUE = "a"


class Level(enum.IntEnum):
    LOW = 1


class Word(str):
    pass


class Point(NamedTuple):
    x: int
    y: object = None


@dataclass(frozen=True, slots=True)
class Slotted:
    x: int


@dataclass
class Derived:
    x: int
    log: list = field(default_factory=list)

    def __post_init__(self):
        self.x += 1
        self.extra = "not a field"


class Plain:
    def __init__(self, x):
        self.x = x

    def __repr__(self):
        return f"Plain({vars(self)})"


ORDERED = [
    *(0, -(2**63), 2**64, -(2**200), True, -0.0, 1e-320, math.inf, math.nan, None),
    *("", "\0", "\ud800", "\udc80\ud800", "😀", b"", b"\xff\0", bytearray(b"a"), Word("w")),
    *((), (1,), ((1, [2]), None), [], [1, (2, 3)], tuple(range(100)), ((((((((1,),),),),),),),)),
    *({}, {"a": 1, "b": {"c": [bytearray()]}}, {1: 2, 3: 4}, {(1, 2): 3}, {1, 2}, frozenset([3])),
    *(date.min, date.max, datetime.min, datetime.max, datetime(2020, 1, 1, fold=1), time(1, 2)),
    datetime(1960, 1, 1, tzinfo=UTC),
    datetime(2020, 7, 1, tzinfo=ZoneInfo("Asia/Shanghai")),
    *(timedelta(-1), Decimal("1.10"), Decimal("NaN"), Fraction(1, 3), uuid.UUID(int=5)),
    *(Colour.BLUE, Level.LOW, Point(1), Point(1, Point(2)), Slotted(1), Derived(1)),
    *(np.float64(1.5), np.float32(2), np.int8(3), np.bool_(True), np.datetime64("2020-01-01")),
    *(np.arange(6, dtype=np.uint16).reshape(2, 3), PurePosixPath("a/b")),
]
UNORDERED = [
    *(1j, Plain(1), range(3), msgpack.ExtType(1, b"x"), collections.Counter("aab"), len, int),
    *(collections.OrderedDict(a=1), collections.defaultdict(list), collections.deque([1])),
]


def exactly(value):
    return type(value), repr(value), getattr(value, "extra", None)


def test_values_keep_their_type_and_content():
    everything = (ORDERED + UNORDERED) * 3
    job = Job(as_pair, lambda key, values: values)
    for options in ({}, {"spill_buffer": 1000, "compress_spills": True}):
        rows = job.collect([(0, value) for value in everything], maps=3, **options)
        assert list(map(exactly, rows)) == list(map(exactly, everything))


@pytest.mark.parametrize("key", ORDERED, ids=lambda key: ascii(key)[:30])
def test_keys_keep_their_type_and_content(key):
    job = Job(as_pair, lambda key, values: [(key, sum(values))])
    ((found, total),) = job.collect([(key, 1)] * 4, maps=2, reduces=2, engine="inline")
    assert (exactly(found), total) == (exactly(key), 4)


@pytest.mark.parametrize(
    "keys",
    [
        [1, 1.0, True, Decimal(1), Fraction(1), np.int64(1), np.float32(1), Level.LOW],
        [2.5, Decimal("2.5"), Fraction(5, 2)],
        [0, -0.0, False],
        [2**70, float(2**70)],
        ["w", Word("w"), np.str_("w")],
        [(1, None), Point(1.0)],
        [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}],
        [{0, 8}, frozenset([8, 0])],
        [
            datetime(2020, 1, 1, tzinfo=UTC),
            datetime(2020, 1, 1, 8, tzinfo=ZoneInfo("Asia/Shanghai")),
        ],
    ],
    ids=lambda keys: repr(keys[0]),
)
def test_keys_that_python_calls_equal_are_one_key(keys):
    job = Job(as_pair, lambda key, values: [(repr(key), sum(values))])
    rows = job.collect([(key, 1) for key in keys], maps=len(keys), reduces=7, engine="inline")
    assert rows == [(repr(keys[0]), len(keys))]


def test_enums_sort_as_defined_and_sets_by_their_members():
    keys_of = Job(lambda key: [(key, 0)], lambda key, _: [key]).collect
    assert keys_of([Colour.BLUE, Colour.RED]) == [Colour.RED, Colour.BLUE]
    assert keys_of([{2}, {1, 3}, {2}, {1}]) == [{1}, {1, 3}, {2}]


def test_classes_defined_in_a_function_work_even_with_one_name():
    def make_class():
        @dataclass(order=True)
        class Local:
            x: int

        return Local

    class Opaque:
        pass

    first, second = make_class(), make_class()
    pairs = [(first(1), [second(2), Opaque()]), (first(0), second(3))]
    (key, value), (_, (inner, opaque)) = Job(as_pair).collect(pairs, maps=2)
    assert list(map(type, (key, value, inner, opaque))) == [first, second, second, Opaque]


def typed(column):
    if isinstance(column, Records | Mixed):
        return all(
            map(typed, column.fields if isinstance(column, Records) else column.alternatives)
        )
    return column.shape is not PICKLE


def test_common_shapes_need_no_pickles():
    scalars = ["a", b"b", 1, 1.5, True, None, date.min, datetime.min]
    for scalar in [*scalars, datetime(2020, 1, 1, tzinfo=UTC)]:
        for value in (scalar, (scalar, 1), Point(1, scalar), Slotted(scalar), {"k": scalar}):
            assert typed(column_of([value, None]))
    assert typed(column_of(scalars))


@pytest.mark.parametrize("maps", [1, 2])
@pytest.mark.parametrize(
    "keys", [("a", 1), ((1, "a"), (1, 2)), (1j, 2j), (Plain(1), Plain(2)), (date.min, datetime.min)]
)
def test_keys_that_cannot_be_compared_are_shown(keys, maps):
    message = error_of(Job(as_pair).collect, [(key, 0) for key in keys], maps=maps)
    assert "cannot be compared" in message
    assert all(repr(key[-1] if isinstance(key, tuple) else key) in message for key in keys)


def test_fields_are_compared_only_where_the_earlier_ones_tie():
    pairs = [(("order", 7), 0), (("user", "b"), 1), (("order", 3), 2), (("user", "a"), 3)]
    assert [value for _, value in Job(as_pair).collect(pairs)] == [2, 0, 3, 1]


def test_a_value_that_cannot_be_stored_is_refused_where_it_is_yielded():
    message = error_of(Job(lambda n: [(n, threading.Lock() if n else 0)]).collect, [0, 1])
    assert "cannot be stored" in message
    assert "on item 2" in message
    assert "use list(values)" in error_of(Job(as_pair, lambda k, v: [(k, v)]).collect, [(1, 1)])


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_nesting():
    deep = nested(100)
    assert Job(as_pair, whole_group).collect([(deep, deep)] * 2, reduces=2)[0][0] == deep
    assert "nested too deeply" in error_of(Job(lambda _: [(0, nested(200_000))]).collect, [0])
    cycle = {"name": "loop"}
    cycle["self"] = cycle
    ((_, copy),) = Job(as_pair).collect([(0, cycle)])
    assert copy["self"]["self"]["name"] == "loop"


def test_a_record_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(collector, "MAX_RECORD_BYTES", 1 << 20)
    message = error_of(Job(lambda n: [(0, "x" * n)]).collect, [1, 2 << 20])
    assert "over the limit of 1 MiB" in message


def test_spill_folders_are_private(private_folders):
    def reducer(key, values):
        (folder,) = private_folders.iterdir()
        yield stat.S_IMODE(os.stat(folder).st_mode), task().kind

    assert Job(as_pair, reducer).collect([(0, 0)]) == [(0o700, "reduce")]


def test_dict_keys_that_only_equal_a_str_keep_their_type():
    Name = enum.StrEnum("Name", ["a"])
    rows = Job(lambda n: [(n, {"a" if n < 5 else Name.a: 1})]).collect(range(8), maps=1)
    assert [type(*value) for _, value in rows] == [str] * 5 + [Name] * 3
