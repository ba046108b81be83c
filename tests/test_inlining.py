"""Functions that the engine compiles into its loop must behave as if they had been called."""

import importlib.util
import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pytest
from support import collected_by

import localmr
from localmr import Job, JobError
from localmr.functions.compile.definitions import loop_safe_definition

NUMBERS = range(6000)
SCALE = 3


@dataclass
class Box:
    items: list


def plain(n):
    yield (n % 7, str(n)), n


def shadows_our_names(n):
    type, len, tuple, room, key, value, item, inputs, b5 = range(n, n + 9)
    yield (type, len, tuple, room), (key, value, item, inputs, b5)


def returns_early(n):
    """With a docstring."""
    try:
        share: int = 100 // (n % 5)
    except ZeroDivisionError as error:
        yield "error", str(error)
        return
    if not (rest := n % 3) or rest > 5:
        return
    yield "share", share * SCALE + rest


def names_a_global_in_a_comprehension(n):
    global SCALE
    yield sum([2 * SCALE for SCALE in range(n % 3)]), SCALE


def changes_shape(n):
    if n < 1500:
        yield n, (n, "a")
    elif n < 3000:
        yield n + 0.5, (None, [n], True)
    elif n < 4500:
        yield [2**70 + n, {"a": n, "b": (n,)}]
    else:
        yield n, {"a": n if n % 2 else str(n), "b": ()}


def reuses_an_object(n):
    box = Box([])
    for step in range(n % 4):
        box.items.append(step)
        yield n, box
    else:
        yield n, (box.items, box.items.append("last"))


def floods(n):
    yield from ((step, "x") for step in range(30_000 * (n % 2500 == 999)))
    while n % 1000 == 1:
        yield n, b"y"
        n += 1


def rebinds_its_input(n):
    n, *others = divmod(n, 10)
    yield (*others, n), {"a": 1, "a": n}  # noqa: F601


def closure(offset):
    calls = 0

    def mapper(n):
        nonlocal calls
        calls += 1
        yield n + offset, calls

    return mapper


class Stateful:
    def setup(self):
        self.total = 0

    def map(self, n):
        self.total += n
        yield n % 3, self.total


INLINED = [plain, shadows_our_names, returns_early, changes_shape, reuses_an_object, floods]
INLINED += [rebinds_its_input]


@pytest.mark.parametrize("mapper", INLINED)
@pytest.mark.parametrize("reduces", [0, 1])
def test_an_inlined_mapper_gives_what_calling_it_gives(mapper, reduces):
    assert loop_safe_definition(mapper, 0, 1)
    expected = [item for n in NUMBERS for item in mapper(n)]
    if reduces:
        expected = sorted(map(tuple, expected), key=lambda pair: pair[0])
    if mapper is reuses_an_object:  # A list of what it yields shows only each box's last state.
        expected = Job(lambda n: (item for item in mapper(n))).collect(NUMBERS, reduces=reduces)
    rows = collected_by(
        "inlined mapper", Job(mapper), NUMBERS, reduces=reduces, maps=1, memory="16M"
    )
    assert repr(rows) == repr(expected)


def test_a_global_that_is_also_a_comprehensions_variable():
    expected = [pair for n in range(600) for pair in names_a_global_in_a_comprehension(n)]
    job = Job(names_a_global_in_a_comprehension, reduces=0)
    assert job.collect(range(600), maps=1, engine="inline") == expected


def test_state_in_closures_and_objects_carries_on():
    rows = collected_by("inlined mapper", Job(closure(10)), NUMBERS, reduces=0, maps=1)
    assert rows == [(n + 10, n + 1) for n in NUMBERS]
    assert loop_safe_definition(Stateful.map, 1, 1)
    rows = collected_by("inlined mapper", Job(Stateful), NUMBERS, reduces=0, maps=1)
    assert rows == [(n % 3, n * (n + 1) // 2) for n in NUMBERS]


def test_late_calls_share_one_frame():
    def mapper(n):
        yield sys._getframe().f_code.co_argcount > 1, None

    rows = Job(mapper).collect(NUMBERS, reduces=0, maps=1)
    assert (rows[0][0], rows[-1][0]) == (False, True)


def only_in_a_branch(n):
    if n < 5000:
        found = n
    yield found, 1


def only_in_a_loop(n):
    for found in range(n < 5000):  # noqa: B007
        pass
    yield found, 1


def only_without_an_error(n):
    try:  # noqa: SIM105
        found = 1 // (n - 5000)
    except ZeroDivisionError:
        pass
    yield found, 1


def only_after_a_test(n):
    if n < 5000 and (found := n):
        pass
    yield found, 1


def only_added_to(n):
    if n < 5000:
        found = 0
    found += 1
    yield n, 1


@pytest.mark.parametrize(
    "mapper",
    [only_in_a_branch, only_in_a_loop, only_without_an_error, only_after_a_test, only_added_to],
)
def test_a_variable_never_keeps_the_value_from_the_record_before(mapper):
    with pytest.raises(JobError, match=r"(?s)item 5001 .*UnboundLocalError"):
        Job(mapper).collect(NUMBERS, maps=1)


def test_a_return_inside_a_loop_ends_only_that_call():
    def mapper(n):
        for step in range(3):
            if step == n % 3:
                return
            yield n, step

    rows = Job(mapper).collect(NUMBERS, reduces=0, maps=1)
    assert rows == [item for n in NUMBERS for item in mapper(n)]


def test_a_file_left_open_is_closed_before_the_next_call():
    def mapper(n):
        yield n, Path("last").read_text()
        file = open("last", "w")  # noqa: SIM115
        file.write(str(n))

    Path("last").write_text("-1")
    assert collected_by("inlined mapper", Job(mapper), range(1500), maps=1) == [
        (n, str(n - 1)) for n in range(1500)
    ]


def fails_late(n):
    yield n, 1 // (n - 5000)


def stops_late(n):
    yield n, next(iter(range(n != 5000)))


def no_pair_late(n):
    yield (n, 1) if n != 5000 else "ab"


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (fails_late, r"(?s)item 5001 .*in fails_late\n +yield n, 1 // \(n - 5000\)"),
        (stops_late, r"let StopIteration escape .* item 5001 "),
        (no_pair_late, r"(?s)yielded 'ab', which is not a .*item 5001 "),
    ],
)
def test_errors_name_the_record_and_the_line(mapper, message):
    with pytest.raises(JobError, match=message):
        Job(mapper).collect(NUMBERS, maps=1)


