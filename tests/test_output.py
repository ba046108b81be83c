import errno
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

import pytest
from support import by_line, error_of, output_text, parts, saved_counters, write

from localmr import Job, JobError

copy = Job(by_line, lambda line, _: [line])


def fail(line):
    raise ValueError("no")


def written(*rows, **options):
    Job(lambda _: list(rows)).run(write("in", "x"), "out", reduces=0, overwrite=True, **options)
    return b"".join(parts("out").values())


@dataclass
class Point:
    x: int


ROWS = [
    ("as\tit is", b"as\tit is"),
    (b"\xff\t", b"\xff\t"),
    (("a", 1, -2.5, True, None, b"\xfe"), b"a\t1\t-2.5\tTrue\t\t\xfe"),
    ((("a", (1, 2)), (), 3), b"a\t1\t2\t3"),
    (("k", [1, "河\n"], {"a": None}), 'k\t[1, "河\\n"]\t{"a": null}'.encode()),
    (
        (date(2020, 1, 2), 2**70, 1e22, Point(1)),
        b"2020-01-02\t1180591620717411303424\t1e+22\tPoint(x=1)",
    ),
    (("k", {"b", "a", "c"}), b"k\t{'a', 'b', 'c'}"),
    ({"a": [date(2020, 1, 2)]}, b'{"a": ["2020-01-02"]}'),
    (7, b"7"),
    ("", b""),
]


def test_each_kind_of_row_alone_and_mixed():
    for row, line in ROWS:
        assert written(row, engine="inline") == line + b"\n"
    rows, lines = zip(*ROWS * 3, strict=True)
    assert written(*rows) == b"".join(line + b"\n" for line in lines)


@pytest.mark.parametrize("field", ["a\tb", "a\nb", b"a\rb"])
def test_a_field_that_would_corrupt_the_table_is_an_error(field):
    message = error_of(written, ("fine", 1), (field, 2))
    assert repr(field) in message
    assert '"csv"' in message
    assert not os.path.exists("out")


def test_text_that_the_encoding_cannot_hold_is_an_error():
    assert "cannot write '河' in ascii" in error_of(written, "河", encoding="ascii")
    assert "cannot write" in error_of(written, ("\ud800", 1))


def test_the_output_folder():
    result = copy.run(write("in", "b\na\n"), "deep/out", reduces=2)
    assert sorted(os.listdir("deep/out")) == [
        ".localmr",
        "_SUCCESS",
        "part-r-00000",
        "part-r-00001",
    ]
    assert result.parts == [Path("deep/out/part-r-00000"), Path("deep/out/part-r-00001")]
    assert saved_counters("deep/out") == result.counters
    assert result.counters["REDUCE_OUTPUT_RECORDS"] == 2
    history = Path("deep/out/.localmr/history.jsonl").read_text().splitlines()
    events = list(map(json.loads, history))
    assert (events[0]["event"], events[0]["format"]) == ("run_started", 1)
    assert (events[-1]["event"], events[-1]["status"]) == ("run_ended", "succeeded")
    ended = [event for event in events if event["event"] == "attempt_ended"]
    assert all(event["peak_memory"] > 1 << 20 and event["cpu_seconds"] >= 0 for event in ended)


def test_a_failed_job_leaves_nothing_but_its_history():
    path = write("in", "a\n")
    message = error_of(Job(fail).run, path, "deep/out")
    assert os.listdir() == ["in"]
    history = Path(message.rpartition("history is in ")[2], "history.jsonl")
    assert json.loads(history.read_text().splitlines()[-1])["status"] == "failed"


def test_only_the_latest_failed_runs_are_kept():
    for _ in range(23):
        error_of(Job(fail).collect, [1], engine="inline")
    assert len(os.listdir(Path(os.environ["XDG_STATE_HOME"], "localmr", "failed"))) == 20


def test_an_existing_output_is_replaced_only_on_request_and_on_success():
    copy.run(write("old", "old\n"), "out", reduces=3)
    new = write("new", "new\n")
    assert "already exists; --overwrite" in error_of(copy.run, new, "out")
    error_of(Job(fail).run, new, "out", overwrite=True)
    assert output_text("out") == "old\n"
    copy.run(new, "out", overwrite=True)
    assert parts("out") == {"part-r-00000": b"new\n"}


def test_overwrite_spares_what_is_not_just_a_jobs_output():
    path = write("in", "a\n")
    write("photos/cat.jpg", "cat")
    copy.run(path, "out")
    os.symlink("out/part-r-00000", "link")
    for source in ("out", "link"):
        assert "holds the input" in error_of(copy.run, source, "out", overwrite=True)
    assert "holds cat.jpg" in error_of(copy.run, path, "photos", overwrite=True)
    assert "it is a file" in error_of(copy.run, path, "photos/cat.jpg", overwrite=True)
    assert "holds the input" in error_of(copy.run, path, ".", overwrite=True)
    write("out/notes.txt", "mine")
    assert "holds notes.txt" in error_of(copy.run, path, "out", overwrite=True)
    assert output_text("out") == "a\n"


def test_a_folder_that_appears_during_the_job_is_not_replaced():
    def mapper(line):
        write("out/mine", "mine")
        yield line, 1

    assert "already exists" in error_of(Job(mapper).run, write("in", "a\n"), "out")
    assert os.listdir("out") == ["mine"]


def test_without_an_output_rows_go_to_standard_output(capfd):
    copy.run(write("in", "b\na\n"))
    assert capfd.readouterr() == ("a\nb\n", "")


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="it may refuse to fork by then")
def test_a_large_part_from_a_thread_that_outlives_the_main_one():
    write("in", "a\n" * 2000)
    program = """if True:
        import threading, localmr
        def run():
            threading.main_thread().join()
            localmr.Job(lambda line: [(line, "x" * 10_000)]).run("in", "out")
        threading.Thread(target=run).start()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path("out/part-r-00000").stat().st_size > 20_000_000


def test_a_sync_that_fails_fails_the_job(monkeypatch):
    def failing_once(descriptor, calls=count()):  # noqa: B008
        if not next(calls):
            raise OSError(errno.EIO, "Input/output error")

    write("in", "a\n" * 2000)
    monkeypatch.setattr(os, "fsync", failing_once)
    with pytest.raises(JobError, match="Input/output error"):
        Job(lambda line: [(line, "x" * 10_000)]).run("in", "out", max_attempts=1)
    assert not Path("out").exists()
