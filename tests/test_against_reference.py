"""Whatever the types, splits and buffers, the engine gives what the naive engine gives."""

import math
import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import by, field, natural, then
from support import as_pair, fast_paths, whole_group
from thresholds import FAST_PATHS, shrunk

from localmr import Job, RawComparator, desc, register_comparator, task


class Named(NamedTuple):
    first: object
    second: object


@dataclass(frozen=True)
class Data:
    first: object
    second: object


@dataclass
class Backwards:
    first: object
    second: object
    has_own_order = True

    def __lt__(self, other):
        return natural((other.first, other.second), (self.first, self.second)) < 0


@dataclass
class Registered:
    first: object
    second: object


registered_order = then(by(field(1)), by(field(0), descending=True))


@pytest.fixture(autouse=True, scope="module")
def registration():
    """Left in place, it would send this module along with the jobs of other tests."""
    register_comparator(Registered, registered_order)
    yield
    register_comparator(Registered, None)


plain_numbers = st.one_of(
    st.integers(-3, 3),
    st.sampled_from([2**31, -(2**63), 2**63 - 1, 2**53 + 1, 2**70, -(2**70), True, False]),
    st.sampled_from([0.0, -0.0, 1.0, 2.5, -2.5, -1e-300, 2.0**53, 2.0**70, math.inf, math.nan]),
)
numbers = plain_numbers | st.sampled_from([Decimal(1), Decimal("2.50"), Fraction(5, 2)])
texts = st.text("a\0b河\ud800😀", max_size=3) | st.text("ab", max_size=2).map(("x" * 60).__add__)
zones = st.sampled_from([UTC, timezone(timedelta(hours=1))])
plain_families = [
    st.integers(-2, 2),
    plain_numbers,
    texts,
    st.binary(max_size=2),
    st.dates(date(1969, 12, 30), date(1970, 1, 2)),
    st.builds(datetime, st.just(1969), st.just(1), st.just(1), st.integers(0, 2)),
    st.builds(datetime, st.just(2020), st.just(1), st.just(1), st.integers(0, 2), tzinfo=zones),
    st.lists(st.integers(0, 1), max_size=3).map(tuple),
    st.lists(plain_numbers, max_size=2),
]
values = st.recursive(
    st.none() | numbers | texts | st.binary(max_size=2),
    lambda inner: (
        st.tuples(inner, inner)
        | st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["a", "b", 1]), inner, max_size=2)
        | st.builds(Data, inner, inner)
    ),
    max_leaves=3,
)


@st.composite
def fields(draw, families):
    family = draw(st.sampled_from(families))
    return family | st.none() if draw(st.booleans()) else family


@st.composite
def records(draw, shapes, families=(*plain_families, numbers)):
    first, second, shape = draw(fields(families)), draw(fields(families)), draw(shapes)
    keys = draw(st.lists(st.builds(shape, first, second), min_size=1, max_size=15))
    payloads = draw(st.lists(values, min_size=1, max_size=3))
    chance = random.Random(draw(st.integers(0, 99)))
    count = draw(st.integers(0, 60))
    return [(chance.choice(keys), (row, chance.choice(payloads))) for row in range(count)]


def pair(first, second):
    return first, second


def bare(first, second):
    return first


composite_keys = st.sampled_from([pair, Named, Data])
layouts = st.fixed_dictionaries(
    {
        "maps": st.integers(1, 4),
        "reduces": st.integers(1, 3),
        "spill_buffer": st.sampled_from([1, 300, 2000, 10**6]),
        "fan_in": st.sampled_from([2, 3, 100]),
        "thresholds": st.sampled_from([None, "low", "lowest"]),
    }
)
first_field, second_field = field(0), field(1)
ORDERS = {
    "whole key": ({}, natural, None),
    "group": ({"group_by": 0}, natural, by(first_field)),
    "group and sort": (
        {"group_by": desc(0), "sort_by": desc(1)},
        then(by(first_field, True), by(second_field, True)),
        by(first_field),
    ),
    "ties inside groups": ({"group_by": 1, "sort_by": 1}, by(second_field), None),
    "sort alone": ({"sort_by": desc(1)}, then(by(second_field, True), natural), None),
    "key functions": (
        {"group_by": second_field, "sort_by": desc(first_field)},
        then(by(second_field), by(first_field, True)),
        by(second_field),
    ),
    "sort comparator": ({"sort_comparator": by(second_field, True)}, by(second_field, True), None),
    "comparator inside groups": (
        {"group_by": 1, "sort_comparator": by(first_field, True)},
        then(by(second_field), by(first_field, True)),
        by(second_field),
    ),
    "grouping comparator": ({"grouping_comparator": by(first_field)}, natural, by(first_field)),
    "partition_by": ({"partition_by": 0, "group_by": (0, 1)}, natural, None),
    "total order": ({"group_by": 0, "total_order": True}, natural, by(first_field)),
}


