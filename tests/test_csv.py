"""The one CSV reader: jobs and `sort` find the same cells, and no row is guessed away."""

import csv
import io
import random
from pathlib import Path

import pytest
from support import error_of, write

from localmr import BatchMapper, Job, JobError, sort_table
from localmr.formats.csv import source
from localmr.formats.csv.source import CsvSource
from localmr.formats.options import Reading

records = Job(lambda record: [record], reduces=0)


def read(content, input_format="csv", engine="inline", **options):
    path = write("in", content)
    return records.collect(path, input_format=input_format, engine=engine, **options)


def cells(content, **options):
    return [list(row.values()) for row in read(content, **options)]


def sort(content, output="out", **options):
    sort_table(write("in", content), output, overwrite=True, engine="inline", **options)
    return Path(output).read_bytes().decode()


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
        assert read(content, maps=maps, engine="inline") == CLEAN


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


def test_ragged_csv():
    assert read("a,b\n1\n2,3\n") == [{"a": "1", "b": ""}, {"a": "2", "b": "3"}]
    assert "in, line 4: '3,4,5': 3 cells" in error_of(read, 'a,b\n"1\n",2\n3,4,5\n')
    assert "lacks the first column's name" in error_of(read, "a,b\n1,2,3\n4,5,6\n", maps=1)
    assert "in, line 3: the quote" in error_of(read, 'a,b\n1,2\n3,"open\n4,5\n')
    assert "in, line 2: the quote" in error_of(
        read, 'a\tb\n1\t"open\n2\t5" pipe\n', input_format="tsv"
    )


def test_csv_options():
    assert read("a:b\n1:2\n", separator=":") == [{"a": "1", "b": "2"}]
    assert read("x,1\n", no_header=True) == [{"column_1": "x", "column_2": "1"}]
    assert read("a,a,\n1,2,3\n") == [{"a#1": "1", "a#2": "2", "column_3": "3"}]
    assert read("城,b\n河,2\n".encode("utf-16"), encoding="utf-16") == [{"城": "河", "b": "2"}]
    assert "in, line 2: not valid utf-8" in error_of(read, b"a,b\n\xe9,1\n")


def random_dialect(chance):
    quoting = chance.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL, csv.QUOTE_NONE])
    escapes = quoting == csv.QUOTE_NONE or chance.random() < 0.3
    written = {
        "delimiter": chance.choice(",,;\t|:"),
        "quotechar": chance.choice('"""\''),
        "quoting": quoting,
        "escapechar": "\\" if escapes else None,
        "doublequote": not escapes or chance.random() < 0.5,
        "lineterminator": "\r\n",
    }
    options = {"escape": written["escapechar"], "comment": chance.choice([None, "//"])}
    if written["quotechar"] != '"' or chance.random() < 0.5:
        options["quote"] = written["quotechar"]
    if written["delimiter"] == ":" or chance.random() < 0.3:
        options["separator"] = written["delimiter"]
    return written, options


@pytest.mark.parametrize("seed", range(60))
def test_jobs_and_sort_read_what_pythons_csv_wrote_at_any_split(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(source, "CHUNK_BYTES", chance.choice([16, 300]))
    monkeypatch.setattr(source, "TABLE_BYTES", 64)
    written, options = random_dialect(chance)
    pieces = chance.sample([*"a河,;|\t\n\r\"' \\#", "\r\n", '""', "7", "x" * 30], 5)
    width, end = chance.randint(1, 4), chance.choice(["\n", "\r\n", "\r", "\r\r\n"])

    def line(row):
        csv.writer(stream := io.StringIO(newline=""), **written).writerow(row)
        return stream.getvalue().removesuffix("\r\n") + end

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(5)))

    names = ["n", *"abcd"[:width]]
    rows = [[str(n), *(text() for _ in range(width))] for n in chance.sample(range(40), 40)]
    noise = ["", "", "", end, written["delimiter"] * width + end]
    noise += [f'//{written["delimiter"]}"open{end}'] * bool(options["comment"])
    content = chance.choice(["", "\ufeff"]) + line(names)
    content += "".join(line(row) + chance.choice(noise) for row in rows)
    options["maps"] = chance.choice([1, 3, 25])
    try:
        found = cells(content, **options)
    except JobError as error:
        assert "may enclose a cell" in str(error)
        return
    assert found == rows
    batches = Job(BatchMapper(lambda batch: batch), reduces=0, input_format="csv")
    assert list(map(list, batches.collect(Path("in"), engine="inline", **options))) == rows
    rows.sort(key=lambda row: (not row[1].strip(" \t"), row[1].strip(" \t") and row[1]))
    in_order = sort(content, order_by="a:text", **options).removeprefix("\ufeff")
    assert in_order == "".join(map(line, [names, *rows]))


