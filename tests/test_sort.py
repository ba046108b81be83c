import csv
import gzip
import io
import json
import os
import random
import subprocess
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import command, error_of, fast_paths, localmr, write

from localmr import sort_table


def sorted_text(content, name="in.csv", **options):
    sort_table(write(name, content), "out", overwrite=True, **{"engine": "inline", **options})
    return Path("out").read_bytes().decode(options.get("encoding", "utf-8"))


def order_of(cells, column="x", separator=",", **options):
    """Sorts the cells, which are in order, from reversed, and returns them."""
    rows = [f'{n}{separator}"{cell}"\n' for n, cell in enumerate(reversed(cells))]
    text = sorted_text(f"n{separator}x\n" + "".join(rows), order_by=column, **options)
    return [row[1] for row in csv.reader(text.splitlines()[1:], delimiter=separator)]


CELLS = {
    "BIGINT": lambda r: r.choice(
        [r.randint(-9, 9), 2**62 + r.randrange(4), -(2**62) - r.randrange(4)]
    ),
    "HUGEINT": lambda r: r.choice([r.randint(-9, 9), 10**30 + r.randrange(4)]),
    "DOUBLE": lambda r: r.choice([r.uniform(-1, 1), r.randint(-4, 4) / 2, r.expovariate(1e-20)]),
    "DECIMAL(38,25)": lambda r: (
        f"{r.choice(['0.1', '-2.5'])}{r.choice(['', f'{r.randrange(3):022}'])}"
    ),
    "DATE": lambda r: date(1960, 1, 1) + timedelta(r.randrange(9) * 3000),
    "TIMESTAMP": lambda r: (
        datetime(2020, 1, 1) + timedelta(microseconds=r.randrange(9) * 10**11 + 7)
    ),
    "VARCHAR": lambda r: "w" + "".join(r.choices('aB河,"\n ', k=r.randrange(3))),
}


@pytest.mark.parametrize("seed", range(40))
def test_the_result_is_duckdbs(seed):
    chance = random.Random(seed)
    types = dict(zip("abc", chance.choices(list(CELLS), k=3), strict=True))
    with open("in.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["n", *types])
        for n in range(chance.choice([30, 700])):
            writer.writerow(
                [n, *(CELLS[t](chance) if chance.random() < 0.9 else "" for t in types.values())]
            )
    down = {name: chance.choice(["", ":desc"]) for name in types}
    top, grouped = chance.choice([None, None, 1, 3]), chance.randrange(2)
    keys = [name + down[name] for name in types]
    keys[0] += ":num" * types["a"].startswith("DECIMAL")  # To DuckDB, 0.1 and 0.10 are one group.
    layout = {
        "maps": 3,
        "reduces": 3,
        "spill_buffer": "9K",
        "engine": "inline" if seed % 8 else None,
    }
    sort_table(
        "in.csv", "out.csv", group_by=keys[:grouped], order_by=keys[grouped:], top=top, **layout
    )
    terms = ", ".join(f"{name} {down[name][1:]} NULLS LAST" for name in types) + ", n"
    window = f"row_number() OVER ({'PARTITION BY a' * grouped} ORDER BY {terms}) <= {top or 10**6}"
    source = (
        f"read_csv('in.csv', header=true, auto_detect=false, columns={ {'n': 'INT', **types} })"
    )
    expected = duckdb.sql(f"SELECT n FROM {source} QUALIFY {window} ORDER BY {terms}").fetchall()
    with open("out.csv", newline="") as file:
        assert [(int(row["n"]),) for row in csv.DictReader(file)] == expected


def test_rows_are_written_exactly_as_they_were():
    rows = ['"b",007, x \r\n', 'a,"1.50","two\nlines"\r\n', "c,+2e0\r\n", "d,3,4,5\r\n"]
    content = "\ufeffName, Size ,note\r\n" + "".join(rows)[:-2]
    expected = "\ufeffName, Size ,note\r\n" + "".join(rows[1:] + rows[:1])
    for column in ("SIZE", 2):
        assert sorted_text(content, order_by=column, ragged=True) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["(1,200.50)", "-$3", "\u22122", ".5", "$9.99", "999", "6,718", "1 000 000", "1e30"],
        ["0.1", "0.10000000000000000001", "9007199254740992", "9007199254740993", "1e400", "inf"],
        ["31/12/1999", "03/04/2020", "4/4/2020 9:05 am", "4/4/2020 12:30 PM", "4/4/2020 13:00"],
        ["12/31/99", "01/02/20", "2/1/20"],
        ["02.01.2020", "01.02.2020"],
        ["5 Jan 2020", "February 1st, 2020", "02-Mar-20", "2020/4/1", "2020年10月1日"],
        [
            "2020-01-01T08:00:00+09:00",
            "2020-01-01",
            "2020-01-01T00:00:00.000000001Z",
            "2020-01-01 9:00",
        ],
        ["1/2/2020 10:00 AM EST", "1/2/2020 8:00 AM PST", "1/13/2020 9:00 AM EST"],
        ["10/Oct/2000:13:55:36 -0700", "09/Nov/2000:13:55:36 -0700"],
        ["Mon Feb  3 10:00:00 2020", "Fri Feb  7 10:00:00 2020"],
        ["9:05", "10:00", "1:00 pm"],
        ["10", "9", "NA", "a", "b", "河"],
    ],
    ids=lambda cells: ascii(cells[0]),
)
def test_columns_sort_by_what_they_hold(cells):
    assert order_of(cells) == cells
    assert order_of(cells, "x:desc") == cells[::-1]


