"""Times each workload beside its peers, and checks that their outputs agree."""

from __future__ import annotations

import argparse
import fnmatch
import json
import multiprocessing
import os
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.data import dataset
from benchmarks.measure import Measurement, fingerprint, measure
from benchmarks.publish import OURS, Results, publish, ratios
from benchmarks.workloads import WORKLOADS, Setting
from localmr.system.machine import usable_cores


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _fingerprint(workload: str, output: Path) -> tuple[int, int]:
    return fingerprint(output, WORKLOADS[workload].place, WORKLOADS[workload].same_lines)


def _require_agreement(workload: str, outputs: dict[str, Path]) -> None:
    with multiprocessing.get_context("fork").Pool() as pool:  # Forked, for one hash seed.
        prints = pool.map(partial(_fingerprint, workload), outputs.values(), 1)
    if wrong := [name for name, own in zip(outputs, prints, strict=True) if own != prints[0]]:
        raise SystemExit(f"in {workload}, the output of {', '.join(wrong)} differs from localmr's")


def race(title: str, records: int, options: argparse.Namespace) -> dict[str, Any]:
    """The median time and the highest memory of each contender. Their runs take turns."""
    workload = WORKLOADS[title]
    source = dataset(options.data, workload.lines, records, workload.packing)
    peers = {name: peer for name, peer in workload.peers.items() if _matches(name, options.peers)}
    runs: dict[str, list[Measurement]] = {name: [] for name in (OURS, *peers)}
    with tempfile.TemporaryDirectory(dir=options.data) as scratch:
        outputs = {name: Path(scratch, f"output-{name}") for name in runs}
        for _ in range(options.repeat):
            for name, command in {OURS: workload.ours, **peers}.items():
                _remove(outputs[name])
                os.sync()  # So that nobody waits for the writes of the one before.
                setting = Setting(source, outputs[name], Path(scratch), options.workers)
                every = 0.25 if records > 10**6 else 0.05
                runs[name].append(measure(command(setting), every, cwd=scratch))
        if peers:
            _require_agreement(
                title, {n: outputs[n] for n in runs if n not in workload.known_wrong}
            )
    return {
        name: {
            "seconds": round(statistics.median(run.seconds for run in own), 3),
            "mib": max(run.peak_bytes for run in own) >> 20,
        }
        for name, own in runs.items()
    }


def describe(name: str, records: int, results: dict[str, Any]) -> str:
    ours = results[OURS]
    cells = [f"{name:<16}{records:>11,}  localmr {ours['seconds']:6.2f} s {ours['mib']:5} MiB"]
    for ratio, peer in ratios(results):
        verdict = f"{ratio:.2f}x" + (" LOSS" if ratio < 1 else "")
        cells.append(
            f"{peer} {results[peer]['seconds']:.2f} s {results[peer]['mib']} MiB: {verdict}"
        )
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"], help=", ".join(WORKLOADS))
    parser.add_argument("--records", nargs="+", type=int, default=[100, 10**6, 10**7])
    parser.add_argument("--peers", nargs="*", default=["*"], help="patterns; none for no peers")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "localmr-data"))
    parser.add_argument("--save", type=Path, help="a JSON file to add the results to")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' table and chart")
    options = parser.parse_args()
    resumes = options.save and options.save.exists()
    results: Results = json.loads(options.save.read_text()) if resumes else {}
    for name in WORKLOADS:
        for records in options.records if _matches(name, options.workloads) else ():
            outcome = results.setdefault(name, {})[str(records)] = race(name, records, options)
            print(describe(name, records, outcome), flush=True)
            if options.save:
                options.save.write_text(json.dumps(results, indent=1) + "\n")
    if options.docs:
        publish({name: results[name] for name in WORKLOADS if name in results})


if __name__ == "__main__":
    main()