def test_a_file_that_changed_since_it_was_imported_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def mapper(n):\n    yield n, 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def mapper(n):\n    yield n, 2\n")
    assert Job(module.mapper).collect(NUMBERS, maps=1) == [(n, 1) for n in NUMBERS]


def test_an_inlined_reducer_sees_each_group_and_its_keys():
    def mapper(n):
        yield (n // 3, -n), n

    def reducer(key, values):
        localmr.count("groups")
        if key[0] % 3 == 0:
            return
        yield key, values.key, next(values), values.key
        if key[0] % 3 == 1:
            yield from values.items()

    expected = []
    for group, members in groupby(NUMBERS, lambda n: n // 3):
        first, *rest = [((group, -n), n) for n in reversed(list(members))]
        expected += [(first[0], first[0], first[1], first[0])] * (group % 3 > 0)
        expected += rest * (group % 3 == 1)
    assert loop_safe_definition(reducer, 0, 2)
    assert (
        collected_by("inlined reducer", Job(mapper, reducer, group_by=0), NUMBERS, memory="16M")
        == expected
    )


def test_only_a_reducer_that_passes_its_values_on_is_skipped():
    def values_on(key, lines):
        for line in lines:  # noqa: UP028
            yield line

    def keys_on(key, values):
        yield from key

    def mapper(n):
        yield (n % 2, "a"), n

    assert collected_by("values passed on", Job(mapper, values_on), range(4)) == [0, 2, 1, 3]
    assert collected_by("values passed on", Job(mapper, lambda key, values: values), range(4)) == [
        0,
        2,
        1,
        3,
    ]
    assert collected_by("values passed on", Job(mapper, keys_on), range(4), taken=False) == [
        0,
        "a",
        1,
        "a",
    ]


def test_an_inlined_combiner_adds_up_and_may_not_change_its_key():
    def mapper(n):
        yield f"k{n % 3000}", 1

    def add_up(key, values):
        yield key, sum(values, 0)

    def renames(key, values):
        if key == "k999":
            key = "other"
        yield key, sum(values)

    rows = collected_by(
        "inlined reducer",
        Job(mapper, add_up, combiner=add_up),
        range(90_000),
        spill_buffer="1M",
        maps=1,
    )
    assert rows == sorted((f"k{n}", 30) for n in range(3000))
    with pytest.raises(JobError, match="changed the key 'k999'"):
        Job(mapper, combiner=renames).collect(NUMBERS, maps=1)


def summing(key, values):
    yield key, sum(values)


@pytest.mark.parametrize("values", [[1], [3, -7], [2**62], [-(2**62), 1], [1, 0.5], [True]])
def test_a_summing_combiner_gives_what_sum_gives(values):
    def mapper(n):
        yield f"k{n % 7}", values[n % len(values)]

    expected = [
        (f"k{key}", sum(values[n % len(values)] for n in range(key, 3000, 7))) for key in range(7)
    ]
    rows = collected_by(
        "sums in bulk",
        Job(mapper, summing, combiner=summing),
        range(3000),
        taken=values in ([1], [3, -7]),
        spill_buffer="30K",
        maps=1,
    )
    assert repr(rows) == repr(expected)


def test_a_combiner_with_a_sum_of_its_own_is_called(monkeypatch):
    monkeypatch.setitem(globals(), "sum", max)
    assert Job(lambda n: [("k", n)], combiner=summing).collect(range(5), maps=1) == [("k", 4)]


def test_a_flood_of_pairs_with_odd_keys_among_them():
    def mapper(n):
        for part in range(n % 700 if n % 50 == 0 else n % 3):
            yield (None if n % 97 == 0 else n * 1000 + part), 7

    expected = [pair for n in range(5000) for pair in mapper(n)]
    expected.sort(key=lambda pair: -1 if pair[0] is None else pair[0])
    assert (
        collected_by("inlined mapper", Job(mapper), range(5000), memory="16M", maps=1) == expected
    )
