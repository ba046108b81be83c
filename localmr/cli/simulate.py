"""`localmr simulate`"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from localmr.cli.arguments import command_parser
from localmr.history.reading import read_history
from localmr.insight.simulation import Replay, Weather
from localmr.insight.units import duration
from localmr.plan.options import converted, whole_number
from localmr.system.terminal import show

_PLOT_WIDTH = 30


def worker_counts(text: Any) -> list[int]:
    """numbers such as 1,2,8 or 1,2,4,...,1024"""
    number, counts = whole_number(1), []
    words = [word.strip() for word in text.replace("…", "...").split(",")]
    for position, word in enumerate(words):
        if word != "...":
            counts.append(number(word))
            continue
        if len(counts) < 2 or counts[-1] <= counts[-2] or position + 1 == len(words):
            raise ValueError
        step, end = counts[-1] - counts[-2], number(words[position + 1])
        evenly = counts[-3:-2] == [counts[-2] - step] or counts[-1] % counts[-2]
        while (following := counts[-1] + step if evenly else counts[-1] ** 2 // counts[-2]) < end:
            counts.append(following)
    return counts


def share(text: Any) -> float:
    """a share from 0 to 1, or a percentage such as 5%"""
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value <= 1:
        raise ValueError
    return value


def factor(text: Any) -> float:
    """a factor from 1 to 1000, such as 5x"""
    if not 1 <= float(text.removesuffix("x")) <= 1000:
        raise ValueError
    return float(text.removesuffix("x"))


def print_simulation(replay: Replay, counts: list[int], weather: Weather) -> None:
    alone = replay.seconds(1, Weather()) or 0
    times = {workers: replay.seconds(workers, weather) for workers in counts}
    path = replay.critical_path()
    floor = sum(seconds for _, seconds in path)
    scale = _PLOT_WIDTH / max(alone / floor, min(replay.amdahl(max(counts)), 2 * alone / floor))
    show(f"Simulated, from the tasks of a run that took {duration(replay.measured)}.")
    show("It assumes a free core for every worker, and no contention for disk or memory.\n")
    show("workers  simulated time  speed-up  efficiency   Amdahl  speed-up (█) and its bound (·)")
    for workers, seconds in times.items():
        if seconds is None:
            show(f"{workers:>7}  the job fails: a task runs out of attempts")
            continue
        gain, bound = alone / seconds, replay.amdahl(workers)
        plot = ("█" * math.ceil(gain * scale)).ljust(
            min(_PLOT_WIDTH, math.ceil(bound * scale)), "·"
        )
        cells = f"{seconds:>14.2f} s{gain:>9.2f}x{gain / workers:>12.0%}{bound:>8.1f}x"
        show(f"{workers:>7}{cells}  {plot}")
    steps = " + ".join(f"{name} ({duration(seconds)})" for name, seconds in path)
    show(f"\nCritical path: {steps} = {duration(floor)}, so at best {alone / floor:.1f}x.")
    serial = replay.serial_share()
    show(f"Amdahl's bound: {serial:.1%} of the work is serial, so at best {1 / serial:.0f}x.")


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "simulate",
        "Replay a run's measured tasks with other numbers of workers, on a virtual clock.",
        "localmr simulate worst/ --workers 1,2,4,...,1024 --stragglers 0.05 --speculate",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="a job's output folder")
    parser.add_argument("--workers", default="1,2,4,...,64", help="default: 1,2,4,...,64")
    parser.add_argument(
        "--stragglers", default="0", metavar="SHARE", help="of attempts that are slow"
    )
    parser.add_argument("--slowdown", default="5x", metavar="FACTOR", help="how slow (default: 5x)")
    parser.add_argument("--failures", default="0", metavar="SHARE", help="of attempts that fail")
    parser.add_argument("--speculate", action="store_true", help="race backups against stragglers")
    parser.add_argument("--seed", type=int, default=0, help="chooses the attempts that are struck")
    arguments = parser.parse_args(command_line)
    weather = Weather(
        converted("stragglers", arguments.stragglers, share),
        converted("slowdown", arguments.slowdown, factor),
        converted("failures", arguments.failures, share),
        arguments.speculate,
        arguments.seed,
    )
    counts = converted("workers", arguments.workers, worker_counts)
    print_simulation(Replay(read_history(arguments.folder)), counts, weather)
    return 0
