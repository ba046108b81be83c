"""One real Spark, with two executor processes on loopback, serves all of these tests."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import psutil
import pytest
from support import (
    CONFORMANCE,
    as_pair,
    error_of,
    events_of,
    localmr,
    needs_java,
    parts,
    saved_counters,
    whole_group,
    write,
    write_script,
)

import localmr as library
from localmr import Job, desc, sort_table
from localmr.cli.main import main

pytestmark = pytest.mark.xdist_group("spark")
SMALL_BLOCKS = {"maps": 2, "reduces": 3, "spill_buffer": "64K"}


@pytest.fixture(scope="module")
def spark():
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        for name in ("spark.driver.host", "spark.driver.bindAddress"):
            builder.config(name, "127.0.0.1")
        session = builder.config("spark.ui.enabled", "false").getOrCreate()
    yield session
    java = SparkContext._gateway.proc
    session.stop()
    java.stdin.close()
    java.wait()


def on_spark(test):
    return needs_java(pytest.mark.usefixtures("spark")(test))


def assert_same_as_the_default(job, source, **options):
    ours = job.run(source, "ours", **options)
    theirs = job.run(source, "theirs", engine="spark", **options)
    assert parts("theirs") == parts("ours")
    assert theirs.counters == ours.counters
    return theirs


@on_spark
@pytest.mark.parametrize("name", ["secondary-sort", "join", "top-words", "terasort"])
def test_an_example_gives_the_same_bytes_and_counters(name):
    for engine in ("processes", "spark"):
        arguments = ["-o", engine, "--engine", engine, "--maps", "2", "--reduces", "2", "-q"]
        assert main(["run", name, *arguments]) == 0
    assert parts("spark") == parts("processes")
    assert saved_counters("spark") == saved_counters("processes")
    assert main(["report", "spark", "-o", "report.html"]) == 0


@on_spark
@pytest.mark.parametrize(
    "name", ["secondary-sort-new-names", "cmdenv-and-files", "aggregate", "zero-reducers"]
)
def test_streaming_gives_hadoops_bytes_and_counters(name, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CONFORMANCE / name, name))
    case = json.loads(Path("case.json").read_text())
    assert main(["streaming", *case["args"], "--engine", "spark"]) == 0
    assert parts("output") == parts("expected")
    assert case["counters"].items() <= saved_counters("output").items()


@on_spark
def test_a_table_is_sorted_by_ranges():
    rows = [f"{n * 7919 % 50},{n * 31 % 1000},{n}\n" for n in range(20_000)]
    write("in.csv", "a,b,c\n" + "".join(rows))
    sort_table("in.csv", "out.csv", group_by="a", order_by="b:desc", engine="spark", **SMALL_BLOCKS)
    rows.sort(key=lambda row: (int(row.split(",")[0]), -int(row.split(",")[1])))
    assert Path("out.csv").read_text() == "a,b,c\n" + "".join(rows)


class Version:
    """It can be compared but not hashed, which shows only once a map has run."""

    def __init__(self, number):
        self.number = number

    def __lt__(self, other):
        return self.number < other.number


def by_version(n):
    yield Version(n % 7), n


def first_and_count(key, values):
    yield next(values), sum(1 for _ in values)


@on_spark
@pytest.mark.parametrize(
    "job",
    [
        Job(lambda n: [((n % 5 // 3, -n), n)], first_and_count, group_by=0, total_order=True),
        Job(
            lambda n: [(n + n // 3500, n)],
            first_and_count,
            grouping_comparator=lambda a, b: abs(a - b) > 1,
        ),
        Job(by_version, first_and_count),
    ],
    ids=["large groups", "chained groups", "unhashable keys"],
)
def test_ranges_keep_groups_whole(job):
    expected = job.collect(range(6000), **SMALL_BLOCKS)
    assert job.collect(range(6000), engine="spark", **SMALL_BLOCKS) == expected


@on_spark
def test_local_classes_and_registered_comparators_cross_a_pipeline():
    @dataclass
    class Reading:
        level: int
        extra: object

    def make(n):
        yield Reading(n % 3, [Decimal(n)]), [Reading(n, None)]

    library.register_comparator(Reading, lambda a, b: b.level - a.level)
    job = Job(make).then(Job(as_pair, reduces=0))
    try:
        assert job.collect(range(9), engine="spark") == job.collect(range(9))
    finally:
        library.register_comparator(Reading, None)


@on_spark
def test_the_jobs_file_and_its_neighbours_are_shipped(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = """
        import os, pathlib
        from localmr import Job

        FACTOR = 1

        def mapper(line):
            pathlib.Path("code/late_neighbour.py").unlink(missing_ok=True)
            import late_neighbour
            word = pathlib.Path(late_neighbour.__file__).with_name("word.txt").read_text()
            yield word, late_neighbour.NUMBER * FACTOR

        job = Job(mapper, reduces=0)
    """
    write_script("code/shipped_job.py", source)
    write("code/word.txt", "word")
    sys.path.insert(0, "code")
    import shipped_job

    for number in (1, 2):
        write("code/late_neighbour.py", f"NUMBER = {number}")
        shipped_job.FACTOR = 10
        assert shipped_job.job.collect(["a", "b"], engine="spark") == [("word", 10 * number)] * 2


@on_spark
def test_a_module_exists_once_and_has_the_drivers_globals(monkeypatch):
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    source = """
        import dataclasses, functools, threading

        LOCK, MISSING, LIMIT, NAMES, SEEN = threading.Lock(), object(), 0, {}, []

        @dataclasses.dataclass
        class Word:
            text: str
            language = "en"

        @functools.cache
        def parse(text, default=MISSING, seen=SEEN):
            return Word(text), default is MISSING, LIMIT, list(seen)

        def load():
            global NAMES
            NAMES = {"a": "Alpha"}

        def lookup(marker):
            return lambda text: (NAMES.get(text), marker is MISSING)
    """
    write_script("space/words.py", source)
    from space import words

    words.LIMIT, words.Word.language = 5, "zh"
    words.SEEN.append(1)
    lookup = words.lookup(words.MISSING)

    def mapper(text):
        from space.words import LOCK, Word

        with LOCK:
            words.load()
        word, *rest = words.parse(text)
        yield isinstance(word, Word), word.language, *rest, words.NAMES, *lookup(text)

    expected = [(True, "zh", True, 5, [1], {"a": "Alpha"}, "Alpha", True)]
    assert Job(mapper, reduces=0).collect(["a"], engine="spark") == expected
    assert "restore" not in Path("space/words.py").read_text()


@needs_java
def test_a_script_starts_its_own_spark_and_leaves_nothing_running():
    source = """
        import collections, functools, psutil
        from localmr import Job

        @functools.lru_cache
        def square(n):
            return n * n

        def zero():
            return 0

        class Mapper:
            @functools.cached_property
            def offset(self):
                return 1

            def map(self, n):
                yield square(n) + self.offset, collections.defaultdict(zero)

        ((key, value),) = Job(Mapper).collect([3], engine="spark", master="local[1]")
        assert (key, value["a"]) == (10, 0)
        assert not psutil.Process().children()
    """
    done = subprocess.run([sys.executable, write_script("script.py", source)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@on_spark
def test_an_error_in_the_job_is_told_as_on_the_default_engine():
    def mapper(line):
        yield int(line), None

    message = error_of(Job(mapper).run, write("in", "1\nx\n"), "out", engine="spark")
    assert message.startswith("the mapper failed on in, line 2: 'x'")
    assert "yield int(line), None" in message
    assert not Path("out").exists()
    assert main(["report", message.split()[-1], "-o", "report.html"]) == 0


@on_spark
def test_what_cannot_work_is_named(monkeypatch):
    job, lock = Job(as_pair), threading.Lock()
    assert "spark.master" in error_of(job.collect, [], engine="spark", master="local[1]")
    assert "cannot be sent" in error_of(Job(lambda _: [lock]).collect, [], engine="spark")
    monkeypatch.setattr("localmr.spark.stages.identity", lambda: "localmr 9 (0)")
    message = error_of(job.collect, [], engine="spark")
    assert "has localmr 0." in message and "the driver has localmr 9 (0)" in message


@on_spark
def test_a_killed_executor_changes_nothing():
    marker = write("armed", "").absolute()

    def mapper(line):
        library.count("lines")
        yield (int(line) % 10, int(line)), line

    def reducer(key, values):
        executors = [p for p in psutil.Process().parents() if "Executor" in " ".join(p.cmdline())]
        if executors and key[0] == 7 and marker.exists():
            marker.unlink()
            os.kill(executors[0].pid, signal.SIGKILL)
            signal.pause()
        yield from whole_group(key, values)

    write("in", "".join(f"{n}\n" for n in range(5000)))
    job = Job(mapper, reducer, group_by=0, sort_by=desc(1))
    result = assert_same_as_the_default(job, "in", maps=4, reduces=2)
    assert not marker.exists()
    assert events_of(result, "attempt_ended", kind="reduce", status="killed")


@pytest.mark.parametrize("option", [["--fault", "kill:map:0"], ["--nodes", "2"]])
def test_an_option_without_meaning_there_is_refused(option):
    shown = localmr("run", "--engine", "spark", *option, status=2).stderr
    assert f"{option[0]} has no meaning with --engine spark" in shown


def test_what_is_missing_is_named(monkeypatch):
    job = Job(as_pair)
    assert "add --engine spark" in error_of(job.collect, [], master="local")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "spark extra" in error_of(job.collect, [], engine="spark")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setenv("JAVA_HOME", "nowhere")
    assert "needs Java 17" in error_of(job.collect, [], engine="spark")


@needs_java
def test_the_callers_job_group_reaches_spark(spark):
    context = spark.sparkContext
    context.setJobGroup("nightly", "the caller's")
    try:
        Job(as_pair).collect([(1, 2)], engine="spark", maps=1, reduces=0)
    finally:
        context._jsc.clearJobGroup()
    assert context.statusTracker().getJobIdsForGroup("nightly")


@needs_java
def test_spark_reads_back_the_parquet_that_it_wrote(spark):
    frame = spark.sql(
        """select cast(2 - id as smallint) id, timestamp'9999-12-30 01:02:03.000004' until,
        timestamp_ntz'2020-01-01 00:00:00' wall, cast(1.5 as decimal(9, 2)) price,
        map('a', cast(0.1 as float)) m, named_struct('days', array(date'2020-01-01')) s,
        interval 3 days span, concat('San José ', id) city from range(0, 2, 1, 1)"""
    )
    frame.write.partitionBy("city").parquet(os.path.abspath("in"))
    job = Job(lambda row: [(row["id"], row)], lambda _, rows: rows, output_format="parquet")
    job.run("in", "job", engine="inline")
    sort_table("in", "sorted.parquet", order_by="id", engine="inline")
    written = spark.read.parquet(os.path.abspath("in"))
    ours, ordered = (spark.read.parquet(os.path.abspath(p)) for p in ("job", "sorted.parquet"))
    assert ours.schema == ordered.schema == written.schema
    rows = written.union(ours).union(ordered).coalesce(1).collect()
    assert rows[2:] == sorted(rows[:2]) * 2