paths_taken = Counter()


def collect(job, pairs, *, thresholds=None, engine="inline", **layout):
    def tally(event):
        paths_taken.update(fast_paths([event]))

    with shrunk(thresholds):
        return job.collect(pairs, engine=engine, observer=tally, **layout)


def check(pairs, layout, parameters, order=natural, same_group=None, engine="inline"):
    job = Job(as_pair, whole_group, **parameters)
    got = list(map(repr, collect(job, pairs, engine=engine, **layout)))
    expected = list(map(repr, reference.groups(pairs, order, same_group)))
    if layout["reduces"] == 1 or job.ordering.partition is None:
        assert got == expected
        return
    assert sorted(got) == sorted(expected)
    place = {group: position for position, group in enumerate(expected)}
    descents = sum(place[a] > place[b] for a, b in pairwise(got))
    assert descents < layout["reduces"]
    plainly = job.collect(pairs, engine="inline", maps=1, reduces=layout["reduces"])
    assert got == list(map(repr, plainly))


def test_every_way_of_ordering_and_every_fast_path():
    @settings(max_examples=3 * settings().max_examples)
    @given(records(composite_keys), layouts, st.sampled_from(list(ORDERS)))
    def orders(pairs, layout, name):
        check(pairs, layout, *ORDERS[name])

    @given(st.lists(st.lists(texts | st.just("the"), max_size=5), max_size=30), layouts)
    def word_counts(lines, layout):
        def words(line):
            for word in line:
                yield word, 1

        def total(word, ones):
            yield word, sum(ones)

        expected = sorted(Counter(word for line in lines for word in line).items())
        for combiner in (None, total):
            assert (
                sorted(collect(Job(words, total, combiner=combiner), lines, **layout)) == expected
            )

    paths_taken.clear()
    orders()
    word_counts()
    assert {name for name in FAST_PATHS if paths_taken[name] < 5} == set()


@given(records(composite_keys), layouts, st.sampled_from(list(ORDERS)), st.integers(0, 99))
def test_keys_that_repeat_in_some_spills_and_not_in_others(pairs, layout, name, seed):
    chance = random.Random(seed)
    repeated = [
        (key, value if seed % 2 else f"{value[0]}{'é' * copy}")
        for key, value in pairs[:16]
        for copy in range(chance.choice([1, 1, 30]))
    ]
    layout = {**layout, "spill_buffer": chance.choice([12_000, 40_000, 10**6])}
    check(repeated + pairs[16:], layout, *ORDERS[name])


@given(records(st.just(bare)), layouts, st.booleans())
def test_bare_keys(pairs, layout, total_order):
    check(pairs, layout, {"total_order": total_order})


@given(records(st.sampled_from([Backwards, Registered])), layouts)
def test_a_key_types_own_order(pairs, layout):
    registered = pairs and type(pairs[0][0]) is Registered
    check(pairs, layout, {}, registered_order if registered else natural)


@given(records(composite_keys, plain_families), layouts)
def test_raw_bytes_give_the_natural_order(pairs, layout):
    check(pairs, layout, {"sort_comparator": RawComparator(lambda a, b: (a > b) - (a < b))})


@settings(max_examples=12)
@given(records(composite_keys), layouts, st.sampled_from(list(ORDERS)))
def test_with_real_processes(pairs, layout, name):
    check(pairs, layout, *ORDERS[name], engine="processes")


