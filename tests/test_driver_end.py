"""However the driver ends, nothing of the run lives on."""

import contextlib
import os
import resource
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import psutil
import pytest
from support import (
    as_pair,
    by_line,
    command,
    error_of,
    events_of,
    is_gone,
    localmr,
    output_text,
    wait_until,
    write,
    write_script,
)

from localmr import Job
from localmr.system import machine

STUCK = """
    import pathlib, subprocess, time
    from localmr import Job

    def reducer(key, values):
        subprocess.Popen(["sleep", "300"])
        pathlib.Path("reducing").touch()
        while not pathlib.Path("go on").exists():
            time.sleep(0.01)
        yield key

    job = Job(lambda line: [(line, 0)], reducer)
"""


@contextlib.contextmanager
def stuck_run():
    arguments = command(
        "run", write_script("stuck.py", STUCK), "-i", write("in", "a\n"), "-o", "out"
    )
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            wait_until(lambda: os.path.exists("reducing"))
            yield driver, [child.pid for child in psutil.Process(driver.pid).children(True)]
        finally:
            driver.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_everything_and_removes_the_files(number, private_folders):
    with stuck_run() as (driver, descendants):
        driver.send_signal(number)
        assert driver.wait() == 128 + number
        assert "Traceback" not in driver.stderr.read()
    wait_until(lambda: all(map(is_gone, descendants)))
    assert os.listdir(private_folders) == []
    assert not any("out" in name for name in os.listdir())


def test_after_sigkill_nothing_lives_on_and_a_later_run_sweeps_up(private_folders):
    with stuck_run() as (driver, descendants):
        assert len(descendants) == 4
        driver.kill()
    wait_until(lambda: all(map(is_gone, descendants)))
    assert not os.path.exists("out")
    assert os.listdir(private_folders) and glob(".out.*.localmr-staging")
    Job(by_line).run("in", "elsewhere")
    assert os.listdir(private_folders) == []
    assert not glob(".out.*.localmr-staging")


def test_a_live_run_is_left_alone_and_its_output_cannot_be_shared():
    with stuck_run() as (driver, descendants):
        assert "another job is writing to out" in error_of(Job(by_line).run, "in", "out")
        Job(by_line).run("in", "elsewhere")
        write("go on", "")
        assert driver.wait() == 0
    assert output_text("out") == "a\n"
    wait_until(lambda: all(map(is_gone, descendants)))


def test_output_is_synced_before_it_is_published(monkeypatch):
    synced, fsync = [], os.fsync

    def noting(descriptor):
        synced.append((os.fstat(descriptor).st_ino, os.path.exists("out")))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    result = Job(by_line).run(write("in", "a\n"), "out", reduces=2, engine="inline")
    assert {(os.stat(path).st_ino, False) for path in [*result.parts, "out"]} <= set(synced)
    assert synced[-1] == (os.stat(".").st_ino, True)


def limited(limit, amount):
    return {"preexec_fn": lambda: resource.setrlimit(limit, (amount, amount))}


def test_a_full_disk_names_the_folder_and_the_option():
    path = write("in", "".join(f"word{n}\n" for n in range(50_000)))
    arguments = ["run", "wordcount", "-i", path, "-o", "out", "--tmp-dir", "scratch"]
    done = localmr(*arguments, status=1, **limited(resource.RLIMIT_FSIZE, 100_000))
    assert f"no room left in {os.getcwd()}/scratch/" in done.stderr
    assert "--tmp-dir" in done.stderr
    assert "Traceback" not in done.stderr
    assert (sorted(os.listdir()), os.listdir("scratch")) == (["in", "scratch"], [])


def test_500_spills_need_few_descriptors():
    path = write("in", "".join(f"{n * 7919 % 3000} 0\n" for n in range(3000)))
    arguments = ["run", "max-per-group", "-i", path, "--spill-buffer", "1200"]
    done = localmr(*arguments, "-o", "out", **limited(resource.RLIMIT_NOFILE, 40))
    assert output_text("out") == "".join(f"{n}\t0\n" for n in range(2999, -1, -1))
    assert "merge passes" in done.stderr


def test_a_hundred_runs_from_several_threads_leak_nothing():
    def run(number):
        if number % 10 == 9:
            return "ZeroDivisionError" in error_of(Job(lambda n: [1 / n]).collect, [0])
        return Job(as_pair).collect([(number, 0)]) == [(number, 0)]

    def held():
        return psutil.Process().num_fds(), threading.active_count(), psutil.Process().children()

    run(0)
    before = held()
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(run, range(100)))
    assert held() == before


def test_a_small_budget_runs_fewer_tasks_at_once():
    result = Job(by_line).run(write("in", "a\n"), "out", workers=8, memory="40M")
    assert events_of(result, "stage_started")[0]["workers"] == 2


def test_one_group_may_be_far_larger_than_the_budget():
    def mapper(_):
        return (("hot", f"{n:<1000}") for n in range(100_000))

    def reducer(key, values):
        before = psutil.Process().memory_info().rss
        peak = max(psutil.Process().memory_info().rss for n, _ in enumerate(values) if not n % 5000)
        yield peak - before

    (growth,) = Job(mapper, reducer).collect([0], memory="16M")
    assert growth < 16 << 20


def test_the_defaults_respect_a_containers_limits(tmp_path, monkeypatch):
    write("cgroup/pod/memory.max", f"{64 << 20}\n"), write("cgroup/pod/cpu.max", "50000 100000\n")
    write("cgroup/pod/app/memory.max", "max\n"), write("own", "0::/pod/app\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    result = Job(by_line).run(write("in", "a\n"), "out")
    assert (result.events[0]["memory"], result.events[1]["workers"]) == (32 << 20, 1)