def near_numbers(chance):
    """Spellings of numbers so close that most are one float."""
    power = chance.choice([-320, -290, -30, -5, -1, 0, 3, 13, 14, 15, 17])
    digits = chance.choice([10**23, 10**23 + 5 * 10**8, chance.randrange(10**23, 10**24)])
    for _ in range(12):
        near = digits + chance.randint(-9, 9) * 10 ** chance.randrange(11)
        number = Decimal(near * chance.choice([1, -1])).scaleb(power - 23)
        yield chance.choice([f"{number:f}", f"{number:e}", repr(float(number))])
        yield f"{number:.{chance.randrange(13, 22)}e}"
        yield f"{number:.{max(0, chance.randrange(13, 22) - power)}f}"


@pytest.mark.parametrize("seed", range(6))
def test_numbers_that_share_a_float_are_in_exact_order_however_they_are_read(seed):
    chance = random.Random(seed)
    cells = [cell for _ in range(40) for cell in near_numbers(chance)] + [
        "0.000000",
        "-0",
        "1e-999",
    ]
    chance.shuffle(cells)
    # A currency sign sends its whole batch the slow way, and the two ways must agree.
    lines = [f"{'$' * (chance.random() < 0.005)}{cell}\n" for cell in cells]
    options = {"order_by": "x:num" + ":desc" * (seed % 2), "spill_buffer": "40K", "reduces": 2}
    expected = sorted(lines, key=lambda line: Decimal(line.strip("$")), reverse=seed % 2)
    assert sorted_text("x\n" + "".join(lines), separator=",", **options) == "".join(
        ["x\n", *expected]
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_between_maps_never_falls_inside_quotes(seed):
    chance = random.Random(seed)
    pieces = ["a", ",", "\n", "\r\n", '""', " ", "x" * chance.choice([1, 70])]
    end, quoted = chance.choice(["\n", "\r\n", "\r"]), chance.choice([0, 0.02, 0.9])

    def cell():
        if chance.random() < quoted:
            return '"' + "".join(chance.choices(pieces, k=chance.randrange(5))) + '"'
        return chance.choice(["", "b", '5"', 'c"d'] if seed % 3 else ["", "b"])

    rows = [f"{cell()},{chance.randrange(50)},{cell()}{end}" for _ in range(300)]
    head = f"a,n,b{end}"
    found = sorted_text(head + "".join(rows), order_by="n", maps=40, reduces=3, separator=",")
    rows.sort(key=lambda row: int(next(csv.reader(io.StringIO(row, newline="")))[1]))
    assert found == head + "".join(rows)


@pytest.mark.parametrize("keys", [1, 5, 3000])
def test_reducers_share_the_file_whatever_fails(keys):
    rows = [f"{n * 7919 % keys},{'x' * (n % 9)}{n}\n" for n in range(6000)]
    source = write("in.csv", "a,b\n" + "".join(rows))
    options = {"reduces": 4, "spill_buffer": "40K", "fault": ["kill:reduce:1", "corrupt:map:0"]}
    result = sort_table(source, "out.csv", order_by="a", **options)
    rows.sort(key=lambda row: int(row.partition(",")[0]))
    assert Path("out.csv").read_text() == "a,b\n" + "".join(rows)
    assert result.counters["BYTES_WRITTEN"] == Path("out.csv").stat().st_size
    assert result.counters["REDUCE_OUTPUT_RECORDS"] == 6000
    assert "shared output file" in fast_paths(result.events)


def test_semicolons_and_decimal_commas():
    for cells in (["-1,5", "2,25", "10", "1.200,50 €"], ["1,125", "2,5"], ["1.5", "10"]):
        assert order_of(cells, separator=";") == cells
    assert "--decimal" in error_of(order_of, ["999", "1.200"], separator=";")
    assert order_of(["999", "1.200"], separator=";", decimal=",") == ["999", "1.200"]


def test_missing_cells_come_last_either_way_and_ties_keep_their_order():
    missing = ["null", "N/A", "", "NA"]
    assert order_of([*missing, "9", "10"]) == ["9", "10", *missing[::-1]]
    assert order_of([*missing, "9", "10"], "x:desc") == ["10", "9", *missing[::-1]]
    assert order_of(["", "a", "b"], "x:desc") == ["b", "a", ""]
    assert order_of(["10", "9"], "x:text") == ["10", "9"]


def test_an_ambiguous_date_is_settled_by_a_late_cell_or_by_the_option():
    content = "d\n" + "03/04/2020\n04/03/2020\n" * 30_000
    assert "'03/04/2020' in column d may be day/month" in error_of(
        sorted_text, content, order_by="d"
    )
    assert sorted_text(content, order_by="d", date_order="mdy").startswith("d\n03/04")
    assert sorted_text(content + "25/12/2020\n", order_by="d").startswith("d\n04/03")


@pytest.mark.parametrize(("cell", "cure"), [("high", "x:text"), ('"1,5"', "--decimal")])
def test_a_late_cell_that_does_not_fit(cell, cure):
    message = error_of(
        sorted_text, "x,y\n" + "1,a\n" * 200_000 + f"\n{cell},b\n", order_by="x", maps=2
    )
    assert f"in.csv, line 200003: {cell.strip(chr(34))!r} in column x is not a number" in message
    assert cure in message
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    "content",
    [
        "Air quality\n\ncity,aqi\nb,10\n,\n\na,9\n",
        "Air quality,\ncity,aqi\nb,10\n \n , \na,9",
        "sep=,\ncity,aqi\nb,10\na,9\n",
    ],
)
def test_titles_and_empty_rows_give_the_clean_files_result(content):
    assert sorted_text(content, order_by="aqi") == "city,aqi\na,9\nb,10\n"


