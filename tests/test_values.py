"""A group's values can be read once: a second pass fails, and one pass in steps never does."""

import heapq
import itertools
import statistics
from collections import Counter
from itertools import groupby, islice, takewhile

import pytest
from support import as_pair, error_of

from localmr import Job, Values
from localmr.functions.single_pass import reads_values_once


def count_then_sum(key, values):
    count = sum(1 for _ in values)
    yield sum(values) / count


def shares(key, values):
    whole = sum(values)
    for value in values:
        yield value / whole


def shares_in_one_loop(key, values):
    for value in values:
        yield value / (sum(values) or 1)


def two_loops(key, values):
    for value in values:
        if value < 0:
            return
    for value in values:
        yield value


def all_pairs(key, values):
    for a in values:
        for b in values:
            yield a, b


def search_then_sum(key, values):
    if 1 in values:
        yield sum(values)


def any_then_sum(key, values):
    if any(value > 0 for value in values):
        yield sum(values)


def size_and_sum(numbers):
    return len(list(numbers)), sum(numbers)


def through_a_helper(key, values):
    yield size_and_sum(values)


def two_generators(key, values):
    doubles, squares = (2 * n for n in values), (n * n for n in values)
    yield sum(doubles), sum(squares)


def items_twice(key, values):
    items = values.items()
    yield [own for own, _ in items], [value for _, value in items]


def after_a_library(key, values):
    yield heapq.nlargest(5, values), sum(values)


def again_and_again(key, values):
    for power in (1, 2):
        yield sum(value**power for value in values)


def hiding_the_error(key, values):
    try:
        yield max(values) - min(values)
    except Exception:
        yield 0


class Spread:
    def reduce(self, key, values):
        self.values = values
        yield self.total(), self.total()

    def total(self):
        return sum(self.values)


class Previous:
    kept = ()

    def reduce(self, key, values):
        yield sum(self.kept)
        self.kept = values


class KeptLazily:
    kept = ()

    def reduce(self, key, values):
        yield sum(self.kept)
        self.kept = map(abs, values)


TWICE = [
    *(count_then_sum, shares, shares_in_one_loop, two_loops, all_pairs, search_then_sum),
    *(any_then_sum, through_a_helper, two_generators, items_twice, after_a_library),
    *(again_and_again, hiding_the_error, Spread, Previous, KeptLazily),
    lambda key, values: [list(itertools.product(values, values))],
    eval("lambda key, values: [(sum(values), list(values))]"),
]


@pytest.mark.parametrize("reducer", TWICE)
def test_a_second_pass_fails_with_the_cure(reducer):
    pairs = [(key, n) for key in "ab" for n in (1, 3)]
    assert "list(values)" in error_of(Job(as_pair, reducer).collect, pairs, engine="inline")
    assert not reads_values_once(reducer().reduce if isinstance(reducer, type) else reducer)


@pytest.mark.parametrize("role", ["reducer", "combiner"])
@pytest.mark.parametrize("buffer", ["1M", "20K"])
def test_a_second_pass_over_one_late_group(role, buffer):
    def total(key, values):
        whole = sum(values)
        if key == 2500:
            whole += sum(values)
        yield key, whole

    job = Job(as_pair, **{role: total})
    message = error_of(job.collect, [(n, 1) for n in range(3000)], spill_buffer=buffer, maps=1)
    line = total.__code__.co_firstlineno
    assert f"line {line + 1}) and then read them again ({__file__}, line {line + 3})" in message
    assert f"the {role} read" in message
    assert "on the key 2500" in message


def head_and_rest(key, values):
    head = islice(values, 3)
    yield sum(head) + sum(values)


def in_chunks(key, values):
    total = 0
    while chunk := list(islice(values, 2)):
        total += sum(chunk)
    yield total


def stop_and_go_on(key, values):
    total = 0
    for value in values:
        total += value
        if value == 2:
            break
    yield total + sum(values)


def up_to_two(values):
    total = 0
    for value in values:
        total += value
        if value == 2:
            return total
    return total


def parsed(values):
    for value in values:
        yield int(value)


def the_rest_in_a_branch(key, values):
    for value in values:
        if value == 1:
            yield value + sum(values)


def a_named_iterator(key, values):
    numbers = iter(values)
    first = next(numbers, 0) + next(numbers, 0)
    yield first + sum(sum(run) for _, run in groupby(numbers))


def a_copy(key, values):
    values = list(values)
    yield sum(values) * len(values) // len(values)


ONCE = [
    *(head_and_rest, in_chunks, stop_and_go_on, the_rest_in_a_branch, a_named_iterator, a_copy),
    lambda key, values: [up_to_two(values) + sum(values)],
    lambda key, values: [sum(islice(parsed(values), 2)) + sum(parsed(values))],
    lambda key, values: [next((n for n in values), 0) + next(iter(values), 0) + sum(values)],
    lambda key, values: [sum(takewhile(lambda n: n < 9, values)) + sum(values)],
    lambda key, values: [sum(n for _, n in zip(range(2), values, strict=False)) + sum(values)],
    lambda key, values: [sum(map(sum, itertools.zip_longest(values, values, fillvalue=0)))],
    lambda key, values: [sum(map(sum, itertools.tee(values))) // 2],
    lambda key, values: [sum(list(values) if iter(values) is values else [])],
    lambda key, values: [sum(n for _, n in islice(values.items(), 2)) + sum(values)],
]


@pytest.mark.parametrize("reducer", ONCE)
def test_one_pass_in_several_steps(reducer):
    sizes = [1 + group % 5 for group in range(700)]  # Enough for the reducer to be inlined.
    pairs = [(group, n + 1) for group, size in enumerate(sizes) for n in range(size)]
    rows = Job(as_pair, reducer).collect(pairs, engine="inline", maps=1)
    assert rows == [size * (size + 1) // 2 for size in sizes]


def a_loop(key, values):
    previous = next(values)
    for value in values:
        yield values.key, value - previous


def the_top(key, values):
    for place, (own, _) in enumerate(islice(values.items(), 3)):
        yield place, own


def either_way(key, values):
    if key:
        yield up_to_two(values)
    else:
        yield from parsed(values)


PLAINLY_ONCE = [
    *(a_loop, the_top, a_copy, either_way),
    lambda key, values: [key],
    lambda key, values: [(key, sum(1 for _ in values))],
    lambda key, values: [statistics.mean(values)],
    lambda key, values: [Counter(values)],
    lambda key, values: [",".join(map(str, values))],
]


@pytest.mark.parametrize("reducer", PLAINLY_ONCE)
def test_usual_reducers_need_no_watching(reducer):
    assert reads_values_once(reducer)


def test_values_of_pairs_stand_in_for_a_group():
    assert list(a_loop("a", Values.of([("a", 1), ("b", 4)]))) == [("b", 3)]
