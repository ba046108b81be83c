"""Where two files, or two readers of one file, could disagree about a table."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import error_of, write

from localmr import Job, sort_table

rows = Job(lambda row: [row], reduces=0)
INLINE = {"engine": "inline"}


def test_a_null_and_an_empty_string_are_two_groups():
    pq.write_table(pa.table({"s": [None, "", "a", None]}), "in.parquet")
    sort_table("in.parquet", "out.parquet", group_by="s", top=1, **INLINE)
    assert pq.read_table("out.parquet")["s"].to_pylist() == ["a", "", None]
    sort_table(
        write("in.jsonl", '{"s":null}\n{"s":""}\n{}\n'), "out", group_by="s", top=1, **INLINE
    )
    assert Path("out").read_text() == '{"s":""}\n{"s":null}\n'


def test_ordered_categories_that_each_file_lists_in_part():
    def file(name, levels):
        codes = pa.array(range(len(levels)), pa.int8())
        column = pa.DictionaryArray.from_arrays(codes, levels, ordered=True)
        pq.write_table(pa.table({"c": column}), name)
        return name

    files = [file("a.parquet", ["lo", "hi"]), file("b.parquet", ["lo", "mid", "hi"])]
    sort_table(files, "out.parquet", order_by="c", **INLINE)
    assert pq.read_table("out.parquet")["c"].to_pylist() == ["lo", "lo", "mid", "hi", "hi"]
    files.append(file("c.parquet", ["hi", "lo"]))
    assert "in different ways" in error_of(sort_table, files, order_by="c", **INLINE)


def test_no_float_stands_between_json_and_a_declared_type():
    path = write("in", '{"a": 12345678901234567.89, "v": 3.10}\n')
    schema = {"a": pa.decimal128(20, 2), "v": pa.string()}
    found = rows.collect(path, input_format="jsonl", input_schema=schema, **INLINE)
    assert found == [{"a": Decimal("12345678901234567.89"), "v": "3.10"}]


def test_a_column_that_cannot_be_read_as_asked():
    options = {"input_format": "jsonl", "input_columns": "id,prise"}
    assert "'prise'" in error_of(rows.collect, write("in", '{"id":1,"price":2}\n'), **options)
    options = {"input_format": "csv", "input_schema": "a:float32", **INLINE}
    assert "line 2" in error_of(rows.collect, write("in", "a\n1e50\n"), **options)


def test_an_output_with_no_rows_has_the_inputs_columns():
    schema = pa.schema({"id": pa.int8(), "a": pa.string()})
    pq.write_table(schema.empty_table(), "in.parquet")
    (part,) = rows.run("in.parquet", "out", output_format="parquet", maps=1, **INLINE).parts
    assert pq.read_schema(part).equals(schema)