def test_a_few_words_among_many_repeated_numbers_do_not_make_the_column_text():
    message = error_of(sorted_text, "x\n" + "9\n10\n" * 50 + "low\nhigh\n", order_by="x")
    assert "line 102: 'low' in column x is not a number" in message


def test_a_small_file_is_judged_by_all_its_rows_whatever_its_line_ends():
    assert sorted_text('a\r"x\ry"\r1\r', order_by="a") == 'a\r1\r"x\ry"\r'
    assert sorted_text('a\r1\r"x\ry"\r', order_by="a:desc") == 'a\r"x\ry"\r1\r'


def test_a_header_is_told_from_data():
    assert sorted_text("b\t10\na\t9\n", order_by=2) == "a\t9\nb\t10\n"
    assert sorted_text("z\tsize\nb\t10\na\t9\n", order_by=1) == "z\tsize\na\t9\nb\t10\n"
    assert "--header or --no-header" in error_of(sorted_text, "z,y\nb,c\n", order_by=1)
    assert sorted_text("z,y\nb,c\n", order_by=1, no_header=True) == "b,c\nz,y\n"
    assert sorted_text("z,y\nb,c\n", order_by=1, header=True) == "z,y\nb,c\n"
    assert sorted_text("", order_by="x") == ""
    assert sorted_text("x", order_by="x") == "x\n"


