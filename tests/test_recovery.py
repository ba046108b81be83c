"""Real processes, killed and damaged for real."""

import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from support import (
    ROOT,
    error_of,
    events_of,
    localmr,
    output_text,
    parts,
    wait_until,
    write,
    write_script,
)

from localmr import Job, count, desc, task
from localmr.examples import inverted_index, wordcount
from localmr.system import machine


def mapper(line):
    group, rank = line.split()
    count("lines")
    yield (group, int(rank)), line


job = Job(mapper, lambda key, lines: lines, group_by=0, sort_by=desc(1))
LAYOUT = {"maps": 4, "reduces": 2, "workers": 2, "nodes": 2, "spill_buffer": "20K"}


@pytest.fixture
def clean():
    chance = random.Random(0)
    write("in", "".join(f"g{chance.randrange(20)} {chance.randrange(50)}\n" for _ in range(2000)))
    return job.run("in", "clean", **LAYOUT)


def same_as(clean, job=job, **options):
    result = job.run("in", "out", overwrite=True, **{**LAYOUT, **options})
    assert (parts("out"), result.counters) == (parts("clean"), clean.counters)
    return result


def rerun(result, kind):
    started = Counter(event["task"] for event in events_of(result, "attempt_started", kind=kind))
    return sorted(number for number, times in started.items() if times > 1)


def test_no_task_runs_twice_without_a_failure(clean):
    assert len(events_of(clean, "attempt_started")) == 6
    assert {event["node"] for event in events_of(clean, "attempt_started")} == {0, 1}


@pytest.mark.parametrize(
    ("fault", "maps", "cause"),
    [
        ("kill:map:2", [2], "killed by SIGKILL"),
        ("kill:reduce:0", [], "killed by SIGKILL"),
        ("hang:map:1", [1], "no progress for 1 s"),
        ("hang:reduce:1", [], "no progress for 1 s"),
        ("corrupt:map:3", [3], "map 3 is damaged: the block at byte 16 fails its checksum"),
    ],
)
def test_a_fault_changes_neither_bytes_nor_counters(clean, fault, maps, cause):
    result = same_as(clean, fault=fault, task_timeout=1 if "hang" in fault else None)
    assert rerun(result, "map") == maps
    assert any(cause in event.get("error", "") for event in events_of(result, "attempt_ended"))


@pytest.mark.parametrize("nodes", [1, 2, 3])
def test_losing_a_node_reruns_exactly_its_maps(clean, nodes):
    result = same_as(clean, fault="lose:node:0", nodes=nodes)
    on_the_node = events_of(result, "attempt_started", kind="map", attempt=0, node=0)
    assert rerun(result, "map") == sorted(event["task"] for event in on_the_node) != []


@pytest.mark.parametrize("seed", range(4))
def test_chaos_is_survived_and_repeatable(clean, seed):
    runs = [same_as(clean, fault=f"chaos:{seed}") for _ in range(2)]
    first, second = ({event["fault"] for event in events_of(run, "fault")} for run in runs)
    assert first == second != set()


def test_a_backup_beats_a_straggler(clean):
    result = same_as(clean, fault="slow:node:1:5000x", speculate=True)
    assert events_of(result, "attempt_started", speculative=True, node=0)
    assert "finished first" in events_of(result, "attempt_ended", status="killed")[0]["error"]


def test_a_slow_task_that_makes_progress_is_left_alone():
    def slow_mapper(number):
        time.sleep(0.05)
        return [(0, number)] * (number % 2)

    def slow_reducer(key, values):
        yield sum(time.sleep(0.1) or value for value in values)

    options = {"maps": 1, "task_timeout": 1, "max_attempts": 1}
    assert Job(slow_mapper, slow_reducer).collect(range(30), **options) == [225]


def test_a_busy_loop_is_no_progress():
    def spin(_):
        while True:
            pass

    message = error_of(Job(spin).collect, [0], task_timeout=0.3, max_attempts=2)
    assert "map 0 failed 2 times, the last because it made no progress" in message


def test_by_default_only_an_idle_attempt_times_out(monkeypatch):
    def mapper(_):
        if task().attempt == 0:
            time.sleep(60)
        subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.9: pass"])
        yield task().attempt

    monkeypatch.setattr("localmr.plan.options.Options.timeout", 0.7)
    monkeypatch.setattr("localmr.cluster.activity._WINDOW_SECONDS", 0.1)
    assert Job(mapper, reduces=0).collect([0], maps=1) == [1]


def test_ctrl_z_stops_the_workers_and_their_clock():
    source = """
        import os, time
        from localmr import Job

        def mapper(_):
            os.symlink(str(os.getpid()), "pid")
            while not os.path.exists("go"):
                time.sleep(0.01)
            time.sleep(0.2)

        Job(mapper).collect([0], maps=1, task_timeout=1, max_attempts=1)
    """
    with psutil.Popen([sys.executable, write_script("job.py", source)], process_group=0) as driver:
        wait_until(lambda: os.path.islink("pid"))
        both = driver, psutil.Process(int(os.readlink("pid")))
        driver.send_signal(signal.SIGTSTP)
        try:
            wait_until(lambda: all(one.status() == psutil.STATUS_STOPPED for one in both))
            time.sleep(1)
        finally:
            write("go", "")
            driver.send_signal(signal.SIGCONT)
        assert driver.wait() == 0


