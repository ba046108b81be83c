import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, parts, write
from table_jobs import read, records, write_rows

from localmr import BatchMapper, Job, sort_table


class Reading(NamedTuple):
    city: str
    aqi: object


def test_parquet_input_is_shared_out_by_rows():
    rows = [{"n": n, "day": date(2020, 1, 1), "tags": [str(n)]} for n in range(100)]
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet", row_group_size=30)
    for maps in (1, 3, 150):
        found = records.collect(
            Path("in.parquet"), input_format="parquet", maps=maps, engine="inline"
        )
        assert found == rows
    assert "cannot read in as Parquet" in error_of(read, "a,b\n", "parquet")


@pytest.mark.parametrize("options", [{"spill_buffer": 1}, {"maps": 9}], ids=["blocks", "parts"])
def test_parquet_output_has_one_schema_though_types_widen(options, monkeypatch):
    monkeypatch.setattr("localmr.formats.parquet.output._ROW_GROUP_BYTES", 1)
    rows = [Reading("a", None), Reading("b", 1), Reading("c", 2.5), Reading(None, 3)]
    result = write_rows(rows, "parquet", compress="zstd", **options)
    assert len({pq.read_schema(part) for part in result.parts}) == 1
    assert pq.read_table("out").to_pylist() == [row._asdict() for row in rows]
    assert all(name.endswith(".parquet") for name in parts("out"))
    assert "one type" in error_of(write_rows, [("a", 1), ("b", "two")], "parquet", **options)


INLINE = {"engine": "inline", "overwrite": True}


def test_columns_in_folder_names():
    for n, folder in enumerate(
        [
            "city=San%20Jos%C3%A9/zip=007/n=1/day=2020-01-02",
            "city=__HIVE_DEFAULT_PARTITION__/zip=12/n=-3/day=2020-01-03",
        ]
    ):
        os.makedirs(f"run=3/in/{folder}")
        pq.write_table(pa.table({"id": [n]}), f"run=3/in/{folder}/part.parquet")
    expected = [
        {"id": 0, "city": "San José", "zip": "007", "n": 1, "day": date(2020, 1, 2)},
        {"id": 1, "city": None, "zip": "12", "n": -3, "day": date(2020, 1, 3)},
    ]
    folder = Path("run=3/in")
    assert records.collect(folder, **INLINE) == expected
    sort_table(folder, "out.parquet", order_by="n:desc", **INLINE)
    assert pq.read_table("out.parquet").to_pylist() == expected
    chosen = records.collect(folder, input_columns="zip", input_schema="zip:int8", **INLINE)
    assert chosen == [{"zip": 7}, {"zip": 12}]
    write("run=3/in/notes.txt", "a")
    assert "notes.txt is not" in error_of(records.collect, folder, **INLINE)


def test_input_columns_and_schema_of_typed_tables():
    table = pa.table({"a": [1, 300], "b": ["x", "y"], "c": [0.5, 1.0]})
    pq.write_table(table, "in.parquet")
    for source in (table, Path("in.parquet")):
        rows = records.collect(source, input_columns="c,a", input_schema="a:string", **INLINE)
        assert str(rows) == "[{'c': 0.5, 'a': '1'}, {'c': 1.0, 'a': '300'}]"
        message = error_of(records.collect, source, input_schema="a:int8", **INLINE)
        assert "300 in column 'a' does not fit int8" in message and "row 2" in message
        assert "no column" in error_of(records.collect, source, input_columns="z", **INLINE)


@pytest.mark.parametrize(
    ("input_format", "lines"),
    [
        ("csv", ["n,price,day,s", "007,1.50,2020-01-02,a", ",,,b", "1.5,,,c"]),
        (
            "jsonl",
            ["", '{"n":7,"price":1.5,"day":"2020-01-02","s":"a"}', '{"s":"b"}', '{"n":1.5}'],
        ),
    ],
)
def test_input_schema_of_text(input_format, lines):
    options = {"input_schema": "n:int16,price:decimal(6,2),day:date32", **INLINE}
    expected = [
        {"n": 7, "price": Decimal("1.50"), "day": date(2020, 1, 2), "s": "a"},
        {"n": None, "price": None, "day": None, "s": "b"},
    ]
    for mapper in (lambda row: [row], BatchMapper(lambda batch: batch)):
        job = Job(mapper, reduces=0, input_format=input_format, output_format="parquet")
        job.run(write("in", "\n".join(lines[:-1])), "out", maps=1, **options)
        found = pq.read_table("out")
        assert (found.to_pylist(), found["n"].type) == (expected, pa.int16())
        message = error_of(job.run, write("in", "\n".join(lines)), "out", **options)
        assert "column 'n' does not fit int16" in message and "in, line 4" in message


