import bz2
import gzip
import json
import os
import threading
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest
from support import error_of, localmr, output_text, write
from table_jobs import read, records, write_rows

from localmr import BatchMapper, Job


def test_json_lines():
    content = '{"a": 1180591620717411303424}\r\n\n  [1, null] \n"text"'
    assert read(content, "jsonl", maps=3) == [{"a": 2**70}, [1, None], "text"]
    for bad in ("{", "1,2", "[" * 100_000):
        assert "in, line 3: not valid JSON" in error_of(read, f"1\n\n{bad}\n", "jsonl")


def test_whole_files():
    write("d/a", "\ufeffone\r\ntwo"), write("d/b", "")
    assert records.collect(Path("d"), input_format="files", maps=3) == [
        ("d/a", "one\r\ntwo"),
        ("d/b", ""),
    ]
    assert read(b"\xff\0", "binary-files") == [("in", b"\xff\0")]


@pytest.mark.parametrize(
    ("content", "input_format"), [("a,b\nx,1\n", "csv"), ('{"a": "x", "b": "1"}', "jsonl")]
)
def test_batches_from_table_formats(content, input_format):
    job = Job(BatchMapper(lambda batch: batch, key=["b"]), input_format=input_format)
    assert job.collect(write("in", content)) == [("1", "x")]


COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_input(suffix):
    compress = COMPRESSORS[suffix]
    members = compress(b"\xef\xbb\xbfa\nb") + compress(b"c\n" + b"d\n" * 5000)
    assert records.collect(write(f"in{suffix}", members), maps=3) == ["a", "bc", *"d" * 5000]
    for damaged in (members[:-9], b"plain text\n"):
        assert f"cannot read in{suffix} as" in error_of(
            records.collect, write(f"in{suffix}", damaged)
        )


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "zstd"])
def test_compressed_output_reads_back(codec):
    (part,) = write_rows(["a", "b"], "text", compress=codec).parts
    assert part.suffix in COMPRESSORS
    assert records.collect(Path("out")) == ["a", "b"]


def test_standard_input_and_named_pipes():
    assert localmr("run", "wordcount", "-i", "-", input="b a b").stdout == "a\t1\nb\t2\n"
    assert (
        "standard input, line 2"
        in localmr("run", "top-n", "-i", "-", input="a\tb\t1\nx", status=1).stderr
    )
    os.mkfifo("pipe")
    feeder = threading.Thread(target=write, args=("pipe", "a\nb\n"))
    feeder.start()
    assert records.collect(Path("pipe")) == ["a", "b"]
    feeder.join()


class Reading(NamedTuple):
    city: str
    aqi: object


@dataclass
class Station:
    city: str
    aqi: object


def test_csv_output():
    rows = [('a,"b"', 1), ("c\nd", None), ("e", [1]), (("f",), 2.5)]
    write_rows(rows, "csv", columns=["city", "aqi"])
    assert output_text("out") == 'city,aqi\n"a,""b""",1\n"c\nd",\ne,[1]\nf,2.5\n'
    write_rows([Reading("a", (1, 2)), Station("b", 2), {"aqi": 3}, ("d", 4)], "csv")
    assert output_text("out") == 'city,aqi\na,"[1, 2]"\nb,2\n,3\nd,4\n'
    write_rows([("a", 1), "", ["b", 2, 3]], "tsv")
    assert output_text("out") == 'a\t1\n""\nb\t2\t3\n'
    write_rows([], "csv", columns="a,b")
    assert output_text("out") == "a,b\n"
    assert "has 1 fields" in error_of(write_rows, [("a",)], "csv", columns="a,b")
    assert "field 'b' that is not among" in error_of(write_rows, [{"a": 1}, {"b": 2}], "csv")


def test_csv_on_standard_output_has_one_header():
    arguments = ["--output-format", "csv", "--columns", "word,n", "--reduces", "2"]
    assert (
        localmr("run", "wordcount", "-i", "-", *arguments, input="a b").stdout
        == "word,n\na,1\nb,1\n"
    )


def test_json_lines_output():
    rows = [Reading('"河"\n', None), Station("b", (1.5, True)), {"k": {3, 2}}, ("x", 2**70), "text"]
    expected = [
        {"city": '"河"\n', "aqi": None},
        {"city": "b", "aqi": [1.5, True]},
        {"k": [2, 3]},
        ["x", 2**70],
        "text",
    ]
    for maps in (1, 5):
        write_rows(rows, "jsonl", maps=maps)
        lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in expected]
        assert output_text("out") == "".join(lines)
    write_rows([(("a", 1), date(2020, 1, 2))], "jsonl", columns="x,y,z")
    assert output_text("out") == '{"x": "a", "y": 1, "z": "2020-01-02"}\n'
