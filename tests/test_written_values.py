import csv
import json
import math
import subprocess
import sys
from collections import deque, namedtuple
from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, output_text, write

from localmr import Job

FORMATS = ["text", "csv", "tsv", "jsonl", "parquet"]
LONG = list(range(2000))
RECORDS = [{"n": n} for n in LONG]


@dataclass
class Box:
    content: object


def write_rows(rows, output_format, **options):
    job = Job(lambda _: rows, reduces=0, output_format=output_format)
    return job.run(write("in", "a\n"), "out", overwrite=True, engine="inline", maps=1, **options)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def cells(values, output_format):
    """What a reader finds in a row of these values."""
    write_rows([tuple(values)], output_format)
    if output_format == "parquet":
        return list(pq.read_table("out").to_pylist()[0].values())
    text = output_text("out")
    if output_format == "jsonl":
        return strict_json(text)
    if output_format == "text":
        found = text[:-1].split("\t")
    else:
        found = next(csv.reader([text], delimiter="," if output_format == "csv" else "\t"))
    return [strict_json(cell or "null") for cell in found]


@pytest.mark.parametrize("output_format", FORMATS)
def test_arrays_frames_and_missing_values_are_written_whole(output_format):
    arrays = [np.array, pd.Series, pd.Index, pd.array, pd.Categorical, pl.Series, pa.array]
    frames = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
    cases = [
        *((make(LONG), LONG) for make in arrays),
        *((make({"n": LONG}), RECORDS) for make in frames),
        *((missing, None) for missing in (pd.NA, pd.NaT, np.datetime64("NaT"), pa.scalar(None))),
        (pa.chunked_array([LONG]), LONG),
        (np.eye(2) / 3, [[1 / 3, 0], [0, 1 / 3]]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.array(7), 7),
        (pd.Series([1.5, None], ["a", "b"]), {"a": 1.5, "b": None}),
        (pd.DataFrame({"k": ["a"], "n": [1]}).groupby("k").sum(), [{"k": "a", "n": 1}]),
    ]
    cases += [({"a": [Box(value)]}, {"a": [{"content": whole}]}) for value, whole in cases]
    values, expected = zip(*cases, strict=True)
    assert tuple(cells(values, output_format)) == expected


def test_what_is_printed_holds_whole_values():
    write_rows([(Box(np.arange(2000)), Box(pd.NA), {np.int8(2), 1}, deque([np.ones(1)]))], "text")
    assert output_text("out") == f"{Box(LONG)}\tBox(content=None)\t{{1, 2}}\tdeque([[1.0]])\n"
    write_rows([(np.float32(0.1), Box("wait... at 0x10"), math.nan)], "text")
    assert output_text("out") == "0.1\tBox(content='wait... at 0x10')\tnan\n"


def test_nanoseconds_are_kept():
    moment = "2020-01-01T00:00:00.000000001"
    assert cells([np.array([moment], "M8[ns]")], "jsonl") == [[moment]]
    assert cells([pd.Timestamp(moment)], "parquet") == [pd.Timestamp(moment)]


def test_an_array_or_a_series_can_be_a_row():
    write_rows([pd.Series({"a": 1, "b": None}), np.array([2, 3])], "csv")
    assert output_text("out") == "a,b\n1.0,\n2,3\n"


@pytest.mark.parametrize("output_format", ["text", "csv", "jsonl", "parquet"])
def test_what_cannot_be_written_whole_is_refused_by_name(output_format):
    for row, words in [
        (pd.DataFrame({"n": LONG}), 'yield from frame.to_dict("records")'),
        (pl.DataFrame({"n": LONG}), "yield from frame.to_dicts()"),
        (("k", [map(str, LONG)]), "type map: its items have not been computed"),
        (("k", pl.LazyFrame({"n": LONG})), ".collect()"),
        (("k", pd.Series({3: "a"})), "reset_index(drop=True)"),
        (("k", pd.Series([1, 2], ["a", "a"])), "labels or column names are the same"),
        (("k", {1: "a", "1": "b"}), "two of its keys are the same"),
        (("k", Box(object())), "type object"),
        (("k", SimpleNamespace(a=np.arange(2000))), "SimpleNamespace"),
    ]:
        assert words in error_of(write_rows, [row], output_format)


def test_json_lines_are_json():
    cases = [
        (math.nan, None),
        ([np.float32("nan"), math.inf, -math.inf], [None, math.inf, -math.inf]),
        ({"NaN": 'a "NaN" \\', "b": math.nan}, {"NaN": 'a "NaN" \\', "b": None}),
        ({(1, "a"): 1, date.min: 2, np.int8(3): 3}, {'[1, "a"]': 1, "0001-01-01": 2, "3": 3}),
        *((text, text) for text in ("\ud800", ["é\udc80"], {"\udfff": 1})),
    ]
    values, expected = zip(*cases, strict=True)
    assert tuple(cells(values, "jsonl")) == expected
    write_rows(["é😀"], "jsonl", encoding="ascii", encoding_errors="backslashreplace")
    assert strict_json(output_text("out")) == "é😀"


def test_writing_imports_no_library_of_frames():
    program = """
import sys, numpy, localmr
localmr.Job(lambda n: [(n, numpy.ones(2), {1.5})], reduces=0).run("in", "out", engine="inline")
assert not {"pandas", "polars"} & set(sys.modules)
"""
    write("in", "a\n")
    subprocess.run([sys.executable, "-c", program], check=True)


def fresh_rows(n):
    """As `DataFrame.itertuples` gives them: of a new class at each call."""
    return [namedtuple("Pandas", ["k", "my v"], rename=True)(n, v) for v in range(2)]


def test_rows_of_a_new_namedtuple_class_for_every_call():
    expected = [(n, v) for n in range(60) for v in range(2)]
    job = Job(
        lambda n: [(row, row) for row in fresh_rows(int(n))],
        lambda key, rows: [fresh_rows(key.k)[row._1] for row in rows],
    )
    again = job.then(Job(lambda row: [(row.k, row)], lambda _, rows: rows))
    for rows in (job.collect(range(60), maps=3), again.collect(range(60), maps=2)):
        assert [(row.k, row._1) for row in rows] == expected
    job.run(write("in", "".join(f"{n}\n" for n in range(60))), "out", output_format="csv")
    assert output_text("out") == "k,_1\n" + "".join(f"{k},{v}\n" for k, v in expected)


def test_a_namedtuple_class_of_the_driver_stays_itself():
    first, second = (namedtuple("Local", "x") for _ in range(2))
    rows = Job(lambda n: [(n, (first, second)[n % 2](n))]).collect(range(6), maps=1)
    assert [type(row) for _, row in rows] == [first, second] * 3


def test_rows_of_fresh_classes_inside_a_list():
    rows = Job(lambda n: [(n, fresh_rows(n))]).collect(range(20), maps=2)
    assert [pair[1].k for _, pair in rows] == list(range(20))
