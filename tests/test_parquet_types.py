"""What passes through a job or `sort` keeps its type and value, whoever wrote it."""

import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from localmr import BatchMapper, Job, sort_table
from localmr.columns.arrow_column import ArrowColumn

passing = Job(lambda row: [(row["id"], row)], lambda _, rows: rows, output_format="parquet")
LEVELS = ["low", "unused", "medium", "high"]
LEAVES = {
    pa.bool_(): [True, False],
    pa.int8(): [-128, 127],
    pa.uint16(): [0, 65535],
    pa.int32(): [-1, 2**31 - 1],
    pa.int64(): [-(2**63), 5],
    pa.uint64(): [1, 2**64 - 1],
    pa.float16(): [0.5, -2.0],
    pa.float32(): [0.1, float("inf")],
    pa.float64(): [0.1, -1e300],
    pa.decimal128(12, 2): [Decimal("1.50"), Decimal("-9999999999.99")],
    pa.decimal256(50, 10): [Decimal(0), Decimal("1e39"), Decimal("-1e-10")],
    pa.string(): ["", "河", "007"],
    pa.large_string(): ["a", "b\0"],
    pa.string_view(): ["a", "longer than twelve bytes"],
    pa.binary(): [b"", b"\xff"],
    pa.binary(3): [b"abc", b"\0\0\0"],
    pa.date32(): [0, -700_000, 2**31 - 1],
    pa.time32("ms"): [0, 86_399_999],
    pa.time64("ns"): [1, 5000],
    pa.timestamp("ms"): [1, 253402214400000],
    pa.timestamp("us", "UTC"): [-1, 2**63 - 1],
    pa.timestamp("us", "+05:30"): [0, 10**15],
    pa.timestamp("ns", "Europe/Oslo"): [1, 1000, 1635642000 * 10**9],
    pa.duration("s"): [-5, 10**9],
    pa.duration("ns"): [1, 1000],
    pa.null(): [None],
}


def random_array(chance, count, depth=0, nullable=True):
    def child(name, count):
        nullable = chance.random() < 0.7
        array = random_array(chance, count, depth + 1, nullable)
        return pa.field(name, array.type, nullable or array.null_count > 0 or not count), array

    share = chance.choice([0, 0.3, 0.3, 1]) * nullable
    nulls = [chance.random() < share for _ in range(count)]
    mask = pa.array(nulls, pa.bool_())

    def drawn(values, kind):
        return pa.array([None if null else chance.choice(values) for null in nulls], kind)

    form = chance.choice(
        ["leaf"] * 6 + ["uuid", "levels"] + ["struct", "list", "map"] * (depth < 2)
    )
    if form == "leaf":
        kind = chance.choice(list(LEAVES))
        return drawn(LEAVES[kind], kind)
    if form == "uuid":
        return drawn([uuid.UUID(int=n).bytes for n in (1, 2**127)], pa.uuid())
    if form == "levels":
        return pa.DictionaryArray.from_arrays(drawn([0, 2, 3], pa.int8()), LEVELS, ordered=True)
    if form == "struct":
        fields, arrays = zip(*(child(name, count) for name in "ab"), strict=True)
        return pa.StructArray.from_arrays(arrays, fields=fields, mask=mask)
    offsets = [0]
    for null in nulls:
        offsets.append(offsets[-1] + chance.randrange(3) * (not null))
    field, items = child("element", offsets[-1])
    if form == "map":
        keys = pa.array([n % 2 for n in range(len(items))], pa.int16())
        return pa.MapArray.from_arrays(offsets, keys, items, mask=mask)
    cls, kind = chance.choice([(pa.ListArray, pa.list_), (pa.LargeListArray, pa.large_list)])
    return cls.from_arrays(offsets, items, kind(field), mask=mask)


