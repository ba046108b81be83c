"""A run refuses a combiner that changes the answer, and no other."""

import random
import statistics
from collections import Counter

import numpy as np
import pytest
from support import as_pair, error_of, write

from localmr import Job, count


def mean(key, values):
    numbers = list(values)
    yield key, sum(numbers) / len(numbers)


def size(key, values):
    yield key, sum(1 for _ in values)


def total(key, values):
    yield key, sum(list(values))


def frequent(key, values):
    if (whole := sum(values)) >= 100:
        yield key, whole


def listed(key, values):
    yield key, list(values)


class Median:
    def reduce(self, key, values):
        yield key, statistics.median(values)


@pytest.mark.parametrize(
    ("reducer", "combiner"),
    [
        *((function, function) for function in (mean, size, frequent, listed, Median)),
        (total, size),
        (total, frequent),
        (lambda key, values: [statistics.mean(values)], mean),
    ],
)
@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 100], [1, 1, 1, 4, 4], [*[0] * 5000, 7]], ids=len)
def test_a_combiner_that_changes_the_answer_is_refused(reducer, combiner, numbers):
    job = Job(lambda n: [("k", n)], reducer, combiner=combiner)
    message = error_of(job.collect, numbers, maps=2, engine="inline")
    assert "the combiner changes the answer: for the key 'k'" in message


def test_a_mode_is_no_combiner():
    def mode(key, values):
        yield key, Counter(values).most_common(1)[0][0]

    job = Job(lambda letter: [(0, letter)], mode, combiner=mode)
    assert "changes the answer" in error_of(job.collect, list("abcab"), engine="inline")


def merged(key, counters):
    first = next(counters)
    for other in counters:
        first.update(other)
    yield key, first


def sum_and_count(key, pairs):
    yield key, tuple(map(sum, zip(*pairs, strict=True)))


SOUND = {
    "floats": (total, lambda n: (-1) ** n * 1e9 / n),
    "float32": (total, lambda n: np.float32(1 / n)),
    "arrays": (total, lambda n: np.array([1 / n, n])),
    "largest": (lambda key, values: [(key, max(values))], lambda n: n * 37 % 101),
    "top 3": (lambda key, values: [(key, n) for n in sorted(values)[-3:]], lambda n: n),
    "distinct": (lambda key, values: [(key, n) for n in set(values)], lambda n: str(n % 7)),
    "changed in place": (merged, lambda n: Counter([n % 5])),
    "sum and count": (sum_and_count, lambda n: (1 / n, 1)),
    "joined": (lambda key, texts: [(key, ",".join(set(",".join(texts).split(","))))], str),
    "any one": (lambda key, values: [(key, random.choice(list(values)))], lambda n: n),
    "without zeros": (lambda key, values: [(key, n) for n in [sum(values)] if n], lambda n: n % 2),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_combiner_is_accepted(name):
    function, value = SOUND[name]
    job = Job(lambda n: [(n % 6, value(n))], function, combiner=function)
    assert job.collect(range(1, 200), maps=3, engine="inline")


def test_a_reducer_may_undo_what_its_combiner_nests():
    def flattened(value):
        return [n for inner in value for n in flattened(inner)] if type(value) is list else [value]

    job = Job(as_pair, lambda key, values: [flattened(list(values))], combiner=listed)
    assert job.collect([(0, n) for n in range(9)], maps=2) == [list(range(9))]


def test_the_trial_is_neither_counted_nor_heard(capfd):
    def noisy(key, values):
        count("calls")
        print("called")
        yield key, max(values)

    job = Job(lambda line: [(0, int(line))], combiner=noisy)
    assert job.run(write("in", "1\n2\n3\n"), "out", maps=1).counters["calls"] == 1
    assert capfd.readouterr().err.count("called") == 1