def test_workers_need_no_shared_memory(monkeypatch, capfd):
    def refuse(*_):
        raise OSError("Read-only file system")

    def mapper(n):
        child = multiprocessing.Process(target=logging.warning, args=("from a child",))
        child.start()
        child.join()
        yield n

    monkeypatch.setattr("_multiprocessing.SemLock", refuse)
    monkeypatch.setattr("localmr.cluster.processes.fork_hazards", set)
    assert Job(mapper, reduces=0).collect([1], maps=1) == [1]
    assert "from a child" in capfd.readouterr().err


def test_the_cpu_quota_of_cgroup_v1(monkeypatch):
    write("cgroup/cpu/box/cpu.cfs_quota_us", "50000\n")
    write("cgroup/cpu/box/cpu.cfs_period_us", "100000\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(machine, "OWN_CGROUPS", write("own", "1:cpu,cpuacct:/box\n"))
    assert machine.usable_cores() == 1


def test_an_exception_that_repeats_fails_the_job_at_once():
    events = []
    error_of(Job(lambda n: [1 / n]).collect, [0], observer=events.append)
    assert sum(event["event"] == "attempt_started" for event in events) == 2


def when_reduces_start(action):
    done = []

    def observer(event):
        if event["event"] == "attempt_ended" and event["kind"] == "map" and len(done) < 4:
            done.append(event)
            if len(done) == 4:
                action()

    return observer


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 100), os.unlink])
def test_a_truncated_or_missing_spill_reruns_its_map(clean, private_folders, damage):
    def action():
        damage(next(private_folders.rglob("map-1.0/spill-0.msgpack")))

    assert rerun(same_as(clean, observer=when_reduces_start(action)), "map") == [1]


def test_a_reducer_cannot_swallow_a_failed_fetch(private_folders):
    def careless(key, values):
        total = next(values)
        if task().attempt == 0:
            for spill in private_folders.rglob("spill-*"):
                os.truncate(spill, 0)
        try:
            for value in values:
                total += value
        except Exception:
            pass
        yield total

    job = Job(lambda n: [(0, n)], careless)
    assert job.collect(range(5000), maps=1, spill_buffer="40K") == [sum(range(5000))]


def test_a_killed_shuffle_server_is_a_lost_node(clean, monkeypatch):
    monkeypatch.setattr("localmr.cluster.processes.fork_hazards", set)  # No fork server.

    def action():
        server = sorted(psutil.Process().children(), key=psutil.Process.create_time)[1]
        server.send_signal(signal.SIGKILL)

    assert events_of(same_as(clean, observer=when_reduces_start(action), workers=1), "node_lost")


def test_running_out_of_attempts_leaves_no_output(clean):
    message = error_of(job.run, "in", "out", fault="kill:map:0", max_attempts=1)
    assert message.startswith("map 0 failed because its process was killed by SIGKILL")
    assert not os.path.exists("out")


def test_faults_from_the_command_line(clean):
    faults = ["--fault", "kill:map:1", "--fault", "lose:node:0,corrupt:map:0"]
    done = localmr("run", "wordcount", "-i", "in", "--maps", "2", *faults)
    assert done.stdout == localmr("run", "wordcount", "-i", "in").stdout
    assert "killed by SIGKILL" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fault": "kill:map:9"}, "no target"),
        ({"fault": "lose:node:1"}, "See --nodes"),
        ({"fault": "kill:node:0"}, "--fault must be one like"),
        ({"fault": "slow:node:0"}, "--fault must be one like"),
        ({"fault": "kill:map:0", "engine": "inline"}, "real processes"),
    ],
)
def test_a_fault_that_could_not_happen_is_refused(options, cause):
    assert cause in error_of(job.collect, ["a 1"], **options)


def meet(name):
    """Returns only once two tasks are here at the same time."""
    write(f"{name}/{task().partition}", "")
    wait_until(lambda: len(os.listdir(name)) == 2)


def test_maps_overlap_and_reduces_overlap():
    job = Job(lambda n: meet("maps") or [(n, 0)], lambda key, _: meet("reduces") or [key])
    assert job.collect([0, 1], maps=2, reduces=2, workers=2) == [0, 1]


def test_no_more_than_the_workers_run_at_once(clean):
    result = same_as(clean, workers=3, nodes=1)
    at_once = peak = 0
    for event in result.events:
        at_once += {"attempt_started": 1, "attempt_ended": -1}.get(event["event"], 0)
        peak = max(peak, at_once)
    assert peak == 3


def test_word_count_and_an_index_equal_a_sequential_run_despite_crashes():
    chance = random.Random(1)
    texts = {f"doc{n}": [f"w{chance.randrange(300)}" for _ in range(200)] for n in range(8)}
    for name, words in texts.items():
        write(f"docs/{name}", " ".join(words))
    options = {"maps": 8, "reduces": 3, "fault": ["kill:map:3", "kill:reduce:1"]}
    counts = Counter(word for words in texts.values() for word in words)
    assert dict(wordcount.job.collect(Path("docs"), **options)) == counts
    inverted_index.job.run("docs", "out", **options)
    index = [f"{word}\t{','.join(n for n in texts if word in texts[n])}" for word in counts]
    assert sorted(output_text("out").splitlines()) == sorted(index)


def test_a_slice_of_the_chaos_script():
    command = [sys.executable, ROOT / "scripts" / "chaos.py", "--runs", "12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "right output" in done.stdout