def assert_holds(path, expected, order):
    found = pq.read_table(path)
    assert found.schema.equals(expected.schema)
    for name in expected.column_names:
        for position, row in enumerate(order):
            ours, theirs = found[name][position], expected[name][row]
            assert ours.equals(theirs) or ours.as_py() == theirs.as_py(), (name, ours.type)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 25, 48, 60])
def test_random_schemas_come_through_equal(seed):
    chance = random.Random(seed)
    ids = chance.sample(range(12), 12)
    columns = {"id": pa.array(ids, pa.int16())}
    columns |= {f"c{n}": random_array(chance, len(ids)) for n in range(12)}
    pq.write_table(pa.table(columns), "in.parquet")
    table, order = pq.read_table("in.parquet"), sorted(range(12), key=ids.__getitem__)
    options = {"engine": "inline", "maps": chance.randint(1, 3)}
    passing.run("in.parquet", "job", **options)
    assert_holds("job", table, order)
    sort_table("in.parquet", "sorted.parquet", order_by="id", reduces=2, **options)
    assert_holds("sorted.parquet", table, order)
    for name, mapper in (("batches", BatchMapper(lambda b: b)), ("rows", lambda row: [row])):
        Job(mapper, reduces=0).run("in.parquet", name, output_format="parquet", **options)
        assert_holds(name, table, range(12))
    for column in table.columns:
        held = ArrowColumn(column.combine_chunks())
        pairs = set(zip(held.identities().to_pylist(), map(repr, held.tolist()), strict=True))
        assert len(pairs) == len(dict(pairs)) == len({text for _, text in pairs})


def results(source):
    passing.run(source, "job", engine="inline", maps=2)
    sort_table(source, "sorted.parquet", order_by="id", engine="inline")
    return ["job/part-r-00000.parquet", "sorted.parquet"]


