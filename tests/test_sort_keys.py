import csv
import json
import random
import re
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import error_of, write

from localmr import sort_table

SPREAD = {"maps": 3, "reduces": 2, "spill_buffer": "30K"}


def sort(cells, separator=",", **options):
    """The cells as a column x, sorted."""
    text = "".join(f'"{cell}"{separator}w\n' for cell in cells)
    options = options if "group_by" in options else {"order_by": "x", **options}
    path = write("in.csv", f"x{separator}y\n{text}")
    sort_table(path, "out", overwrite=True, engine="inline", separator=separator, **options)
    lines = Path("out").read_text().splitlines()[1:]
    return [row[0] for row in csv.reader(lines, delimiter=separator)]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ("9kg 20kg 100kg", {}),
        ("1_day 2_days 10_days", {}),
        ("-5°C 0 3.5°C 20°C NA", {}),
        ("SEK_9 SEK_20 SEK_100", {}),
        ("€9 $20", {"order_by": "x:num"}),
        ("5% .5 60%", {}),
        ("950 6,718", {}),
        ("1.125 2.250 10.500", {}),
        ("1.125 3 20.5", {}),
        ("950_€ 1.200_€ 1.200,50_€", {"separator": "\t"}),
        ("$950 $1,200 $1,000,000", {"separator": ";"}),
        ("38:12 59:30 1:02:03", {"order_by": "x:duration"}),
        ("1:02:03 9:05", {"order_by": "x:date"}),
        ("9:05 38:12 125:00", {}),
        ("99-12-28 00-01-15", {}),
        ("Feb-99 Jan-05", {}),
        ("Jan-20 Feb-01", {"date_order": "md"}),
        ("Feb-01 Jan-20", {"date_order": "my"}),
        ("5-Jan 20-Jan 1-Feb", {}),
        ("chr chr1 chr2 chr2a chr010 chr11 chrX", {"order_by": "x:natural"}),
        ("b10 B9 a", {"order_by": "x:natural:nocase:desc"}),
        ("apple Banana éa Éb", {"order_by": "x:nocase"}),
    ],
    ids=ascii,
)
def test_columns_with_one_reading(cells, options):
    cells = [cell.replace("_", " ") for cell in cells.split()]
    assert sort(cells[::-1], **options) == cells


@pytest.mark.parametrize(
    ("cells", "separator", "choice"),
    [
        ("38:12 1:02:03", ",", "x:date or x:duration"),
        ("23-12-28 24-01-15", ",", "--date-order dmy or --date-order ymd"),
        ("31/04/21 15/05/21", ",", "--date-order"),
        ("3.8.18 3.11.10", ",", "x:natural"),
        ("1.10.0 1.9.0", ",", "x:natural or x:text"),
        ("Jan-05 Feb-01", ",", "--date-order my or --date-order md"),
        ("950 1.200", ",", "--decimal"),
        ("950 1.200", "\t", "--decimal"),
        ("$950 $1,200", ";", "--decimal"),
        ("9kg 2kg 500g", ",", "units are not converted"),
        ("5K 12K 900", ",", "units are not converted"),
        ("$9 $2 €5", ",", "x:num"),
    ],
)
def test_columns_that_are_refused(cells, separator, choice):
    assert choice in error_of(sort, cells.split(), separator)


@pytest.mark.parametrize(
    ("usual", "late", "outcome"),
    [
        ("950", ["1.200"], "--decimal"),
        ("1.200", ["950"], "--decimal"),
        ("1.200", ["950", "2,5"], "--decimal"),
        ("950", ["1.200", "2,5"], ["2,5", "950"]),
        ("950", ["1.200", "2.5"], ["1.200", "2.5"]),
        ("9:05", ["1:02:03"], "x:duration"),
        ("9 kg", ["500 g"], "line 70002"),
    ],
)
def test_the_deciding_cell_is_in_another_split(usual, late, outcome):
    cells = [usual] * 70_000 + late
    if isinstance(outcome, str):
        assert outcome in error_of(sort, cells, "\t", maps=3)
    else:
        assert sort(cells, "\t", maps=3)[:2] == outcome


