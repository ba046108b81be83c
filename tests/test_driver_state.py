"""What a worker finds of the driver, whether it is a fork or a fresh process."""

import csv
import functools
import gzip
import logging
import os
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, write, write_script

from localmr import Job, task
from localmr.cluster import processes


@pytest.fixture
def clean(monkeypatch):
    monkeypatch.setattr(processes, "fork_hazards", lambda: {"libpool.so"})
    monkeypatch.setattr(processes, "shows_deadlocks", lambda: False)


@pytest.fixture
def forked(monkeypatch):
    monkeypatch.setattr(processes, "fork_hazards", set)


@pytest.fixture(params=["forked", "clean"])
def either(request):
    request.getfixturevalue(request.param)


def mapped(mapper, items, **options):
    return Job(mapper, reduces=0).collect(items, **{"maps": 2, **options})


def output_of(source):
    script = write_script("script.py", source)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_script_and_a_module_that_have_used_polars():
    helper = """
        import polars
        def work():
            return len(polars.DataFrame({"v": range(9000)}).sort("v").group_by("v").len())
        AT_IMPORT = work()
        with open("made.txt", "a") as made:
            made.write("once")
    """
    write_script("helper.py", helper)
    script = """
        import helper
        from localmr import Job
        class Box:
            size = 1
        print(Job(lambda box: [helper.work() + box.size], reduces=0).collect(iter([Box()]), maps=1))
    """
    assert output_of(script) == "[9001]\n"
    assert Path("made.txt").read_text() == "once"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no fork is safe")
def test_our_own_libraries_threads_leave_a_plain_fork():
    script = """
        import io, socket, sys, time, numpy, pyarrow.csv
        from localmr import Job
        pyarrow.csv.read_csv(io.BytesIO(b"a\\n1\\n"))
        numpy.ones((300, 300)) @ numpy.ones((300, 300))
        socket.setdefaulttimeout(0.01)
        events = []
        rows = Job(lambda n: time.sleep(0.1) or [(n, n)]).collect([1], observer=events.append)
        lost = any(event["event"] == "node_lost" for event in events)
        print(rows, "localmr.shipping" in sys.modules, lost)
    """
    assert output_of(script) == "[(1, 1)] False False\n"


def test_a_fresh_worker_has_the_drivers_surroundings(clean, monkeypatch, caplog):
    @dataclass
    class Point:
        x: int

    def first(point):
        logging.getLogger("mine").debug("seen")
        yield Point(point.x), (os.environ["COLOUR"], os.getcwd(), os.getppid() != driver)

    driver = os.getpid()
    monkeypatch.setenv("COLOUR", "red")
    caplog.set_level(logging.DEBUG, "mine")
    job = Job(first, reduces=0).then(Job(lambda row: [row], reduces=0))
    rows = job.collect([Point(n) for n in range(3)], maps=2)
    assert rows == [(Point(n), ("red", os.getcwd(), True)) for n in range(3)]
    assert len(caplog.records) == 3


def test_a_module_that_an_import_would_not_bring_back_is_forked(clean, monkeypatch):
    source = """
        import csv, os, threading
        STATE = {"lock": threading.Lock(), "unit": "m"}
        FILE = open("rows", "w", newline="")
        ROWS = csv.writer(FILE)
        ROWS.writerow(["head"])
        def mapper(n):
            ROWS.writerow([n])
            yield STATE["unit"], os.getppid()
    """
    write_script("stateful.py", source)
    monkeypatch.syspath_prepend(os.getcwd())
    import stateful

    with stateful.FILE:
        ((unit, parent),) = mapped(stateful.mapper, [0], maps=1)
        assert unit == "m" and parent != os.getpid()
        stateful.STATE["unit"] = "km"
        assert mapped(stateful.mapper, [1], maps=1) == [("km", os.getpid())]
        stateful.STATE["unit"] = "m"
        write_script("stateful.py", source.replace("[n]", "[-n]"))
        assert mapped(stateful.mapper, [2], maps=1) == [("m", os.getpid())]
    assert Path("rows").read_bytes() == b"head\r\n0\r\n1\r\n2\r\n"


def test_a_module_that_runs_a_job_as_it_is_imported_is_not_imported_again(clean, monkeypatch):
    source = """
        import os
        from localmr import Job
        os.mkdir("only once")
        class Box:
            size = 1
        def mapper(box):
            yield box, os.getppid()
        ((box, parent),) = Job(mapper, reduces=0).collect([Box()], maps=1)
    """
    write_script("eager.py", source)
    monkeypatch.syspath_prepend(os.getcwd())
    import eager

    assert type(eager.box) is eager.Box and eager.parent != os.getpid()


def test_a_table_and_the_source_reach_fresh_workers(clean):
    message = error_of(mapped, lambda row: [1 / row["n"]], pa.table({"n": [3, 2, 1, 0]}))
    assert "on row 4 of the input" in message and '[1 / row["n"]]' in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_job_without_a_pickle_is_forked_and_its_deadlock_is_named(clean, monkeypatch):
    monkeypatch.setattr("localmr.cluster.activity._WINDOW_SECONDS", 0.05)
    monkeypatch.setattr(processes, "_DEADLOCK_SECONDS", 0.1)
    lock = threading.Lock()
    assert mapped(lambda _: [lock.acquire(), lock.acquire(timeout=0.4)], [1]) == [True, False]
    message = error_of(mapped, lambda _: [lock.acquire(), lock.acquire()], [1])
    assert "deadlocked" in message and "libpool" in message and "_thread.lock" in message