def test_an_option_that_means_nothing_is_refused():
    for option in ({"quote": "none"}, {"ragged": True}, {"input_columns": "a"}):
        assert "this job reads text" in error_of(read, "a\n", "text", **option)
    assert read("a\n", "text", separator=",", no_header=True, **INLINE) == ["a"]
    assert "is for Parquet" in error_of(write_rows, [], "csv", output_schema="a:int8")


@pytest.mark.parametrize("maps", [1, 3])
def test_a_type_is_declared_or_inherited_or_inferred(maps):
    narrow = pa.array([1, 2, 100], pa.int8())
    stamps = pa.array([0, 1000, 2000], pa.timestamp("ns"))
    names = ["same", "grown", "halved", "other", "declared"]
    pq.write_table(pa.table({**dict.fromkeys(names, narrow), "until": stamps}), "in.parquet")

    def change(row):
        n = row["same"]
        yield row | {
            "grown": 2 * n,
            "halved": n if n > 1 else 0.5,
            "other": "x" if n == 2 else None,
            "until": row["until"] if n > 1 else datetime(9999, 1, 1),
        }

    pipeline = records.then(Job(change, reduces=0, output_schema={"declared": pa.float32()}))
    pipeline.run("in.parquet", "out", output_format="parquet", maps=maps, **INLINE)
    types = [pa.int8(), pa.int64(), pa.float64(), pa.string(), pa.float32(), pa.timestamp("us")]
    assert all(pq.read_schema(f"out/{part}").types == types for part in parts("out"))
    assert pq.read_table("out")["grown"].to_pylist() == [2, 4, 200]


def test_a_batch_mapper_keeps_the_types_that_it_returns():
    mapper = BatchMapper(lambda batch: {"n": pa.array([1], pa.uint8())})
    Job(mapper, reduces=0).run(write("in", "a\n"), "out", output_format="parquet", **INLINE)
    assert pq.read_table("out").schema.types == [pa.uint8()]


@pytest.mark.parametrize(
    "values",
    [
        (date(2020, 1, 1), datetime(2020, 1, 2, 3)),
        (datetime(2020, 1, 1), datetime(2020, 1, 2, tzinfo=UTC)),
        (2**53 + 1, 0.5),
        (-1, 2**63),
        (True, 2),
        ("a", b"a"),
    ],
    ids=str,
)
def test_a_value_is_never_coerced_with_loss(values):
    for maps in (1, 2):
        rows = [{"v": value} for value in values]
        message = error_of(write_rows, rows, "parquet", maps=maps, engine="inline")
        assert "column 'v'" in message
        assert all(repr(value)[:28] in message for value in values)


def test_an_output_schema():
    schema = pa.schema([pa.field("a", pa.int8(), False), ("b", pa.list_(pa.float32()))])
    options = {"output_schema": schema, "engine": "inline"}
    for rows in ([], [(1, [2]), (2.0, None)]):
        write_rows(rows, "parquet", maps=3, **options)
        assert pq.read_table("out").schema.equals(schema)
    for bad in (1.5, 300, None):
        assert f"{bad} does not fit int8" in error_of(
            write_rows, [(1, []), (bad, [])], "parquet", **options
        )
    assert "no column of the output" in error_of(write_rows, [{"a": 1}], "parquet", **options)


def test_plain_jobs_do_not_import_pandas():
    pq.write_table(pa.table({"n": pa.array([1, None], pa.int8()), "s": ["a", "b"]}), "in.parquet")
    script = """if True:
        import sys, localmr
        job = localmr.Job(lambda row: [row], reduces=0, output_format="parquet")
        job.run("in.parquet", "out", engine="inline", maps=2)
        localmr.sort_table("in.parquet", "out.parquet", order_by=["n", "s"], engine="inline")
        assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_decimals_and_floats_meet_by_their_digits():
    schema = "a:decimal(9,2),b:float64"
    write_rows([(19.99, Decimal("19.99"))], "parquet", output_schema=schema, engine="inline")
    assert pq.read_table("out").to_pylist() == [{"a": Decimal("19.99"), "b": 19.99}]


def test_a_decimal_type_does_not_depend_on_the_splits():
    rows = [(Decimal("0.001"),), (Decimal(100),), (3,)]
    results = (write_rows(rows, "parquet", maps=maps, engine="inline") for maps in (1, 2, 3))
    assert len({pq.read_schema(result.parts[0]) for result in results}) == 1


def test_two_columns_of_one_name_are_not_merged():
    pq.write_table(pa.table([[1], [2]], ["a", "a"]), "in.parquet")
    assert "have one name" in error_of(records.collect, Path("in.parquet"), engine="inline")
