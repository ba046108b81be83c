"""First mistakes, and files as they first come."""

from pathlib import Path

import pytest
from support import by_line, error_of, write

from localmr import Job, check, desc, sort_table
from localmr.cli.main import main


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("check -i in.csv job.py", 2, "name the job first: job.py -i PATH"),
        ("run job.py in.csv", 2, "the input goes after -i: job.py -i in.csv"),
        ("run -i in.csv", 0, "this is the example smog"),
        ("run -i in.csv", 0, "the mapper gave nothing"),
        ("run wordcount -i in.csv", 0, "For your own file, write wordcount.py"),
        ("run job.py -i in.csv", 1, "--input-format csv would give it as a dict"),
        ("sort in.csv --order-by a,b", 2, "repeat the option"),
        ("sort in.csv --order-by a -o out.xlsx", 2, "would hold csv"),
        ("sort in.xlsx --order-by a", 2, "save it as CSV"),
        ("streaming -files a b -input in.csv", 1, "joined by commas"),
        ("streaming -i in.csv", 1, "Did you mean -input?"),
        ("streaming -files job.py -input in.csv -output out -mapper job.py", 1, "no #! line"),
        (
            "streaming -D stream.num.map.output.key.field=2 -input in.csv -output out -mapper cat",
            0,
            "Did you mean stream.num.map.output.key.fields?",
        ),
    ],
)
def test_a_mistake_is_named(words, status, said, capfd):
    write("in.csv", "a,b\n1,2\n")
    write("in.xlsx", b"PK\x03\x04\xff\xfe")
    write("wordcount.py", "")
    write("job.py", "from localmr import Job\njob = Job(lambda row: [(row['a'], 1)])\n")
    assert main(words.split()) == status
    assert said in capfd.readouterr().err


def test_values_are_not_a_list():
    assert "list(values)" in error_of(
        Job(by_line, lambda key, values: [len(values)]).collect, ["a"]
    )


def test_sort_table_says_how_to_reverse_a_column():
    assert '"name:desc"' in error_of(sort_table, write("in.csv", "a\n1\n"), order_by=desc("a"))


def test_check_accepts_a_mean_that_differs_in_its_last_bits():
    def mean(key, values):
        amounts = list(values)
        yield key, sum(amounts) / len(amounts)

    amounts = [(n // 64, n * 7919 % 300_000 / 100) for n in range(64 * 300)]
    assert check(Job(lambda pair: [pair], mean), amounts).runs > 5


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        (["Name,2023,2024", "b,6,9", "a,5,10", "c,1,3000"], 3),
        (["Name,2024", "b,9", "a,10", "c,3000"], "2024"),
        (["month", "Dec-23", "Jan-24", "Apr-45"], "month"),
        (["sum", " $(3.00)", " $-   ", " $2.00 "], "sum"),
    ],
)
def test_a_spreadsheets_column_is_ordered(rows, column):
    write("in.csv", "".join(f"{row}\n" for row in [rows[0], *rows[:0:-1]]))
    sort_table("in.csv", "out.csv", order_by=column)
    assert Path("out.csv").read_text().splitlines() == rows