@pytest.mark.parametrize("index", [None, "id", "name"])
def test_pandas_reads_back_what_it_wrote(index):
    frame = pd.DataFrame(
        {
            "id": range(3, 0, -1),
            "name": ["c", "b", "a"],
            "count": pd.array([1, None, 3], "Int16"),
            "risk": pd.Categorical(["high", None, "low"], LEVELS, ordered=True),
            "city": pd.Categorical(["Oslo", "Rome", "Oslo"], ["Rome", "Lima", "Oslo"]),
            "at": pd.to_datetime([1, 2, None], utc=True).tz_convert("Europe/Oslo"),
            "took": pd.to_timedelta([1, None, 3]),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "band": pd.interval_range(0, 3),
        }
    )
    if index == "id":
        frame = frame.drop(columns="id").set_axis(pd.RangeIndex(3, 0, -1, name="id"))
    elif index:
        frame = frame.set_index(index)
    frame.to_parquet("in.parquet")
    expected = frame[::-1] if index else frame[::-1].reset_index(drop=True)
    for path in results("in.parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(path), expected)


def test_polars_reads_back_what_it_wrote():
    frame = pl.DataFrame(
        [
            pl.Series("id", [2, 1], pl.UInt8),
            pl.Series("risk", ["high", "low"], pl.Enum(LEVELS)),
            pl.Series("city", ["Oslo", None], pl.Categorical),
            pl.Series("price", [Decimal("1.5"), None], pl.Decimal(10, 3)),
            pl.Series("at", [datetime(2020, 1, 1, tzinfo=UTC), None], pl.Datetime("ms", "UTC")),
            pl.Series("clock", [time(1), time(2)]),
            pl.Series("pair", [[1, 2], [3, 4]], pl.Array(pl.Float32, 2)),
            pl.Series("visit", [{"day": date(2020, 1, 1), "tags": ["a"]}, None]),
        ]
    )
    frame.write_parquet("in.parquet")
    for path in results("in.parquet"):
        found = pl.read_parquet(path)
        assert (found.schema, found.rows()) == (frame.schema, frame.sort("id").rows())


def test_duckdb_reads_back_what_it_wrote():
    duckdb.sql(
        """copy (select (3 - n)::tinyint id, uuid() u, to_months(n::int) + interval 2 second span,
        '{"a": 1}'::json j, timetz '01:02:03+00' zoned, time '01:02:03' clock, now() seen,
        '2020-01-01 00:00:00.000000001'::timestamp_ns fine, map {'a': n::int} m,
        1.5::decimal(4, 1) d,
        {'u': uuid(), 'spans': [interval 1 day]} s, 'infinity'::date until, 0.1::float f,
        '-infinity'::timestamp since, 18446744073709551615::ubigint big from range(3) t(n))
        to 'in.parquet'"""
    )

    def content(source):
        table = duckdb.sql(source)
        return table.columns, table.types, table.select("columns(*)::varchar").fetchall()

    for path in results("in.parquet"):
        assert content(f"from '{path}'") == content("from 'in.parquet' order by id")
    sort_table("in.parquet", "spans.parquet", order_by="span:desc", engine="inline")
    assert content("from 'spans.parquet'") == content("from 'in.parquet' order by span desc")


@pytest.mark.parametrize("times", [[datetime(9999, 12, 31), datetime(1, 1, 1)], [2, 1]])
def test_int96_keeps_far_years_or_nanoseconds(times):
    unit = "ns" if times == [2, 1] else "us"
    table = pa.table({"id": [2, 1], "at": pa.array(times, pa.timestamp(unit))})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for path in results("in.parquet"):
        with pq.ParquetFile(path, coerce_int96_timestamp_unit=unit) as file:
            assert file.schema.column(1).physical_type == "INT96"
            assert file.read().equals(table.take([1, 0]))


def test_each_type_sorts_by_its_values():
    ascending = {
        "wide": pa.array(map(Decimal, ["-1e30", "-1", "0.5", "1e30"]), pa.decimal128(38, 1)),
        "narrow": pa.array(map(Decimal, ["-2", "-1", "0.5", "3"]), pa.decimal128(9, 1)),
        "serial": pa.array([0, 2**63 - 1, 2**63, None], pa.uint64()),
        "risk": pa.DictionaryArray.from_arrays([0, 2, 3, None], LEVELS, ordered=True),
        "uuid": pa.array([uuid.UUID(int=n).bytes for n in (0, 255, 256, 2**127)], pa.uuid()),
        "path": [[1], [1, 2], [2], None],
    }
    pq.write_table(pa.table({"id": range(4), **ascending}).take([2, 0, 3, 1]), "in.parquet")
    for name in ascending:
        sort_table("in.parquet", "out.parquet", order_by=name, overwrite=True, engine="inline")
        assert pq.read_table("out.parquet")["id"].to_pylist() == [0, 1, 2, 3], name


def test_unique_compares_whole_rows():
    rows = [{"id": 1, "tags": tags} for tags in (["a", "b"], ["ab"], None, [], ["ab"], None)]
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    sort_table("in.parquet", "out.parquet", order_by="id", unique=True, engine="inline", maps=2)
    assert pq.read_table("out.parquet").to_pylist() == rows[:4]


def test_times_that_python_cannot_hold_are_keys_too():
    days = pa.array([2**31 - 1, 0, 2**31 - 1, -(2**31) + 1], pa.date32())
    job = Job(lambda row: [(row["day"], 1)], lambda day, ones: [(str(day), sum(ones))])
    counted = [("-infinity", 1), ("1970-01-01", 1), ("infinity", 2)]
    assert job.collect(pa.table({"day": days}), engine="inline") == counted
    assert sorted(job.collect(pa.table({"day": days}), engine="inline", reduces=3)) == counted


def test_nanoseconds_after_a_plain_time():
    times = [datetime(2020, 1, 1), pd.Timestamp(1)]
    pq.write_table(pa.table({"id": [0, 1]}), "in.parquet")
    job = Job(lambda row: [{"at": [times[row["id"]], times[1]]}], reduces=0)
    job.run("in.parquet", "out", output_format="parquet", engine="inline")
    assert pq.read_table("out")["at"][0].as_py() == times