@pytest.mark.parametrize("down", [False, True])
def test_groups_are_as_written_whatever_their_batch_holds(down):
    chance = random.Random(1)
    stretches = [
        "7 007 07 0 00 10",
        "7 -0 +7 -7 -07 0",
        "7 7.0 7. 3.1 3.10 .5 0.5 0.50 1e-05 0.00001 1E-05 1.0e-05 7e0 007 0.0001 1e-04",
        "7 007 0.5 1e-05 0.00001 3.1 PC_1 PC_2 NA null",
    ]
    cells = [cell for some in stretches for cell in chance.choices(some.split(), k=700)]
    found = sort(cells, group_by="x" + ":desc" * down, top=1, **SPREAD)
    assert sorted(found) == sorted(set(cells))
    assert found[-4:] == ["PC_1", "PC_2"][:: -1 if down else 1] + ["NA", "null"][:: 1 - 2 * down]
    numbers = list(map(Decimal, found[:-4]))
    assert numbers == sorted(numbers, reverse=down)


@pytest.mark.parametrize(
    ("cells", "column", "groups"),
    [
        ("7 007 7.0", "x:num", "7"),
        ("1234 1.234 2,5 1234", "x", "2,5 1234 1.234"),
        ("10kg 9kg 9kg 10kg 9kg 6 5 06 05", "x", "9kg 10kg 05 06 5 6"),
        ("2020-1-2 2020-01-02 soon", "x", "2020-01-02 2020-1-2 soon"),
        ("a10 a01 a1 A1", "x:natural:nocase", "a01 a1 a10"),
        ("Straße STRASSE", "x:nocase", "Straße"),
    ],
)
def test_what_makes_a_group(cells, column, groups):
    assert sort(cells.split(), ";", group_by=column, top=1) == groups.split()


def test_a_late_word_among_groups_of_numbers():
    cells = ["10", "9"] * 40_000 + ["A/5. 21171"]
    assert sort(cells, group_by="x", top=1, maps=2) == ["9", "10", "A/5. 21171"]


def test_natural_order_is_that_of_the_runs_of_digits():
    chance = random.Random(2)
    pieces = ["a", "b", "0", "1", "9", "é", "9" * 254]
    cells = ["".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(600)]

    def runs(cell):
        return [("0", int(n)) if n else (c, 0) for n, c in re.findall(r"(\d+)|(.)", cell)]

    assert sort(cells, order_by="x:natural", **SPREAD) == sorted(cells, key=runs)


@pytest.mark.parametrize("top", [None, 300])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_unique_keeps_first_copies_in_their_order(kind, top):
    chance = random.Random(3)
    rows = [(chance.choice([0, 1, 1, 1, n % 40]), chance.randrange(500)) for n in range(3000)]
    records = [{"k": k, "v": v} for k, v in rows]
    if kind == "parquet":
        nested = [{**record, "list": [record["v"], None]} for record in records]
        pq.write_table(pa.Table.from_pylist(nested), "in.parquet", row_group_size=500)
    elif kind == "jsonl":
        write("in.jsonl", "\n".join(map(json.dumps, records)))
    else:
        ends = chance.choices(["\n", "\r\n"], k=len(rows))
        lines = (f"{k},{v}{end}" for (k, v), end in zip(rows, ends, strict=True))
        write("in.csv", "k,v\n" + "".join(lines))
    sort_table(f"in.{kind}", "out", group_by="k", unique=True, top=top, engine="inline", **SPREAD)
    if kind == "parquet":
        found = pq.read_table("out").to_pylist()
    else:
        lines = Path("out").read_text().splitlines()
        found = csv.DictReader(lines) if kind == "csv" else map(json.loads, lines)
    groups = [[row for row in dict.fromkeys(rows) if row[0] == k][:top] for k in range(40)]
    assert [(int(r["k"]), int(r["v"])) for r in found] == [row for some in groups for row in some]