def test_an_unknown_column_lists_the_real_ones():
    assert "columns are: 1 'city', 2 'aqi'" in error_of(
        sorted_text, "city,aqi\na,1\n", order_by="aq"
    )


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_other_encodings(encoding):
    content = "名,数\n河,10\n山,9\n".encode(encoding)
    assert sorted_text(content, order_by="数", encoding=encoding) == "名,数\n山,9\n河,10\n"
    assert "--encoding" in error_of(sorted_text, content, order_by=2)


def test_several_files_compressed_in_and_out():
    files = [write("a.csv.gz", gzip.compress(b"x,y\n2,a\n")), write("b.csv", "X,y\n1,b\n2,c")]
    sort_table(files, "out.csv.gz", order_by="x")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == b"x,y\n1,b\n2,a\n2,c\n"
    assert "same columns" in error_of(
        sort_table, [*files, write("c.csv", "y,x\nc,3\n")], order_by="x"
    )


def test_sorting_a_file_onto_itself():
    path = write("in.csv", "x\n2\n1\n")
    path.chmod(0o600)
    assert "already exists" in error_of(sort_table, path, path, order_by="x")
    error_of(sort_table, path, path, order_by="x:date", overwrite=True)
    assert path.read_text() == "x\n2\n1\n"
    sort_table(path, path, order_by="x", overwrite=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("x\n1\n2\n", 0o600)


def test_top_drops_losers_on_the_map_side():
    path = write("in.tsv", "".join(f"g{n % 4}\t{n * 7919 % 50_000}\n" for n in range(50_000)))
    result = sort_table(
        path, "out", group_by=1, order_by="2:desc", top=2, maps=2, spill_buffer="200K"
    )
    assert result.counters["SPILLED_RECORDS"] == 16
    assert Path("out").read_text().startswith("g0\t49996\ng0\t49992\ng1\t")


@pytest.mark.parametrize("sizes", [[1, 20, None], [2**70, 2**70 + 1, None], [-1.5, 3, "4"]])
def test_json_lines(sizes):
    lines = [
        json.dumps({"n": n, "Size": size}, separators=(",", ": ")) + "\n"
        for n, size in enumerate(sizes)
    ]
    assert sorted_text("".join(lines[::-1]), "in.jsonl", order_by="size") == "".join(lines)
    assert "line 4: not valid JSON" in error_of(
        sorted_text, "".join(lines) + "{", "in.jsonl", order_by=1
    )


def test_parquet_keeps_its_types():
    columns = {
        "real": pa.array([1.5, float("nan"), -2, None], pa.float32()),
        "moment": pa.array([3, 1, None, 2], pa.timestamp("ns", "UTC")),
        "money": [Decimal("1.50"), None, Decimal("2.25"), Decimal(0)],
        "word": pa.array(["b", None, "a", "c"]).dictionary_encode(),
        "list": [[1], [], None, [2, 3]],
        "n": pa.array(range(4), pa.uint8()),
    }
    pq.write_table(pa.table(columns), "in.parquet")
    table = pq.read_table("in.parquet")
    orders = {
        "real:desc": [0, 2, 1, 3],
        "moment": [1, 3, 0, 2],
        "money": [3, 0, 2, 1],
        "word": [2, 0, 3, 1],
    }
    for key, order in orders.items():
        sort_table("in.parquet", "out.parquet", order_by=key, overwrite=True)
        found = pq.read_table("out.parquet")
        assert found.schema == table.schema
        assert found["n"].to_pylist() == order
        assert all(
            found[name].equals(table[name].take(order)) for name in ("moment", "money", "list")
        )
    assert "would hold parquet" in error_of(sort_table, "in.parquet", "out.csv", order_by=1)


def test_the_command_with_pipes():
    flags = ["--group-by", "p", "--order-by", "aqi:desc", "--top", "1"]
    done = localmr("sort", "-", *flags, input="p,aqi\nb,1\na,9\na,10\n")
    assert (done.stdout, done.stderr) == ("p,aqi\na,10\nb,1\n", "")
    path = write("in.csv", "".join(f"{n},x\n" for n in range(300_000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("sort", path, "--order-by", "1:desc"), **pipes) as process:
        assert process.stdout.readline() == b"299999,x\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
