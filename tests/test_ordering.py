import functools
import random
from dataclasses import dataclass
from typing import NamedTuple

import pytest
from support import as_pair, error_of, whole_group, write

from localmr import Job, UsageError, count, desc, task


def partition_of_each(key, values):
    yield key, task().partition


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"sort_by": 0, "sort_comparator": lambda a, b: 0}, "not both"),
        ({"group_by": 0, "grouping_comparator": lambda a, b: 0}, "not both"),
        ({"group_by": 0, "partition_by": (0, 1)}, "field 1 is not among the group_by"),
        ({"group_by": "user", "partition_by": "day"}, "field 'day' is not among"),
        ({"total_order": True, "partitioner": lambda key, n: 0}, "total_order"),
        ({"sort_by": 1.5}, "position or name"),
        ({"sort_by": ()}, "position or name"),
        ({"sort_by": lambda a, b: 0}, r"function of \(key\)"),
        ({"sort_by": functools.cmp_to_key(max)}, "sort_comparator"),
        ({"sort_comparator": lambda key: key}, r"function of \(a, b\)"),
        ({"partitioner": lambda key, value, n: 0}, r"function of \(key, reduces\)"),
        ({"sortby": 0}, "no option 'sortby'"),
    ],
)
def test_a_contradictory_job_is_refused_when_it_is_made(parameters, cause):
    with pytest.raises(UsageError, match=cause):
        Job(as_pair, **parameters)


def test_a_str_key_has_no_fields():
    message = error_of(Job(as_pair, group_by=0).collect, [("hello", 1)])
    assert "str key 'hello' has no field 0" in message


def test_a_partition_field_that_the_key_lacks_even_with_one_reducer():
    assert "has no field 'day'" in error_of(Job(as_pair, partition_by="day").collect, [("a", 1)])


def test_fields_by_name():
    class Visit(NamedTuple):
        user: str
        time: int

    @dataclass
    class Sale:
        user: str
        time: int

        @property
        def parity(self):
            return self.time % 2

    for make in (Visit, Sale):
        pairs = [(make(user, time), time) for user, time in [("b", 1), ("a", 1), ("b", 2)]]
        job = Job(as_pair, lambda k, v: [(k.user, list(v))], group_by="user", sort_by=desc("time"))
        assert job.collect(pairs) == [("a", [1]), ("b", [2, 1])]
    assert Job(as_pair, lambda k, v: [list(v)], group_by="parity").collect(pairs) == [[2], [1, 1]]
    assert "its fields are user, time" in error_of(Job(as_pair, sort_by="tim").collect, pairs)


def test_the_default_partitioner_uses_hadoops_hashes():
    job = Job(as_pair, partition_of_each)
    texts = {"": 1, "a": 2, "hello": 2, "河北": 1, "😀": 1}
    assert dict(job.collect([(key, 0) for key in texts], reduces=3)) == texts
    ints = {-1: 1, 7: 1, 2**32 + 5: 2}
    assert dict(job.collect([(key, 0) for key in ints], reduces=3)) == ints


def test_a_partitioner_is_given_just_the_partition_fields():
    pairs = [((n % 3, "x", n), 0) for n in range(9)]
    one = Job(as_pair, partition_of_each, partition_by=0, partitioner=lambda first, n: first)
    assert all(key[0] == part for key, part in one.collect(pairs, reduces=3))
    two = Job(
        as_pair, partition_of_each, partition_by=(1, 0), partitioner=lambda both, n: 2 - both[1]
    )
    assert all(key[0] == 2 - part for key, part in two.collect(pairs, reduces=3))


@pytest.mark.parametrize("answer", [2, -1, None, 1.0])
def test_a_partition_out_of_range_is_an_error(answer):
    job = Job(as_pair, partitioner=lambda key, reduces: answer)
    message = error_of(job.collect, [("k", 1)], reduces=2)
    assert f"partitioner returned {answer}; it must return an int from 0 to 1" in message
    assert "'k'" in message


def test_a_key_function_runs_once_for_each_record():
    def negated(key):
        count("calls")
        return -key

    job = Job(lambda line: [(int(line), 0)], group_by=negated)
    with open("in", "w") as file:
        file.writelines(f"{n}\n" for n in range(300))
    result = job.run("in", "out", reduces=2, spill_buffer="2K", fan_in=2)
    assert result.counters["calls"] == 300


@pytest.mark.parametrize("buffer", ["1M", "100"])
class TestValues:
    pairs = tuple(((group, n), n) for n in range(40) for group in "ab")

    def run(self, reducer, buffer):
        return Job(as_pair, reducer, group_by=0).collect(self.pairs, spill_buffer=buffer)

    def test_the_key_follows_the_values(self, buffer):
        def reducer(key, values):
            yield key, values.key, all(values.key == (key[0], n) for n in values), values.key

        assert self.run(reducer, buffer) == [((g, 0), (g, 0), True, (g, 39)) for g in "ab"]

    def test_a_second_pass_is_an_error(self, buffer):
        message = error_of(self.run, lambda key, values: [(sum(values), list(values))], buffer)
        assert "read them again" in message

    def test_unread_values_are_skipped(self, buffer):
        rows = self.run(lambda key, values: [(key[0], next(values), next(values))], buffer)
        assert rows == [("a", 0, 1), ("b", 0, 1)]

    def test_items_and_next_can_be_mixed(self, buffer):
        def reducer(key, values):
            for own_key, value in values.items():
                yield own_key[1], value, next(values)

        assert self.run(reducer, buffer) == [(n, n, n + 1) for n in range(0, 40, 2)] * 2

    def test_values_kept_past_their_call_are_an_error(self, buffer):
        class Hoarder:
            def setup(self):
                self.kept = []

            def reduce(self, key, values):
                self.kept.append(values)

            def cleanup(self):
                yield from map(sum, self.kept)

        assert "after the call for that group" in error_of(self.run, Hoarder, buffer)


def test_a_mapper_may_reuse_its_objects():
    @dataclass
    class Key:
        number: int

    key, as_list, as_dict = Key(0), [], {"n": 0}

    def mapper(number):
        key.number = as_dict["n"] = number
        as_list[:] = [number]
        yield key, (as_list, as_dict)

    rows = Job(mapper, whole_group).collect(range(1000))
    assert rows == [(Key(n), [(Key(n), ([n], {"n": n}))]) for n in range(1000)]


def test_a_reducer_may_reuse_its_row():
    def reducer(key, values):
        row = [key]
        for value in values:
            row.append(value)
            yield row

    assert Job(as_pair, reducer).collect([(0, 1), (0, 2)]) == [[0, 1], [0, 1, 2]]


def test_as_many_ranges_as_repeated_keys_get_one_key_each():
    chance = random.Random(1)
    path = write("in", "".join(f"{chance.randrange(4)}\n" for _ in range(4000)))
    job = Job(lambda line: [(line, 1)], lambda key, _: [key], total_order=True)
    parts = job.run(path, "out", reduces=4, maps=1).parts
    assert [part.read_text() for part in parts] == ["0\n", "1\n", "2\n", "3\n"]