@pytest.mark.parametrize(
    ("content", "question", "answer", "rows"),
    [
        (
            "id,city\n3,Oslo\n5,Lima,x\n2,Kyiv,y\n",
            "line 3",
            {"ragged": True},
            ["3Oslo", "5Limax", "2Kyivy"],
        ),
        (
            "id,n,note\n1,950,\n2,1,200,\n3,8,x\n",
            "line 3",
            {"ragged": True},
            ["1950", "21200", "38x"],
        ),
        ("# by hand, 2020\nid,city\n1,Rome\n", "--comment", {"comment": "#"}, ["1Rome"]),
        ("id,city\n1,Rome\n# later\n", "--comment", {"comment": "none"}, ["1Rome", "# later"]),
        ("Report,2020\nid,city,n\n1,Rome,3\n", "--skip-lines 1", {"skip_lines": 1}, ["1Rome3"]),
        ("a,b\nx,2\n\nc,d,e\ny,2,3\nz,4,5\n", "--skip-lines 3", {"skip_lines": 3}, ["y23", "z45"]),
        ("a,b\n2,'x, y'\n1,z\n", "single quotes", {"quote": "'"}, ["2x, y", "1z"]),
        ("Air,2020\nid,n\na,3\n", "--skip-lines 1", {"skip_lines": 1}, ["a3"]),
        ("Sales, all\n\nid,city\n1,Rome\n", "--skip-lines 2", {"skip_lines": 2}, ["1Rome"]),
        ("name\nSmith, J\nDoe, K\n", "--separator", {"separator": ";"}, ["Smith, J", "Doe, K"]),
        ("price\n1,5\n10,2\n", "--separator", {"separator": ";"}, ["1,5", "10,2"]),
        ("a,b|c\n1,x|y\n", "both '|' and ','", {"separator": ","}, ["1x|y"]),
        ('n\tt\n3\t"Open\n4\t12"\n', "--quote", {"quote": "none"}, ['3"Open', '412"']),
        ('n\tt\n3\t"Open\n4\t12"\n', "--quote", {"quote": '"'}, ["3Open\n4\t12"]),
        ('n\tt\n3\t"Blue" and\n', "--quote", {"quote": "none"}, ['3"Blue" and']),
        ('n,t\n3,"a 5\\" nail"\n', "--escape", {"escape": "\\"}, ['3a 5" nail']),
        ("n,t\n3,a\\,b\n4,c\n", "--escape", {"escape": "\\"}, ["3a,b", "4c"]),
        ("a,b\n1,9,1\n2,3,2\n", "header", {"skip_lines": 1, "no_header": True}, ["191", "232"]),
    ],
)
def test_where_two_readings_fit_the_error_names_the_option(content, question, answer, rows):
    assert question in error_of(read, content)
    assert question in error_of(sort, content, order_by="1:text", header=True)
    assert list(map("".join, cells(content, **answer))) == rows


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("3,,\n4,,\n1,Rome,7\n2,Kyiv,8\n", {"no_header": True}, ["3", "4", "1Rome7", "2Kyiv8"]),
        ('token\nb\n","\n""""\n""\n\n', {}, ["b", ",", '"', ""]),
        ('k, v\nb, "y, z" \na,  x\n', {}, ["by, z", "ax"]),
        ("x;1,5\ny;2,5\n", {"no_header": True}, ["x1,5", "y2,5"]),
        ("Sales, by region\nregion;sum\nWest;1,5\nEast;2,5\n", {}, ["West1,5", "East2,5"]),
        ("id,tags\n1,a|b\n2,c|5\n3,d|6\n", {}, ["1a|b", "2c|5", "3d|6"]),
        ("Sales, 2020\nid,city,n\n1,Rome,3\n", {}, ["1Rome3"]),
        ("Made on,Monday\n\nid,city,n\n1,Rome,3\n", {}, ["1Rome3"]),
        ("# one\n# two\nname,city\nann,Rome\n#f00,red\n", {}, ["annRome", "#f00red"]),
        ("a,b,\n" + "1,2,\n" * 300 + "3,4,late\n", {}, ["12"] * 300 + ["34late"]),
        ("a,B,c\n1,2,3\n4\n", {"input_columns": ["c", "b"]}, ["32", ""]),
    ],
)
def test_ordinary_files_need_no_option(content, options, rows):
    assert list(map("".join, cells(content, **options))) == rows


def test_a_cell_is_never_taken_for_a_columns_name():
    content = "region,sales\nEast,5\nWest,7\nTotal,12\n"
    assert "no column 'total'" in error_of(sort, content, "in", order_by="total")
    assert Path("in").read_text() == content


def test_a_file_sorted_onto_itself_keeps_every_line_or_is_left_alone():
    title = "Quarterly figures\n\n# draft\nregion,sales\n"
    rows = "West,7\nEast,5\n"
    assert sort(title + rows, "in", order_by="sales") == title + "East,5\nWest,7\n"
    assert sort(title + rows, order_by="sales") == "region,sales\nEast,5\nWest,7\n"
    message = error_of(sort, title + rows + "# end\n", "in", order_by="sales", comment="#")
    assert "line 7: this comment" in message


def test_a_name_that_two_columns_have_picks_neither():
    job = Job(lambda row: [row.get("N")], reduces=0, input_format="csv")
    assert "ask for 'n#1' or 'n#3'" in error_of(job.collect, write("in", "n,m,n\n1,2,3\n"))
    assert "'n#3'" in error_of(sort, "n,m,n\n1,2,3\n", order_by="n")


def test_a_space_after_each_separator_is_not_part_of_the_cell():
    assert read('city, aqi\nXian, 7\n"Jinan", "12"\n') == CLEAN
    assert sort('k, v\nb, "y, z"\na, x\n', order_by="v") == 'k, v\na, x\nb, "y, z"\n'


def test_every_split_names_the_first_doubtful_row_of_the_file():
    text = "id,city\n3,Oslo\n1,Rome\n5,Lima,x\n2,Kyiv,y\n4,Bern,z\n"
    table = CsvSource(write("in.csv", text), "in.csv", Reading())
    for start in (0, text.index("2,Kyiv"), text.index("4,Bern")):
        with pytest.raises(JobError, match="line 4: '5,Lima,x'"):
            list(table.records(start, len(text)))