@given(records(composite_keys), layouts, st.sampled_from(list(ORDERS)))
def test_an_exact_combiner_changes_nothing(pairs, layout, name):
    def concatenate(key, lists):
        yield key, [row for rows in lists for row in rows]

    def rows_of(key, lists):
        yield [row for rows in lists for row in rows]

    parameters, order, same_group = ORDERS[name]
    numbered = [(key, [row]) for key, (row, _) in pairs]
    job = Job(as_pair, rows_of, combiner=concatenate, **parameters)
    groups = reference.groups(numbered, order, same_group)
    expected = [[rows[0] for _, rows in members] for _, members in groups]
    assert sorted(collect(job, numbered, **layout)) == sorted(expected)


@given(st.lists(st.integers(0, 60), max_size=50), layouts)
def test_ranges_never_cut_a_chain_of_neighbours(keys, layout):
    def apart(earlier, later):
        return abs(later - earlier) > 2

    pairs = list(zip(keys, range(len(keys)), strict=True))
    check(pairs, layout, {"grouping_comparator": apart}, natural, apart)


def random_text(chance, alphabet, longest):
    return "".join(chance.choices(alphabet, k=chance.randrange(longest + 1)))


LARGE = {
    "wide ints": lambda r: r.randrange(-(2**63), 2**63),
    "narrow ints": lambda r: r.randrange(20) << 40,
    "floats": lambda r: r.choice([r.uniform(-1, 1), r.expovariate(1e-9), 0.0, -0.0, math.nan]),
    "ints and floats": lambda r: r.choice([r.randrange(50), r.randrange(100) / 2, None]),
    "unique text": lambda r: random_text(r, "abc河", 30),
    "text with NULs": lambda r: random_text(r, "\0\0a", 18),
    "shared prefix": lambda r: "https://example.org/a/long/path/" + random_text(r, "01", 14),
    "long ties": lambda r: r.choice("ab") + "x" * r.choice([0, 70, 200]) + str(r.randrange(2000)),
    "long and short ties": lambda r: r.choices(
        [f"{r.randrange(400)}" + r.choice(["", "\0"]), "x" * 60 + r.choice("ab")], [99, 1]
    )[0],
    "few strings": lambda r: r.choice(["", "a", "河北", "河南", None]),
    "many repeated strings": lambda r: f"{r.randrange(900):x}",
}


@pytest.mark.parametrize("kind", LARGE)
def test_blocks_large_enough_for_every_sorting_path(kind):
    chance = random.Random(kind)
    other = LARGE[chance.choice(sorted(LARGE))]
    pairs = [((LARGE[kind](chance), other(chance)), row) for row in range(6000)]
    layout = {"maps": chance.choice([1, 2]), "reduces": 2, "spill_buffer": "400K"}
    check(pairs, layout, *ORDERS[chance.choice(["whole key", "group and sort", "sort alone"])])


def test_types_that_change_in_mid_input():
    phases = [lambda n: n, lambda n: n + 0.5, lambda n: None, lambda n: 2**70 + n, lambda n: n]
    pairs = [
        ((phase(row % 50), *[0] * (number % 2)), phase(row))
        for number, phase in enumerate(phases)
        for row in range(700)
    ]
    check(pairs, {"maps": 3, "reduces": 3, "spill_buffer": "30K", "fan_in": 2}, *ORDERS["group"])


def test_an_inconsistent_comparator_loses_no_record():
    chance = random.Random(1)
    job = Job(as_pair, sort_comparator=lambda a, b: chance.choice([-1, 1]))
    pairs = [(key, key) for key in range(2000)]
    rows = job.collect(pairs, maps=4, spill_buffer="8K", fan_in=3)
    assert sorted(rows) == pairs


@settings(max_examples=25)
@given(st.lists(st.binary(max_size=300) | st.binary(max_size=3).map(lambda b: b * 40_000)))
def test_the_hash_of_strings_is_hadoops(keys):
    rows = Job(as_pair, lambda key, _: [(key, task().partition)]).collect(
        [(key, None) for key in keys[:5]], reduces=3, engine="inline"
    )
    assert dict(rows) == {key: reference.text_hash(key) % 2**31 % 3 for key in keys[:5]}
