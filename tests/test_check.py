import gzip
import random

import pandas as pd
import pytest
from support import as_pair, error_of, keys_only, localmr, write, write_script

from localmr import BatchMapper, CheckFailed, Job, check
from localmr.cli.main import main
from localmr.examples import example_names, wordcount
from localmr.formats.json_columns import Shape

PAIRS = [((n % 3, n * 7 % 11), n) for n in range(30)]


def finding(job, records=PAIRS):
    with pytest.raises(CheckFailed) as caught:
        check(job, records)
    assert isinstance(caught.value, AssertionError)
    return str(caught.value)


def mean(key, values):
    numbers = list(values)
    yield key, sum(numbers) / len(numbers)


def test_a_reducer_that_relies_on_tie_order():
    message = finding(Job(lambda pair: [(pair[0][0], pair[1])], lambda k, v: [(k, next(v))]))
    assert message.startswith("The reducer relies on the order of tied records")
    assert "only in the plainest run: (0, 0)" in message
    assert "only with ties reversed: (0, 27)" in message
    assert "combiner" not in message and "mapper" not in message


def test_a_mean_as_combiner():
    message = finding(Job(lambda pair: [(pair[0][0], pair[1] ** 2)], mean, combiner=mean))
    assert message.startswith("The combiner changes the answer")


def test_a_reducer_that_needs_the_combiner():
    job = Job(as_pair, lambda k, v: [max(v)[0]], combiner=lambda k, v: [(k, (max(v),))])
    assert "fails unless the combiner runs" in finding(job)


def test_a_partitioner_that_splits_groups():
    message = finding(Job(as_pair, keys_only, group_by=0, partitioner=lambda key, n: key[1] % n))
    assert message.startswith("The partitioner splits a group: with 2 reducers, (0, 2) goes")


def test_a_comparator_that_is_not_transitive():
    beats = {("rock", "scissors"), ("scissors", "paper"), ("paper", "rock")}
    job = Job(as_pair, sort_comparator=lambda a, b: ((a, b) in beats) - ((b, a) in beats))
    message = finding(job, [(hand, 0) for hand in ("rock", "paper", "scissors")])
    assert message.startswith("The sort comparator is not transitive")
    assert all(hand in message for hand in ("rock", "paper", "scissors"))
    nearly = Job(as_pair, sort_comparator=lambda a, b: 0 if abs(a - b) < 2 else a - b)
    assert "not transitive" in finding(nearly, [(n, 0) for n in range(500)])


def test_a_comparator_that_is_not_consistent():
    assert "not consistent" in finding(
        Job(as_pair, sort_comparator=lambda a, b: -1 if a < b else 1)
    )


def test_groups_that_are_not_contiguous():
    job = Job(as_pair, keys_only, grouping_comparator=lambda a, b: a[1] - b[1])
    assert "A group is not contiguous" in finding(job)


def test_a_mapper_that_carries_state():
    heading = [None]

    def mapper(line):
        if line.endswith(":"):
            heading[0] = line
        else:
            yield heading[0], 1

    lines = ["a:", "x", "x", "x", "b:", "x", "x", "x"]
    assert finding(Job(mapper, wordcount.add_up), lines).startswith("The mapper carries state")


def test_a_job_that_differs_from_run_to_run():
    assert "each time" in finding(Job(lambda _: [(random.random(), 0)]))


class RunningCount:
    seen = 0

    def reduce(self, key, values):
        self.seen += 1
        yield key, self.seen


def test_a_reducer_with_state_is_sound_only_if_the_job_fixes_one_reducer():
    assert "depends on the number of reducers" in finding(Job(as_pair, RunningCount))
    assert check(Job(as_pair, RunningCount, reduces=1), PAIRS).records == 30


def test_rounding_in_sums_of_floats_is_not_a_finding():
    job = Job(lambda n: [(n % 2, 1 / (n + 1))], wordcount.add_up, combiner=wordcount.add_up)
    assert check(job, range(500)).runs > 10


def test_a_large_input_is_sampled_and_an_empty_one_refused(monkeypatch):
    monkeypatch.setattr("localmr.insight.check.SAMPLE_BYTES", 5000)
    result = check(wordcount.job, str(write("in", "word\n" * 5000)))
    assert (result.records, result.sampled) == (1000, True)
    assert "no records" in error_of(check, wordcount.job, [])


