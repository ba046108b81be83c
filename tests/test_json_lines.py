import json
import random
from pathlib import Path

import pyarrow as pa
import pytest
from support import error_of, write

from localmr import BatchMapper, Job, JobError, sort_table
from localmr.formats import json_lines
from localmr.formats.documents import JsonLinesSource
from localmr.formats.lines import Chunk
from localmr.formats.options import Reading
from localmr.formats.splits import Piece
from localmr.sort.json_table import JsonTable
from localmr.sort.keys import Request

VALUES = [
    *["3.10", "-0", "-0.0", "1E5", "1e999", "5e-324", "0.1000000000000000055511", "NaN"],
    *["-Infinity", "null", "true", str(2**64), str(-(2**63) - 1), "9" * 30, "9" * 4400, '""'],
    *['"NaN"', r'"a\"b\n"', r'"\ud800"', r'"\ud83d\ude00"', '"é"', "[1, NaN]", '{"k": [\t]}'],
]
KEYS = ['"k"', '"k"', r'"\u006b"', '"other"', r'"\udc00"']


def random_line(chance):
    pairs = (f"{chance.choice(KEYS)}: {chance.choice(VALUES)}" for _ in range(chance.randrange(4)))
    line = "{" + ", ".join(pairs) + "}"
    if chance.random() < 0.5:
        place = chance.randrange(len(line) + 1)
        noise = chance.choice([*'{}[]",:\\ \t\x0c\0-+.0eu', "", "{}", "NaN"])
        line = line[:place] + noise + line[place + chance.randrange(2) :]
    return line


def test_every_way_of_reading_agrees_with_json_loads(lines=3000):
    chance, source = random.Random(0), JsonLinesSource(write("in", ""), "in", Reading())
    for line in (random_line(chance) for _ in range(lines)):
        chunk = Chunk(line.encode(), source, 0, 0)
        try:
            expected = json.loads(line)
        except ValueError:
            for parse in (json_lines.values, lambda chunk: json_lines.Fields(chunk, ["k"])):
                with pytest.raises(JobError, match="line 1: not valid JSON"):
                    parse(chunk)
            continue
        assert repr(json_lines.values(chunk)[0]) == repr([expected])
        fields = json_lines.Fields(chunk, ["k"])
        cell = fields.cells(fields.written("k"))[0][0].as_py().decode("utf-8", "surrogatepass")
        value = expected.get("k")
        if value is None or isinstance(value, str):
            assert cell == (value or "")
        else:
            assert cell in line and repr(json.loads(cell)) == repr(value)


def read(content, input_format="jsonl", **options):
    job = Job(lambda record: [[record]], reduces=0, input_format=input_format)
    return [one for (one,) in job.collect(write("in", content), engine="inline", **options)]


def batches(content, **options):
    seen = []
    job = Job(BatchMapper(seen.append), reduces=0, input_format="jsonl")
    job.collect(write("in", content), engine="inline", **options)
    return seen


def table_of(content, column, **options):
    source = JsonLinesSource(write("in", content), "in", Reading(**options))
    return JsonTable([source], [Request.parse(column)]), Piece(source, 0, source.size)


def cells(content, column, step=1 << 20):
    table, piece = table_of(content, column)
    found = pa.concat_arrays([batch.records.cells[0] for batch in table.read(piece, step)])
    return [cell.decode() for cell in found.to_pylist()]


@pytest.mark.parametrize("step", [1, 1 << 20])
def test_the_cells_of_sort_are_as_written_in_any_chunk(step):
    content = '{"k": 3.10}\n\n{"k": 1, "k": "\\u00e9"}\n{"K": NaN}\n{"k": null}\n{}\n{"k": 1e2}'
    assert cells(content, "k", step) == ["3.10", "é", "NaN", "", "", "1e2"]
    assert cells('{"é": 1}\n{"É": 2}\n{"\\u00c9 ": 3}\n', "é", step) == ["1", "2", "3"]
    assert cells('{"k": 1, "K": 2}\n{"K": 3}\n', "k", step) == ["1", ""]
    assert cells('{"a\\"b": 1}\n', 'a"b', step) == ["1"]


def test_sort_finds_a_field_that_first_appears_late():
    assert cells('{"a": 1}\n' * 40_000 + '{"late": 2}\n', "late")[-2:] == ["", "2"]


@pytest.mark.parametrize("after", ["", "\n", '{"k":\n{}}\n'])
def test_sort_refuses_two_objects_on_one_line(after):
    path = write("in.jsonl", '{"k": 1}\n' * 40_000 + '{"k": 3}{"k": 1}\n' + after)
    assert "line 40001" in error_of(sort_table, path, "out", order_by="k", engine="inline")
    assert not Path("out").exists()


@pytest.mark.parametrize("maps", [1, 9])
def test_batches_have_the_columns_and_types_of_the_whole_file(maps):
    found = batches('{"a": 1, "b": null}\n{"a": 1.5, "c": {"x": []}}\n{"c": {"x": [1]}}', maps=maps)
    nested = pa.struct({"x": pa.list_(pa.int64())})
    assert {one.schema for one in found} == {
        pa.schema({"a": pa.float64(), "b": pa.null(), "c": nested})
    }
    for first, second in [("1.5", "true"), ("1", '"1"'), ("0.5", 2**53 + 1), ("1", 2**64)]:
        message = error_of(batches, f'{{"a": {first}}}\n\n{{"a": {second}}}', maps=maps)
        assert "in, line 3: the field 'a' holds" in message


def test_input_columns_and_text_columns():
    content = '{"a": 3.10, "b": 2, "c": 3}\n{"a": "x", "b": []}\n'
    assert read(content, input_columns="c,a") == [{"c": 3, "a": 3.1}, {"a": "x"}]
    (batch,) = batches(content, input_columns="c,a", input_schema="a:string", maps=1)
    assert batch.to_pydict() == {"c": [3, None], "a": ["3.10", "x"]}


@pytest.mark.parametrize("maps", [1, 2, 5, 30])
def test_skipped_lines_and_comments_at_any_split(maps):
    options = {"skip_lines": 2, "comment": "//", "maps": maps}
    content = b"\xef\xbb\xbftitle\r\n// \xff\n1\r//a\n\n//b\n2\n"
    assert read(content, "text", **options) == ["1", "", "2"]
    assert read(content, **options) == [1, 2]
    assert "line 9: not valid JSON" in error_of(read, content + b"//\n{", **options)
    assert "line 9: not valid utf-8" in error_of(read, content + b"//\n\xff", "text", **options)


def test_sort_keeps_the_title_and_loses_no_comment():
    head = "title\n\n# one\n"
    for rest, lost in [('{"k": 1}\n', False), ('{"k": 1}\n# two\n', True)]:
        table, piece = table_of(head + rest, "k", skip_lines=1, comment="#")
        assert table.title == head.encode()
        assert [len(batch.records) for batch in table.read(piece, 99)] == [1]
        table.must_keep_every_line = True
        if lost:
            assert "line 5: this comment would be lost" in error_of(list, table.read(piece, 99))
        else:
            assert len(list(table.read(piece, 99))) == 1
