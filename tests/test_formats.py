import bz2
import csv
import gzip
import io
import json
import os
import random
import threading
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest
from support import error_of, localmr, output_text, write

from localmr import BatchMapper, Job, sort_table
from localmr.formats import delimited

records = Job(lambda record: [record], reduces=0)


def read(content, input_format, **options):
    return records.collect(write("in", content), input_format=input_format, **options)


def write_rows(rows, output_format, **options):
    job = Job(lambda line: [rows[int(line)]], reduces=0, output_format=output_format)
    lines = "".join(f"{number}\n" for number in range(len(rows)))
    return job.run(write("in", lines), "out", overwrite=True, **{"maps": 1, **options})


CLEAN = [{"city": "Xian", "aqi": "7"}, {"city": "Jinan", "aqi": "12"}]


@pytest.mark.parametrize(
    "content",
    [
        "city,aqi\nXian,7\nJinan,12\n",
        "\ufeffcity;aqi\r\nXian;7\r\nJinan;12",
        "city\taqi\rXian\t7\rJinan\t12\r",
        '"city"|"aqi"\n"Xian"|"7"\n"Jinan"|"12"\n',
        "sep=;\ncity;aqi\nXian;7\nJinan;12\n",
        "\n city , aqi \n\nXian,7\n,\n  \nJinan,12\n\n\n",
        "Air quality\n\ncity,aqi\nXian,7\nJinan,12\n",
        "Air quality, 2020;;\n;;\ncity;aqi;\nXian;7;\nJinan;12;\n",
        "city,aqi\nXian,7,\nJinan,12,,\n",
    ],
)
def test_csv_as_people_save_it(content):
    for maps in (1, 7):
        assert read(content, "csv", maps=maps, engine="inline") == CLEAN


def test_csv_columns_forgive_letter_case():
    job = Job(
        lambda row: [(row["city"], row.get("AQI"), "City" in row, row.get("x", 0))], reduces=0
    )
    assert job.collect(write("in", "CITY,aqi\nXian,7\n"), input_format="csv") == [
        ("Xian", "7", True, 0)
    ]
    message = error_of(job.collect, write("in", "town,aqi\n\nXian,7\n"), input_format="csv")
    assert "on in, line 3: 'Xian,7'" in message
    assert "The columns are 'town', 'aqi'" in message


def test_each_csv_file_has_its_own_header():
    (
        write("d/a.csv", "city,aqi\nXian,7\n"),
        write("d/b.csv", "aqi;city\n12;Jinan\n"),
        write("d/c", ""),
    )
    assert records.collect(Path("d"), input_format="csv") == CLEAN


@pytest.mark.parametrize("seed", range(12))
def test_a_quoted_line_break_never_breaks_a_split(seed, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 16)
    chance = random.Random(seed)
    pieces = ["a", "河", ",", "\n", "\r\n", '"', " "]
    rows = [[str(n), "".join(chance.choices(pieces, k=chance.randrange(9)))] for n in range(40)]
    stream = io.StringIO(newline="")
    csv.writer(stream).writerows([["n", "two\nlines"], *rows])
    content = "\ufeff" * (seed % 2) + stream.getvalue().replace("\n7,", '\n7"x,')
    expected = list(csv.DictReader(io.StringIO(content.lstrip("\ufeff"), newline="")))
    assert read(content, "csv", maps=1 + 3 * seed, engine="inline") == expected


def test_ragged_csv():
    assert read("a,b\n1\n2,3\n", "csv") == [{"a": "1", "b": ""}, {"a": "2", "b": "3"}]
    assert "in, line 4: 3 cells" in error_of(read, 'a,b\n"1\n",2\n3,4,5\n', "csv")
    assert "in, line 2: 3 cells" in error_of(read, "a,b\n1,2,3\n4,5,6\n", "csv", maps=1)
    assert "in, line 3: the quote" in error_of(read, 'a,b\n1,2\n3,"open\n4,5\n', "csv")
    assert "in, line 2: the quote" in error_of(read, 'a\tb\n1\t"open\n2\t5" pipe\n', "tsv")


def test_csv_options():
    assert read("a:b\n1:2\n", "csv", separator=":") == [{"a": "1", "b": "2"}]
    assert read("x,1\n", "csv", no_header=True) == [{"column_1": "x", "column_2": "1"}]
    assert read("a,a,\n1,2,3\n", "csv") == [{"a": "1", "a_2": "2", "column_3": "3"}]
    assert read("城,b\n河,2\n".encode("utf-16"), "csv", encoding="utf-16") == [
        {"城": "河", "b": "2"}
    ]
    assert "in, line 2: not valid utf-8" in error_of(read, b"a,b\n\xe9,1\n", "csv")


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


def test_a_space_after_each_separator_is_not_part_of_the_cell():
    typed = write("typed.csv", 'city, "note", aqi\nBaoding, "north, dry", 9\nDatong, wet, 100\n')
    rows = Job(lambda row: [dict(row)], reduces=0, input_format="csv").collect(typed)
    assert rows == [
        {"city": "Baoding", "note": "north, dry", "aqi": "9"},
        {"city": "Datong", "note": "wet", "aqi": "100"},
    ]
    assert "line 2: a space stands before" in error_of(sort_table, typed, order_by="aqi")
