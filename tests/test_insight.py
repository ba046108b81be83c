import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from rich.cells import cell_len
from support import ROOT, as_pair, by_line, command, localmr, write, write_script

from localmr import Job, count, show_progress
from localmr.cli.main import main
from localmr.cli.simulate import worker_counts
from localmr.columns.builders import column_of
from localmr.history.advice import advice
from localmr.insight import progress
from localmr.insight.simulation import Replay, Weather
from localmr.insight.summary import summary
from localmr.plan.meter import Meter
from localmr.shuffle.spill import SpillWriter


@pytest.fixture
def shown(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run


def test_explain_prints_every_step_with_chinese_text_lined_up(shown):
    text = shown("explain", "top-n")
    tables = text.split("\n\n")
    titles = [table.strip().split(":")[0].split("\n")[0] for table in tables]
    assert titles == ["Splits", "Map output", "Spills", "Merge", "Groups", "Output"]
    for table in tables:
        assert len({cell_len(line) for line in table.strip().splitlines()[1:]}) == 1
    assert text.count("new group") == 5


def test_explain_follows_one_of_several_equal_records(shown):
    path = write("in", "a\tx\t1\nb\t[red]y\t2\na\tx\t1\n")
    marked = [
        line
        for line in shown("explain", "smog", "-i", path, "--follow", "x").splitlines()
        if "▶" in line
    ]
    assert len(marked) == 5
    assert "new group" in marked[3]
    assert "[red]y" in shown("explain", "smog", "-i", path)
    assert "no input record holds 'z'" in shown(
        "explain", "smog", "-i", path, "--follow", "z", status=2
    )


@pytest.mark.parametrize("omission", ["partitioner", "sort", "grouping"])
def test_explain_shows_the_wrong_answer_of_each_omission(shown, omission):
    text = shown("explain", "top-n", "--without", omission, "--answer-only")
    right, wrong = zip(
        *(line.split("│")[1:3] for line in text.splitlines() if "│" in line), strict=True
    )
    assert "承德" not in "".join(right)
    assert "承德" in "".join(wrong)


@pytest.mark.parametrize("name", ["join", "top-words", "terasort", "relative-frequencies"])
def test_explain_takes_joins_pipelines_ranges_and_combiners(shown, name):
    assert "new group" in shown("explain", name)


def test_explain_refuses_a_large_input(shown):
    assert "head -n" in shown("explain", "wordcount", "-i", write("in", "a\n" * 5000), status=2)


@dataclass
class Reading:
    place: str


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_inspect_prints_kept_spills(shown):
    path = write("in", "".join(f"p{n:02}\n" for n in range(50)))
    result = Job(lambda line: [(Reading(line), [line])]).run(
        path, "out", maps=1, reduces=2, keep_spills=True, tmp_dir="tmp"
    )
    (spill,) = result.spills.rglob("spill-*")
    text = shown("inspect", spill)
    assert "50 records" in text
    assert "('p00',)\t['p00']" in text
    assert "and 5 more" in text
    assert "more" not in shown("inspect", result.spills, "--all")
    write(spill, spill.read_bytes()[:-20])
    assert "cut short" in shown("inspect", spill, status=1)
    assert "not a localmr spill" in shown("inspect", "in", status=1)


def test_inspect_opens_no_pickle_that_could_run_code(shown):
    with open("spill", "wb") as file:
        writer = SpillWriter(file)
        writer.finish([writer.write_segment([(column_of([(1, Trap())]), 0)])])
    assert "<a pickle of posix.mkdir>" in shown("inspect", "spill")
    assert not os.path.exists("ran")


def advice_for(job, records, **options):
    events = []
    job.collect(records, observer=events.append, **options)
    return advice(events)


def test_advice():
    even = [(n, 0) for n in range(2000)]
    assert advice_for(Job(as_pair), even, reduces=2) is None
    hot = advice_for(Job(as_pair), [*even[:400], *[(7, 0)] * 1600], reduces=4, spill_buffer="20K")
    assert "partition 3 got 85% of the records; the group of 7 alone is 80%" in hot
    assert "merge passes" in advice_for(Job(as_pair), even, spill_buffer="20K", fan_in=2)
    assert "type list were compared in Python" in advice_for(
        Job(as_pair), [([n], 0) for n in range(2000)]
    )


WAITING = """
    import os, time
    from localmr import Job

    def mapper(line):
        while not os.path.exists("go on"):
            time.sleep(0.01)
        yield line, 1

    job = Job(mapper)
"""


def test_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    arguments = command(
        "run", write_script("waiting.py", WAITING), "-i", write("in", "a\n"), "-o", "out"
    )
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(arguments, stderr=theirs, env=environment), open(ours, "rb", 0) as screen:
        os.close(theirs)
        seen = b""
        while b"worker 0, node 0" not in seen:
            seen += screen.read(4096)
        write("go on", "")
        while b"Done in" not in seen:
            seen += screen.read(4096)
    assert "━".encode() in seen


def test_plain_progress_quiet_and_silence(capfd, monkeypatch):
    path = write("in", "a\n")
    Job(by_line).run(path, "silent")
    assert capfd.readouterr() == ("", "")
    assert localmr("run", "wordcount", "-i", path, "--quiet").stderr == ""
    monkeypatch.setattr(progress, "_PLAIN_SECONDS", 0)
    with show_progress() as observer:
        Job(by_line).run(path, "out", observer=observer, fault="kill:reduce:0")
    lines = capfd.readouterr().err
    assert "map 100% (1/1, " in lines
    assert "reduce 0 runs again: its process was killed by SIGKILL" in lines
    assert "\x1b" not in lines


def history(map_seconds, reduce_seconds):
    """Of a run on one worker, whose driver took one second before the tasks."""
    events, now = [{"event": "stage_started", "stage": 0, "time": 1}], 1
    for kind, durations in (("map", map_seconds), ("reduce", reduce_seconds)):
        for number, seconds in enumerate(durations):
            identity = {"kind": kind, "task": number, "attempt": 0}
            events.append({"event": "attempt_started", "time": now, **identity})
            now += seconds
            events.append(
                {"event": "attempt_ended", "time": now, "status": "succeeded", **identity}
            )
    return [*events, {"event": "run_ended", "time": now, "status": "succeeded"}]


def test_a_replay_runs_in_waves_down_to_its_critical_path():
    replay = Replay(history([2] * 8, [3]))
    assert [replay.seconds(n, Weather()) for n in (1, 2, 3, 8, 1024)] == [20, 12, 10, 6, 6]
    assert replay.critical_path() == [("driver", 1), ("map 0", 2), ("reduce 0", 3)]
    assert replay.amdahl(4) == pytest.approx(1 / (0.2 + 0.8 / 4))


def test_a_replay_with_bad_weather():
    replay = Replay(history([2] * 40, [1]))
    calm, slow, raced, failing, doomed = (
        replay.seconds(40, weather)
        for weather in (
            Weather(),
            Weather(stragglers=0.1, slowdown=10, seed=2),
            Weather(stragglers=0.1, slowdown=10, seed=2, speculate=True),
            Weather(failures=0.2, seed=2),
            Weather(failures=1),
        )
    )
    assert calm < raced < slow == 22
    assert calm < failing
    assert doomed is None


def test_simulate_from_the_command_line(shown):
    Job(by_line).run(write("in", "a\nb\n"), "out", maps=2)
    text = shown("simulate", "out", "--workers", "1,2,4,...,1024", "--stragglers", "5%")
    assert text.startswith("Simulated")
    assert all(word in text for word in ("   1024 ", "█", "Critical path", "Amdahl's bound"))
    assert worker_counts("1,2,3,...,6") == [1, 2, 3, 4, 5, 6]
    assert worker_counts("1,2,4,...,20") == [1, 2, 4, 8, 16, 20]
    assert "--workers must be" in shown("simulate", "out", "--workers", "...", status=2)
    assert "holds no history" in shown("simulate", ".", status=2)


def test_a_damaged_or_newer_history_is_named(shown):
    Job(by_line).run(write("in", "a\n"), "out")
    path = Path("out/.localmr/history.jsonl")
    text = path.read_text()
    path.write_text(text.replace('"format": 1', '"format": 2'))
    assert "from a newer localmr" in shown("report", "out", status=2)
    path.write_text(text + "{")
    assert f"line {text.count(chr(10)) + 1}: this is no history event" in shown(
        "report", "out", status=2
    )


def test_a_history_of_format_1_still_opens(shown):
    stored = ROOT / "tests" / "stored" / "history-1.jsonl"
    shown("report", stored, "-o", "report.html", "--trace", "trace.json")
    assert "Critical path" in shown("simulate", stored)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {"map 1.1", "reduce 0", "sort", "fetch", "thread_name"} <= {e["name"] for e in events}


@pytest.mark.parametrize(
    ("lesson", "moral"),
    [
        ("waves", "Critical path"),
        ("decisions", "The wrong answer without the grouping"),
        ("combiners", "The combiner changes the answer"),
        ("skew", "the group of 'hot'"),
        ("stragglers", "with speculation"),
        ("lost-node", "The outputs are the same"),
    ],
)
def test_a_lesson_runs(lesson, moral):
    script = [sys.executable, ROOT / "scripts" / "lessons.py", lesson, "--pace", "0.02"]
    assert moral in subprocess.run(script, capture_output=True, text=True, check=True).stdout


def test_one_long_counter_name_does_not_widen_every_line():
    names = write("in", "x" * 10_000 + "".join(f"\n{n}" for n in range(1000)))
    assert len(summary(Job(count, reduces=0).run(names, "out", engine="inline"))) < 100_000


def test_a_pulse_reads_the_counters_only_when_nothing_else_moves():
    meter = Meter()
    meter.pulse()
    still = meter.pulse()
    assert meter.pulse() == still
    meter.counters["alive"] += 1
    assert meter.pulse() != still
    meter.ticks, meter.counters = 1, None
    assert meter.pulse() != still
