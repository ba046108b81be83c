import random
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pytest
from support import as_pair, error_of, keys_only

from localmr import Job, RawComparator, desc, raw_key, register_comparator, task

SMALL = {"maps": 3, "spill_buffer": "4K", "fan_in": 2}


def sign(a, b):
    return (a > b) - (a < b)


@pytest.fixture
def register():
    types = []

    def add(key_type, comparator):
        types.append(key_type)
        register_comparator(key_type, comparator)

    yield add
    for key_type in types:
        register_comparator(key_type, None)


class IntPair(NamedTuple):
    first: int
    second: int


@dataclass
class SortKey:
    province: str
    index: int

    def __lt__(self, other):
        return (other.province, other.index) < (self.province, self.index)


class Caseless(str):
    def __lt__(self, other):
        return self.lower() < other.lower()

    def __gt__(self, other):
        return self.lower() > other.lower()


def shuffled(keys):
    return [(key, None) for key in random.Random(0).sample(keys, len(keys))]


def test_the_jobs_comparator_beats_the_registered_which_beats_the_types_own(register):
    keys = [SortKey(province, index) for province in "ab" for index in range(40)]
    pairs = shuffled(keys)
    assert Job(as_pair, keys_only).collect(pairs, **SMALL) == keys[::-1]
    register(SortKey, lambda a, b: sign((a.province, a.index), (b.province, b.index)))
    assert Job(as_pair, keys_only).collect(pairs, **SMALL) == keys
    job = Job(as_pair, keys_only, sort_comparator=lambda a, b: a.index - b.index)
    assert [key.index for key in job.collect(pairs, **SMALL)] == sorted([*range(40)] * 2)


def test_raw_comparators_registered_and_for_grouping(register):
    register(IntPair, RawComparator(lambda a, b: sign(b, a)))
    same_first = RawComparator(lambda a, b: sign(a[:11], b[:11]))
    job = Job(as_pair, lambda key, _: [key], grouping_comparator=same_first)
    keys = [IntPair(first, second) for first in (-1, 0, 300) for second in range(-20, 20)]
    assert job.collect(shuffled(keys), reduces=2, **SMALL) == [(300, 19), (0, 19), (-1, 19)]


def test_a_comparator_registered_for_a_builtin_type(register):
    register(str, lambda a, b: len(a) - len(b))
    job = Job(as_pair, lambda key, values: [(key, len(list(values)))])
    pairs = [(word, 0) for word in ("ccc", "b", "aaa", "z")]
    assert job.collect(pairs, reduces=3) == [("b", 2), ("ccc", 2)]


def test_the_documented_raw_bytes():
    assert raw_key(("a\0", 1, None)).hex(" ") == (
        "40 20 61 00 ff 00 12 80 00 00 00 00 00 00 01 01 01 00"
    )
    assert raw_key(1) == raw_key(1.0) == raw_key(True)
    job = Job(as_pair, sort_comparator=RawComparator(sign))
    assert "complex has no raw form" in error_of(job.collect, [(1j, 0)])


def test_a_type_with_its_own_order_is_never_hashed_by_its_content():
    """Some maps see only plain keys and hash them before another map meets the odd type."""
    words = [f"word{n}" for n in range(30)]
    pairs = [(word, 1) for word in words] * 3 + [(Caseless(word.upper()), 1) for word in words]
    rows = Job(as_pair, lambda key, ones: [(key, sum(ones))]).collect(pairs, maps=4, reduces=3)
    assert rows == [(word, 4) for word in sorted(words)]


def test_a_comparator_that_answers_yes_or_no_is_refused():
    pairs = shuffled(range(10))
    assert "a negative number" in error_of(
        Job(as_pair, sort_comparator=lambda a, b: a > b).collect, pairs
    )
    assert "returned None" in error_of(
        Job(as_pair, sort_comparator=lambda a, b: None).collect, pairs
    )
    assert "different from itself" in error_of(
        Job(as_pair, grouping_comparator=lambda a, b: a == b).collect, pairs
    )


def test_a_comparator_that_never_says_equal_still_keeps_ties_in_order():
    job = Job(as_pair, sort_comparator=lambda a, b: -1 if a[0] < b[0] else 1)
    pairs = [((n % 3, -n), n) for n in range(200)]
    assert job.collect(pairs, **SMALL) == sorted(pairs, key=lambda pair: pair[0][0])


