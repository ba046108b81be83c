"""Memory follows from the size of the batches that are read and of the columns that are made."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, write

from localmr import Job
from localmr.columns.builders import column_of
from localmr.columns.column import Records
from localmr.formats.csv import source as csv_source
from localmr.formats.objects import TableSource
from localmr.formats.options import Reading
from localmr.formats.parquet.source import ParquetSource
from localmr.functions.calling import Calls
from localmr.functions.compile.collector import Collector

LARGE = "x" * 100_000


def leaves(column):
    return sum(map(leaves, column.fields)) if isinstance(column, Records) else 1


def test_dicts_of_dicts_make_few_columns():
    document = 1
    for _ in range(3):
        document = {f"k{n}": document for n in range(22)}
    column = column_of([document] * 2)
    assert leaves(column) <= 512
    assert column.tolist() == [document] * 2


def one_pair(value):
    yield 0, value


def many_pairs(values):
    for value in values:
        yield 0, value


@pytest.mark.parametrize("way", ["called", "inlined", "inlined with a loop"])
@pytest.mark.parametrize(
    "values",
    [
        ["a"] * 3000 + [LARGE] * 300,
        [1] * 3000 + [[LARGE]] * 300,
        ["a"] * 3000 + [LARGE, "a", "a", "a"] * 300,
    ],
    ids=["after small ones", "after numbers", "among small ones"],
)
def test_large_values_are_not_hoarded(values, way):
    collector, held, found = Collector(pairs=True), [], []

    def watched(some):
        for value in some:
            held.append(len(str(value)))
            yield value

    if way == "called":
        columns = collector.columns((0, value) for value in watched(values))
    elif way == "inlined":
        columns = collector.outputs(Calls(one_pair, takes_tuples=False), watched(values))
    else:
        inputs = [*(watched([value]) for value in values[:600]), watched(values[600:])]
        columns = collector.outputs(Calls(many_pairs, takes_tuples=False), iter(inputs))
    for some in (columns, collector.flush()):
        for column in some:
            assert sum(held) < 80 * len(LARGE)
            assert column.nbytes <= 2 << 20
            del held[: len(column)]
            found += column.fields[1].tolist()
    assert found == values


@pytest.mark.parametrize("nested", [False, True])
def test_batches_of_dictionary_codes_are_sized_by_their_strings(nested):
    codes = pa.array([0] * 20_000 + [1] * 300 + [None], pa.int32())
    texts = pa.DictionaryArray.from_arrays(codes, ["a", LARGE])
    if nested:
        texts = pa.ListArray.from_arrays(pa.array(range(len(texts) + 1)), texts)
    table = pa.table({"v": texts})
    pq.write_table(table, "in.parquet", store_schema=False)
    for source in (ParquetSource(Path("in.parquet"), "in", Reading()), TableSource(table, "in")):
        sizes = [len(batch.records) for batch in source.tables(0, source.size)]
        assert (sum(sizes), max(sizes) * len(LARGE) < 3 << 20) == (len(table), True)


def test_one_long_string_does_not_make_batches_small():
    pq.write_table(pa.table({"v": [LARGE * 9] + ["a"] * 50_000}), "in.parquet")
    source = ParquetSource(Path("in.parquet"), "in", Reading())
    assert len(list(source.tables(0, source.size))) < 10


def test_short_csv_rows_are_filled_a_few_at_a_time():
    names = ",".join(f"c{n}" for n in range(200))
    path = write("in", f"{names}\n{names}\n" + "1,2\n" * 2000 + "x,2\n")
    source = csv_source.CsvSource(path, "in", Reading())
    for read in (source.records, source.tables):
        batches = list(read(0, source.size))
        sizes = [len(batch.records) for batch in batches]
        assert (sum(sizes), max(sizes) < 700) == (2002, True)
        assert batches[-1].describe(sizes[-1] - 1) == "on in, line 2003: 'x,2'"


@pytest.mark.parametrize("ending", ["", '4,"a"\n'])
def test_an_unclosed_quote_is_scanned_a_chunk_at_a_time(ending, monkeypatch):
    scanned, quotes = [], csv_source.Quotes
    monkeypatch.setattr(
        csv_source, "Quotes", lambda data, mark: scanned.append(len(data)) or quotes(data, mark)
    )
    path = write("in", 'a,b\n1,2\n3,"open\n' + '12345678,1234567890123456,""\n' * 50_000 + ending)
    job = Job(lambda row: [row], reduces=0, input_format="csv")
    assert "the quote that begins" in error_of(job.collect, path, engine="inline", maps=1)
    assert max(scanned) < 2 * csv_source.CHUNK_BYTES


@pytest.mark.parametrize("output_format", ["csv", "jsonl", "parquet"])
def test_a_wide_table_passes_through(output_format):
    names = [f"c{n}" for n in range(300)]
    path = write("in", ",".join(names) + "\n" + (",".join(['"a,"', *names[1:]]) + "\n") * 3)
    job = Job(lambda row: [row], reduces=0)
    options = {"engine": "inline", "maps": 1}
    job.run(path, "out", input_format="csv", output_format=output_format, columns=names, **options)
    expected = dict(zip(names, ["a,", *names[1:]], strict=True))
    assert job.collect(Path("out"), input_format=output_format, **options) == [expected] * 3