@pytest.mark.parametrize("name", example_names())
def test_every_example_is_sound(name, capsys):
    assert main(["check", name]) == 0
    assert capsys.readouterr().out.startswith("Sound")


def test_the_command_exits_1_with_the_cause():
    source = """
        from localmr import Job
        job = Job(lambda line: [line.split()], lambda key, values: [next(values)])
    """
    done = localmr(
        "check", write_script("first.py", source), "-i", "-", input="k a\nk b\n", status=1
    )
    assert "relies on the order of tied records" in done.stdout


def test_the_verdict_claims_only_what_was_varied():
    combined = check(wordcount.job, ["a b", "a"], engine="inline")
    assert combined.varied == ("splits", "tie orders", "reducer counts", "combiner passes")
    assert "Not tested" not in str(combined)
    fixed = str(check(Job(as_pair, keys_only, reduces=1), PAIRS, engine="inline"))
    assert "with other splits, tie orders gave" in fixed
    assert "Not tested: other reducer counts, as the job's is fixed at 1" in fixed
    map_only = str(check(Job(as_pair, reduces=0), PAIRS, engine="inline"))
    assert "with other splits gave the same rows." in map_only


def test_an_empty_output_is_not_called_sound():
    assert "gave no rows" in error_of(check, Job(lambda _: ()), PAIRS, engine="inline")


class Numbering:
    seen = 0

    def map(self, record):
        self.seen += 1
        yield self.seen


def test_a_generator_and_a_later_stage_are_split_too():
    numbering = Job(Numbering, reduces=0)
    assert "carries state" in error_of(check, numbering, iter(PAIRS), engine="inline")
    later = Job(as_pair, reduces=1).then(numbering)
    assert "carries state" in error_of(check, later, PAIRS, engine="inline")


def test_the_middle_of_a_frame_is_compared():
    def frame(key, values):
        yield pd.DataFrame({"n": [*range(50), *values, *range(50)]})

    job = Job(lambda n: [(0, n)], frame)
    assert "order of tied records" in error_of(check, job, [1, 2], engine="inline")


@pytest.mark.parametrize("mapper", [lambda _: [1], BatchMapper(lambda batch: batch)])
@pytest.mark.parametrize(
    ("name", "encode", "options"),
    [
        ("in.gz", lambda text: gzip.compress(text.encode()), {}),
        ("in.csv.gz", lambda text: gzip.compress(text.encode()), {"input_format": "csv"}),
        ("in", lambda text: text.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_only_the_start_of_an_unsplittable_file_is_read(mapper, name, encode, options, monkeypatch):
    monkeypatch.setattr("localmr.insight.check.SAMPLE_BYTES", 5000)
    damaged_at_its_end = write(name, encode("word\n" * 1_000_000)[:-1])
    result = check(Job(mapper, reduces=0), damaged_at_its_end, engine="inline", **options)
    assert (result.records, result.sampled) == (1000, True)
    assert "splits" not in result.varied and "Not tested: other splits" in str(result)


def test_only_some_of_many_whole_files_are_read(monkeypatch):
    monkeypatch.setattr("localmr.insight.check.SAMPLE_BYTES", 5000)
    for number in range(20):
        write(f"in/{number}", "x" * 1000)
    job = Job(lambda file: [len(file[1])], reduces=0, input_format="files")
    result = check(job, "in", engine="inline")
    assert (result.records, result.sampled, result.varied) == (5, True, ("splits",))


def test_json_columns_are_settled_once_for_all_runs(monkeypatch):
    settled, types = [], Shape.types
    monkeypatch.setattr(Shape, "types", lambda shape: settled.append(shape) or types(shape))
    source = write("in.jsonl", "".join(f'{{"k": {n % 3}, "v": {n}}}\n' for n in range(30)))
    mapper = BatchMapper(lambda batch: batch, key="k")
    job = Job(mapper, lambda key, values: [(key, sum(values))], input_format="jsonl")
    assert check(job, source).runs > 1
    assert len(settled) == 1