def test_a_group_that_comes_back_fails_the_job():
    job = Job(as_pair, keys_only, grouping_comparator=lambda a, b: sign(a[1], b[1]))
    message = error_of(job.collect, [((1, "x"), 0), ((2, "y"), 0), ((3, "x"), 0)])
    assert "the group of (1, 'x') comes back at (3, 'x')" in message


@pytest.mark.parametrize(
    "parameters",
    [
        {"group_by": 0, "partitioner": lambda key, n: key[1] % n},
        {"group_by": 0, "partition_by": lambda key: key[1]},
        {"grouping_comparator": lambda a, b: sign(a[0], b[0]), "partition_by": 1},
    ],
)
def test_a_group_in_two_partitions_fails_the_job(parameters):
    job = Job(as_pair, keys_only, **parameters)
    message = error_of(job.collect, [(("a", 0), 0), (("a", 1), 0)], maps=2, reduces=2)
    assert "('a', 0) went to partition 0 and ('a', 1) to partition 1" in message


def sizes_and_keys(keys, **parameters):
    calls = []

    def mapper(key):
        calls.append(key)
        yield key, None

    def reducer(key, values):
        yield from ((task().partition, own) for own, _ in values.items())

    job = Job(mapper, reducer, total_order=True, **parameters)
    rows = job.collect(keys, maps=3, reduces=4, spill_buffer="100K", engine="inline")
    assert calls == keys
    return [sum(part == n for part, _ in rows) for n in range(4)], [key for _, key in rows]


@pytest.mark.parametrize("shape", ["sorted", "reversed", "skewed"])
def test_total_order_is_balanced(shape):
    chance = random.Random(0)
    keys = {
        "sorted": list(range(20_000)),
        "reversed": list(range(20_000, 0, -1)),
        "skewed": [chance.paretovariate(0.3) for _ in range(20_000)],
    }[shape]
    sizes, found = sizes_and_keys(keys)
    assert found == sorted(keys)
    assert all(4700 < size < 5300 for size in sizes)


def test_total_order_shares_out_what_a_hot_key_leaves():
    keys = [(max(0, n - 14_000), n) for n in range(20_000)]
    sizes, found = sizes_and_keys(keys, group_by=0, sort_by=desc(1))
    assert all(a[0] <= b[0] for a, b in pairwise(found))
    assert sizes[0] == 14_001
    assert all(1800 < size < 2200 for size in sizes[1:])


@pytest.mark.parametrize(
    "comparator", [lambda a, b: -1 if a > b else 1, lambda a, b: -1 if a >= b else 1]
)
@pytest.mark.parametrize("reduces", [1, 3])
def test_a_comparator_that_calls_no_keys_equal_gives_each_record_a_call(comparator, reduces):
    pairs = [((n * 7 % 5) * (1, 1.0)[n % 40 == 0], n) for n in range(400)]
    job = Job(as_pair, lambda key, values: [list(values)], sort_comparator=comparator)
    expected = [[n] for _, n in sorted(pairs, key=lambda pair: -pair[0])]
    assert job.collect(pairs, maps=3, reduces=reduces, engine="inline") == expected


@pytest.mark.parametrize(
    "grouping", [{"group_by": 0}, {"grouping_comparator": lambda a, b: a[0] != b[0]}]
)
def test_one_group_that_is_split_late_in_the_order(grouping):
    pairs = [((n, n % 3), 0) for n in range(15_000)] + [((14_000, 0), 0)]
    job = Job(as_pair, keys_only, partitioner=lambda key, _: key[1], **grouping)
    message = error_of(job.collect, pairs, reduces=3, maps=2, engine="inline")
    assert "(14000, 0) went to partition 0 and (14000, 2) to partition 2" in message


@pytest.mark.parametrize("reduces", [1, 3])
@pytest.mark.parametrize(
    ("comparator", "words"),
    [
        (lambda a, b: a.lower() != b.lower(), 300),
        (lambda a, b: sign(a.lower(), b.lower()), 30_000),
    ],
)
def test_groups_that_come_back_late_in_the_order(comparator, words, reduces):
    keys = [f"A{n}" for n in range(200)] + [f"{w}{n}" for n in range(words) for w in "wW"]
    job = Job(lambda key: [(key, 0)], keys_only, grouping_comparator=comparator)
    assert "comes back" in error_of(job.collect, keys, reduces=reduces, engine="inline")
