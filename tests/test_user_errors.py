import os
import sys

import pyarrow as pa
import pytest
from support import as_pair, by_line, error_of, write

from localmr import Job, JobError, UsageError


def parse(line):
    yield int(line), None


def test_a_mapper_error_names_the_file_the_line_and_the_users_code():
    path = write("numbers.txt", "1\r\n" * 200_000 + "oops\n2\n")
    message = error_of(Job(parse).run, path, "out", maps=2)
    assert "the mapper failed on numbers.txt, line 200001: 'oops'" in message
    assert "in parse\n    yield int(line), None" in message
    assert "ValueError: invalid literal" in message
    assert "localmr/functions" not in message


@pytest.mark.parametrize("role", ["reducer", "combiner"])
def test_a_reducer_error_names_the_key(role):
    def divide(key, values):
        yield key, 1 / key[1]

    pairs = [(("a", n), 0) for n in range(-5, 5)]
    message = error_of(Job(as_pair, **{role: divide}).collect, pairs)
    assert f"the {role} failed on the key ('a', 0)" in message
    assert "ZeroDivisionError" in message


@pytest.mark.parametrize(
    ("parameters", "start"),
    [
        ({"sort_by": lambda key: 1 / key}, "the key function failed on the key 0"),
        ({"partitioner": lambda key, n: 1 // key % n}, "the partitioner failed on the key 0"),
        ({"sort_comparator": lambda a, b: 1 / a - 1 / b}, "the comparator failed on the keys"),
        ({"grouping_comparator": lambda a, b: 1 / a - 1 / b}, "the comparator failed on the keys"),
    ],
)
def test_an_error_in_an_ordering_function_names_the_key(parameters, start):
    job = Job(as_pair, **parameters)
    message = error_of(job.collect, [(2, 0), (0, 0), (1, 0)], reduces=2, maps=1)
    assert message.startswith(start)
    assert "ZeroDivisionError" in message


@pytest.mark.parametrize("item", ["ab", 5, (1, 2, 3), (1,), None, {"a": 1, "b": 2}])
def test_yielding_something_other_than_a_pair(item):
    def mapper(line):
        yield line, 1
        if line == "bad":
            yield item

    message = error_of(Job(mapper).run, write("in", "good\n" * 500 + "bad\n"), "out", maps=1)
    assert f"the mapper yielded {item!r}, which is not a (key, value) pair" in message
    assert "in, line 501: 'bad'" in message


def yields_and_returns(line):
    if not line:
        yield line, 0
    return line, 1


def returns_one_way(line):
    yield from ()
    return (line, 1) if line else None


@pytest.mark.parametrize(
    "mapper",
    [lambda line: (line, 1), lambda line: ((line, 1), (2, 3)), yields_and_returns, returns_one_way],
)
def test_returning_a_pair(mapper):
    assert "it must `yield` its output" in error_of(Job(mapper).collect, ["ab"])


@pytest.mark.parametrize("result", [("k", 1), "text", 5, {"a": 1}])
def test_a_reducer_that_returns_its_row(result):
    message = error_of(Job(by_line, lambda key, values: result).collect, ["a"])
    assert f"the reducer returned {result!r}; it must `yield`" in message


def test_a_returned_table_is_not_taken_for_its_columns():
    job = Job(by_line, lambda key, values: pa.table({"n": [1, 2]}))
    assert "Yield its rows" in error_of(job.collect, ["a"], engine="inline")


def test_returning_a_list_or_a_generator_or_nothing_is_fine():
    assert Job(lambda n: [(n, 1)] if n else None).collect([0, 1]) == [(1, 1)]
    assert Job(lambda n: ((n, m) for m in (1, 2))).collect([0]) == [(0, 1), (0, 2)]


def stops_in_a_generator(line):
    yield line, next(iter(()))


@pytest.mark.parametrize("mapper", [stops_in_a_generator, lambda line: [(line, next(iter(())))]])
def test_stop_iteration_is_never_taken_for_the_end(mapper):
    message = error_of(Job(mapper).collect, ["a"])
    assert "the mapper let StopIteration escape" in message
    assert "next(iter(()))" in message


def test_sys_exit_is_not_success():
    assert "SystemExit" in error_of(Job(lambda line: sys.exit(0)).collect, ["a"])


def test_a_worker_that_dies_does_not_hang_the_job():
    message = error_of(Job(by_line, lambda key, values: os._exit(0)).collect, ["a"])
    assert "reduce 0 failed 4 times" in message
    assert "exited with status 0" in message


def test_inline_keeps_the_original_exception_for_a_debugger():
    with pytest.raises(JobError) as caught:
        Job(parse).collect(["x"], engine="inline")
    assert isinstance(caught.value.__cause__, ValueError)


def test_inline_runs_in_this_process_and_the_default_does_not():
    job = Job(lambda _: [(os.getpid(), 0)], lambda mapped_in, _: [(mapped_in, os.getpid())])
    assert job.collect([0], engine="inline") == [(os.getpid(), os.getpid())]
    assert len({os.getpid(), *job.collect([0])[0]}) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"maps": 0}, "--maps must be a whole number from 1"),
        ({"reduces": 1.5}, "--reduces must be a whole number"),
        ({"memory": "lots"}, "--memory must be a size"),
        ({"memory": 512}, "with its unit"),
        ({"engine": "yarn"}, "--engine must be one of processes"),
        ({"reducers": 2}, "did you mean reduces"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        Job(by_line).collect(["a"], **options)


def test_functions_of_the_wrong_shape_are_refused():
    assert "must be a function of (record)" in error_of(Job, lambda key, value: ())
    assert "must be a function of (key, values)" in error_of(Job, by_line, by_line)
    assert "needs a map() method" in error_of(Job, dict)
