"""Peak memory of the whole process tree on hard inputs, above that of an idle run."""

from __future__ import annotations

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.measure import Measurement, measure
from localmr import Job

BUDGET = 256 << 20
Rows = Iterator[Any]


def _count(key: Any, values: Any) -> Rows:
    yield repr(key)[:20], sum(1 for _ in values)


def _wait(line: str) -> Rows:
    time.sleep(1)
    yield line, 0


def _one_key(line: str) -> Rows:
    for number in range(10 * BUDGET // 2 // 1000):
        yield "hot", f"{number:<1000}"


def _flood(line: str) -> Rows:
    for number in range(4_000_000):
        yield number * 7919 % 100_003, number


def _huge(line: str) -> Rows:
    for number in range(300):
        yield "k" * 2**20 + str(number * 37 % 101), bytes([number % 256]) * 2**20


def _growing(line: str) -> Rows:
    for number in range(5500):
        yield number, "x" * (2**20 if number >= 5000 else 5)


def _growing_rows(key: Any, values: Any) -> Rows:
    yield from _growing(key)


def _now_and_then_large(line: str) -> Rows:
    for number in range(32_000):
        yield number, "x" * (2**20 if number % 64 == 9 else 5)


def _under_one_key(record: Any) -> Rows:
    yield 1, record


def _by_first_cell(line: str) -> Rows:
    yield line[: line.index("\t")], line


def _write_lines(key: str, lines: Any) -> Rows:
    yield from lines


idle, one_key, flood, huge = (Job(mapper, _count) for mapper in (_wait, _one_key, _flood, _huge))
lines = Job(_by_first_cell, _write_lines)
growing, sparse, records = (
    Job(mapper, _count) for mapper in (_growing, _now_and_then_large, _under_one_key)
)
growing_output = Job(_under_one_key, _growing_rows)


def _nested_documents(path: Path) -> None:
    document: Any = 1
    for _ in range(3):
        document = {f"k{number}": document for number in range(22)}
    path.write_text((json.dumps(document) + "\n") * 2000)


def _repeated_strings(path: Path) -> None:
    codes = pa.array([number % 4 for number in range(200_000)], pa.int32())
    texts = pa.DictionaryArray.from_arrays(codes, [letter * 5000 for letter in "abcd"])
    pq.write_table(pa.table({"text": texts}), path, store_schema=False)


def _header(width: int) -> str:
    return ",".join(f"c{number}" for number in range(width)) + "\n"


def _short_rows(path: Path) -> None:
    path.write_text(_header(1000) + ",".join("1" * 1000) + "\n" + "123,456\n" * 30_000)


def _wide_rows(path: Path) -> None:
    path.write_text(_header(5000) + (",".join(["12"] * 5000) + "\n") * 2000)


def _late_closing_quote(path: Path) -> None:
    path.write_text('a,b\n1,2\n3,"open\n' + "12345678,1234567\n" * 1_000_000 + '"\n')


def _few_descriptors() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))


def _within_limits(*words: object) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "localmr", *words, "-o", Path(scratch, "output")]
        return measure([*command, "--memory", BUDGET], every=0.04, preexec_fn=_few_descriptors)


def run(job: str, source: Path, *options: object) -> Measurement:
    return _within_limits("run", f"benchmarks.memory:{job}", "-i", source, "--reduces", 2, *options)


def run_on(write: Callable[[Path], None], input_format: str) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch, "input"))
        return run("records", Path(scratch, "input"), "--input-format", input_format)


def sort(source: Path) -> Measurement:
    return _within_limits("sort", source, "--group-by", 1, "--order-by", "3:desc")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "localmr-data"))
    parser.add_argument("cases", nargs="*", help="words from the cases' names")
    options = parser.parse_args()

    def made(kind: data.Lines, records: int, packing: str = "") -> Path:
        return data.dataset(options.data, kind, records, packing)

    two_lines = made(data.smog, 2)
    cases = {
        "one key, ten times the budget": lambda: run("one_key", two_lines),
        "4M records from each line": lambda: run("flood", two_lines),
        "1 MB keys and values": lambda: run("huge", two_lines),
        "1 MB values after small ones": lambda: run("growing", two_lines),
        "1 MB values among small ones": lambda: run("sparse", two_lines),
        "1 MB rows after small ones": lambda: run("growing_output", two_lines),
        "nested documents": lambda: run_on(_nested_documents, "jsonl"),
        "Parquet of repeated strings": lambda: run_on(_repeated_strings, "parquet"),
        "CSV of short rows": lambda: run_on(_short_rows, "csv"),
        "CSV of 5,000 columns": lambda: run_on(_wide_rows, "csv"),
        "CSV with a million lines quoted": lambda: run_on(_late_closing_quote, "csv"),
        "20,000 small files": lambda: run("lines", made(data.smog, 200_000, "tiny-files")),
        "500 reducers": lambda: run("lines", made(data.clicks, 10**6), "--reduces", 500),
        "500 spills": lambda: run("lines", made(data.smog, 10**6), "--spill-buffer", "160K"),
        "0.4 GB input": lambda: run("lines", made(data.kilobytes, 400_000)),
        "4 GB input": lambda: run("lines", made(data.kilobytes, 4_000_000)),
        "sort, 10M lines": lambda: sort(made(data.smog, 10**7)),
        "sort, 100M lines": lambda: sort(made(data.smog, 10**8)),
    }
    floor = run("idle", two_lines).peak_bytes
    print(f"--memory 256M, ulimit -n 128; the idle processes take {floor >> 20} MiB")
    for name, case in cases.items():
        if not options.cases or any(word in name for word in options.cases):
            seconds, peak, _ = case()
            above = peak - floor
            print(
                f"{name:<32}{seconds:7.1f} s{above >> 20:6} MiB {above / BUDGET:5.2f}x", flush=True
            )


if __name__ == "__main__":
    main()
