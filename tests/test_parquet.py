from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, parts, write

from localmr import Job

records = Job(lambda record: [record], reduces=0)


def read(content, input_format, **options):
    return records.collect(write("in", content), input_format=input_format, **options)


def write_rows(rows, output_format, **options):
    job = Job(lambda line: [rows[int(line)]], reduces=0, output_format=output_format)
    lines = "".join(f"{number}\n" for number in range(len(rows)))
    return job.run(write("in", lines), "out", overwrite=True, **{"maps": 1, **options})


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
    monkeypatch.setattr("localmr.formats.parquet._ROW_GROUP_BYTES", 1)
    rows = [Reading("a", None), Reading("b", 1), Reading("c", 2.5), Reading(None, 3)]
    result = write_rows(rows, "parquet", compress="zstd", **options)
    assert len({pq.read_schema(part) for part in result.parts}) == 1
    assert pq.read_table("out").to_pylist() == [row._asdict() for row in rows]
    assert all(name.endswith(".parquet") for name in parts("out"))
    assert "one type" in error_of(write_rows, [("a", 1), ("b", "two")], "parquet", **options)