def test_the_drivers_generators_and_files(either):
    class Holder:
        legacy = np.random.RandomState(1)

    def mapper(n, default=random.Random(1)):  # noqa: B008
        if n == 150 and task().attempt == 0:
            raise OSError("a passing fault")
        print(n, file=aside)
        lookup.seek(n)
        own.seed(n)
        yield closed_over(), Holder.legacy.rand(), default.random(), own.random(), lookup.read(1)

    closed_over, own = functools.partial(np.random.default_rng(1).random), random.Random()
    data = write("data", bytes(range(200)))
    with open("aside", "w", encoding="utf-16") as aside, open(data, "rb") as lookup:
        aside.write("head\n")
        *drawn, seeded, read = zip(*mapped(mapper, range(200)), strict=True)
        aside.write("tail\n")
    assert [len(set(numbers)) for numbers in drawn] == [200] * 3
    assert closed_over() not in drawn[0]
    assert list(seeded) == [random.Random(n).random() for n in range(200)]
    assert b"".join(read) == data.read_bytes()
    assert Path("aside").read_text("utf-16").split() == ["head", *map(str, range(200)), "tail"]


def test_a_generator_for_each_task_is_left_alone_and_a_shared_one_refused(forked):
    generators = [random.Random(seed) for seed in range(2)]
    expected = [random.Random(seed).random() for seed in range(2)]
    assert mapped(lambda n: [generators[n].random()], range(2)) == expected
    assert "task().random" in error_of(mapped, lambda n: [generators[0].random()], range(2))


def test_files_that_tasks_cannot_share(forked):
    with open(write("lines", "a\nb\nc\nd\n")) as lines, gzip.open("out.gz", "wt") as packed:
        next(lines)
        assert mapped(lambda _: [lines.read(), packed.closed], range(2)) == ["b\nc\nd\n", False] * 2
        assert "read on in lines" in error_of(mapped, lambda _: [next(lines)], range(2))
        assert "wrote to out.gz" in error_of(mapped, lambda _: [packed.write("x")], range(2))


def test_a_csv_writer_and_a_log_file_of_the_driver(forked):
    logger, handler = logging.getLogger("to a file"), logging.FileHandler("log", "w")
    logger.addHandler(handler)
    with open("rows", "w", newline="") as file:
        writers = {"all": csv.writer(file)}
        mapped(lambda n: [writers["all"].writerow([n]), logger.error("%d", n)], range(4))
    logger.removeHandler(handler)
    handler.close()
    assert Path("rows").read_text().split() == sorted(Path("log").read_text().split()) == [*"0123"]


def test_each_task_has_its_own_random_numbers(forked):
    def draw(row):
        yield (*row, task().random.random())

    job = Job(draw, reduces=0).then(Job(draw, reduces=0))
    run = functools.partial(job.collect, [(), ()], maps=2)
    seeded = run(seed=5, engine="inline")
    assert len({number for row in seeded for number in row}) == 4
    assert run(seed=5, fault="kill:map:1") == seeded
    assert run(engine="inline") != run(engine="inline")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_job_that_is_not_seen_to_use_the_pool_is_forked_until_it_deadlocks(monkeypatch):
    monkeypatch.setattr(processes, "fork_hazards", lambda: {"libpool.so"})
    monkeypatch.setattr("localmr.cluster.activity._WINDOW_SECONDS", 0.05)
    monkeypatch.setattr(processes, "_DEADLOCK_SECONDS", 0.1)
    driver = os.getpid()

    def mapper(waits):
        if waits and os.getppid() == driver:
            threading.Event().wait()
        yield os.getppid() == driver

    assert mapped(mapper, [False], maps=1) == [True]
    assert mapped(mapper, [True], maps=1) == [False]


def test_a_module_that_deletes_files_is_not_imported_again(clean, monkeypatch):
    source = """
        import os, shutil
        shutil.rmtree("results", ignore_errors=True)
        def mapper(n):
            yield n
    """
    write_script("tidy.py", source)
    monkeypatch.syspath_prepend(os.getcwd())
    import tidy

    result = write("results/first", "precious")
    assert mapped(tidy.mapper, [1], maps=1) == [1]
    assert result.exists()


def test_a_fresh_worker_has_a_csv_writer_and_the_globals_that_strings_name(clean):
    space = {"LIMIT": 5, "os": os, "__name__": "cell"}
    with open("rows", "w", newline="") as file:
        space["ROWS"] = csv.writer(file, delimiter=";")
        mapper = eval("lambda n: [(ROWS.writerow([n, eval('LIMIT')]), os.getppid())]", space)
        assert mapped(mapper, [1], maps=1)[0][1] != os.getpid()
    assert Path("rows").read_text() == "1;5\n"


def test_writers_that_only_the_driver_could_finish_are_refused(forked):
    table, database = pa.table({"n": [1]}), sqlite3.connect("data.db")
    with closing(database), pq.ParquetWriter("side.parquet", table.schema) as writer:
        database.execute("create table t(n)")
        assert "ParquetWriter" in error_of(mapped, lambda _: writer.write_table(table), [1])
        insert = "insert into t values (1)"
        assert "Connection" in error_of(mapped, lambda _: database.execute(insert), [1])
        assert mapped(lambda _: database.execute("select 1"), [1]) == [(1,)]


def test_a_generator_in_a_container_may_be_seeded_for_each_record(forked):
    held = {"chance": random.Random()}
    rows = mapped(lambda n: held["chance"].seed(n) or [held["chance"].random()], range(2))
    assert rows == [random.Random(n).random() for n in range(2)]
