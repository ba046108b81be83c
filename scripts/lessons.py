"""Demonstrations for a lecture. docs/lessons.md says what to look for in each."""

from __future__ import annotations

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from localmr import CheckFailed, Job, Result, Values, check
from localmr.cli.main import main as localmr
from localmr.examples import wordcount
from localmr.history.advice import advice
from localmr.history.report import report_page
from localmr.insight.timeline import print_timeline

console = Console(highlight=False)


class Demo:
    """Runs jobs in a scratch folder, and shows each run's timeline."""

    def __init__(self, scratch: Path, reports: Path | None, pace: float) -> None:
        self.scratch, self.reports, self.pace, self.runs = scratch, reports, pace, 0

    def run(self, title: str, job: Job, lines: list[str], **options: Any) -> Result:
        self.runs += 1
        source = self.scratch / "input.txt"
        source.write_text("".join(f"{line}\n" for line in lines))
        result = job.run(source, self.scratch / f"run-{self.runs}", **options)
        console.rule(f"{title}: {result.seconds:.2f} s", align="left")
        print_timeline(result.events, console)
        if self.reports:
            self.reports.mkdir(parents=True, exist_ok=True)
            (self.reports / f"run-{self.runs}.html").write_text(report_page(result.events), "utf-8")
        return result

    def slow_count(self) -> Job:
        """Its mapper waits rather than computes, so a laptop can play a cluster."""

        def mapper(line: str) -> Iterator[tuple[str, int]]:
            time.sleep(0.3 * self.pace)
            yield line, 1

        return Job(mapper, wordcount.add_up)


def waves(demo: Demo) -> None:
    """Task parallelism: eight equal maps run in waves."""
    for workers in (1, 3, 4, 7):
        title = f"8 maps on {workers} worker(s) take {-(-8 // workers)} wave(s)"
        result = demo.run(title, demo.slow_count(), list("abcdefgh"), maps=8, workers=workers)
    console.print("Seven workers are no faster than four: the last wave has one task.\n")
    localmr(["simulate", str(result.output), "--workers", "1,2,3,...,9"])


def decisions(demo: Demo) -> None:
    """Why a secondary sort needs all three decisions."""
    localmr(["explain", "top-n", "--follow", "唐山"])
    for omission in ("partitioner", "sort", "grouping"):
        console.rule(f"without the {omission}", align="left")
        localmr(["explain", "top-n", "--without", omission, "--answer-only"])


def combiners(demo: Demo) -> None:
    """What a combiner saves, and when it is wrong."""
    chance = random.Random(0)
    lines = [" ".join(f"w{chance.randrange(50)}" for _ in range(10)) for _ in range(20_000)]
    plain = Job(wordcount.mapper, wordcount.add_up)
    for title, job in (("no combiner", plain), ("a sum as combiner", wordcount.job)):
        counters = demo.run(title, job, lines, maps=2).counters
        console.print(f"{counters['REDUCE_SHUFFLE_BYTES']:,} bytes crossed the shuffle.\n")

    def mean(key: str, values: Values) -> Iterator[tuple[str, float]]:
        numbers = list(values)
        yield key, sum(numbers) / len(numbers)

    console.rule("a mean as combiner", align="left")
    try:
        check(Job(lambda number: [("all", number)], mean, combiner=mean), [1, 2, 3, 4, 10, 40])
    except CheckFailed as failure:
        console.print(str(failure), markup=False)


def skew(demo: Demo) -> None:
    """One hot key keeps one reducer busy while the others wait."""

    def reducer(key: str, values: Values) -> Iterator[tuple[str, int]]:
        total = sum(values)
        time.sleep(total * demo.pace / 2000)
        yield key, total

    job = Job(lambda line: [(line, 1)], reducer)
    even = [f"key{number % 40}" for number in range(4000)]
    for title, lines in (("even keys", even), ("one hot key", even[:1000] + ["hot"] * 3000)):
        result = demo.run(title, job, lines, maps=2, reduces=4, workers=4)
    console.print(f"Advice: {advice(result.events)}", markup=False)


def stragglers(demo: Demo) -> None:
    """A slow node holds up the job, unless its task gets a backup."""
    options = {"maps": 4, "nodes": 4, "workers": 4, "fault": "slow:node:2:8x"}
    for title, speculate in (("node 2 is 8 times slower", False), ("with speculation", True)):
        demo.run(title, demo.slow_count(), list("abcd"), speculate=speculate, **options)


def lost_node(demo: Demo) -> None:
    """Losing a node loses its finished maps, and exactly those run again."""
    options = {"maps": 6, "reduces": 2, "nodes": 3, "workers": 3}
    runs = [
        demo.run(title, demo.slow_count(), list("abcabc"), fault=fault, **options)
        for title, fault in (("a clean run", None), ("node 1 is lost", "lose:node:1"))
    ]
    clean, damaged = ([part.read_bytes() for part in run.parts] for run in runs)
    console.print(f"The outputs are {'the same' if clean == damaged else 'DIFFERENT'}.")


LESSONS: dict[str, Callable[[Demo], None]] = {
    lesson.__name__.replace("_", "-"): lesson
    for lesson in (waves, decisions, combiners, skew, stragglers, lost_node)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/lesson",
        epilog="\n".join(f"{name:<12}{lesson.__doc__}" for name, lesson in LESSONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("lesson", choices=LESSONS)
    parser.add_argument("--reports", type=Path, metavar="DIR", help="save each run's HTML report")
    parser.add_argument("--pace", type=float, default=1, help="stretch or shrink the waiting")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        LESSONS[options.lesson](Demo(Path(scratch), options.reports, options.pace))


if __name__ == "__main__":
    main()
