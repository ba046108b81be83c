"""The engine's overheads: at start-up, for richer keys and values, around scripts, and serial."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import data
from benchmarks.functions import SPECS
from benchmarks.measure import measure
from benchmarks.workloads import SCRIPTS, Command, Setting, localmr_run, streaming_top_3
from localmr.history.attempts import attempts_in
from localmr.history.reading import read_history
from localmr.system.machine import usable_cores


def _run(job: str | Command, source: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(source, Path(scratch, "output"), Path(scratch), usable_cores())
        return measure(
            (localmr_run(job) if isinstance(job, str) else job)(setting), every=60
        ).seconds


def _mapper_seconds(name: str, lines: list[str]) -> float:
    """For each line, with nothing done with what the mapper yields."""
    mapper, began = SPECS[name].mapper, time.perf_counter()
    for line in lines:
        for _ in mapper(line):
            pass
    return (time.perf_counter() - began) / len(lines)


def _script_seconds(source: Path) -> float:
    """The CPU time of the Streaming workload's two scripts, run on their own."""
    with tempfile.TemporaryDirectory() as scratch:
        pipes = (f"'{SCRIPTS}/map.py' < '{source}' > mapped", f"'{SCRIPTS}/reduce.py' < sorted")
        mapper = measure(["sh", "-c", pipes[0]], every=60, cwd=scratch)
        measure(["sh", "-c", "LC_ALL=C sort mapped > sorted"], every=60, cwd=scratch)
        return mapper.cpu_seconds + measure(["sh", "-c", pipes[1]], 60, cwd=scratch).cpu_seconds


def _scaling(source: Path) -> tuple[float, float, float]:
    """The seconds with one worker and with two, and those of the first that no task took."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = [Setting(source, Path(scratch, str(n)), Path(scratch), n) for n in (1, 2)]
        command = localmr_run("benchmarks.jobs:smog")
        alone, shared = (measure(command(setting), every=60).seconds for setting in settings)
        attempts = attempts_in(read_history(settings[0].output))
    return alone, shared, alone - sum(attempt.end - attempt.start for attempt in attempts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10**7)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "localmr-data"))
    options = parser.parse_args()

    tiny = data.dataset(options.data, data.smog, 100)
    imports = [sys.executable, "-c", "import numpy, pyarrow.compute"]
    times = [(_run("smog", tiny), measure(imports, every=60).seconds) for _ in range(11)]
    job, floor = map(statistics.median, zip(*times, strict=True))
    print(f"100 lines: {job:.2f} s; importing NumPy and PyArrow: {floor:.2f} s; {job / floor:.2f}x")

    source = data.dataset(options.data, data.smog, options.records)
    sample = data.dataset(options.data, data.smog, 10**6).read_text("utf-8").splitlines()
    costs = {
        name: (_run(f"benchmarks.jobs:{name}", source), _mapper_seconds(name, sample))
        for name in ("plain-value", "tuple-value", "dataclass-key")
    }
    plain, plain_mapper = costs["plain-value"]
    for name, (seconds, mapper) in costs.items():
        building = (mapper - plain_mapper) * options.records / usable_cores()
        ratio = (seconds - building) / plain
        print(f"{name:<14}{seconds:6.2f} s, less {building:5.2f} s of building: {ratio:.2f}x")

    alone, shared, serial = _scaling(source)
    print(f"smog: one worker {alone:.2f} s; two {shared:.2f} s; {alone / shared:.2f}x")
    print(f"of the one worker's run, no task ran for {serial:.2f} s: {serial / alone:.1%}")

    seconds, floor = _run(streaming_top_3, source), _script_seconds(source) / usable_cores()
    print(f"streaming: {seconds:.2f} s; scripts' CPU a core: {floor:.2f} s; {seconds / floor:.2f}x")


if __name__ == "__main__":
    main()
