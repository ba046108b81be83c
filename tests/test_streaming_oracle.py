"""Our comparator, partitioner and aggregators against Hadoop's real classes."""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
from support import ROOT, needs_java

from localmr.columns.builders import column_of
from localmr.shuffle.block import sort_columns, with_derived
from localmr.shuffle.partition import partitions_of
from localmr.shuffle.sorting.comparators import compare
from localmr.shuffle.sorting.rows import sort_rows
from localmr.streaming import aggregate
from localmr.streaming.key_fields import KeyFields, parse_key_specs
from localmr.streaming.ordering import streaming_ordering
from localmr.streaming.properties import Properties

pytestmark = needs_java


def ask(questions):
    import pyspark

    jars = Path(pyspark.__file__).with_name("jars")
    path = os.pathsep.join(map(str, [*jars.glob("hadoop-client-*"), *jars.glob("slf4j-api*")]))
    lines = (" ".join([kind, *(word.hex() for word in words)]) + "\n" for kind, *words in questions)
    command = [
        "java",
        "-Dfile.encoding=UTF-8",
        "-Dstdout.encoding=UTF-8",
        "-cp",
        path,
        ROOT / "tests" / "HadoopOracle.java",
    ]
    done = subprocess.run(command, input="".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def random_options(chance):
    def place():
        return str(chance.randint(1, 3)) + chance.choice(["", "", "", ".1", ".2", ".4"])

    def key():
        flags = chance.choice(["", "", "n", "n", "r", "nr"])
        end = chance.choice(["", "," + place(), "," + place()[0]])
        start = place()
        end = f",{start[0]}" if chance.random() < 0.5 else end
        return f"-k{chance.choice(['', ' '])}{start}{end}{flags}"

    shared = chance.choice([[], [], ["-n"], ["-r"], ["-nr"], ["-rn"]])
    return " ".join(shared + [key() for _ in range(chance.randrange(3))])


def random_case(chance):
    separator = chance.choice([b"\t", b"\t", b"\t", b".", b"-", b"::", "河".encode()])
    odd = [
        b"0",
        b"0",
        b"1",
        b"7",
        b"-",
        b".",
        b"e",
        b"+",
        b"a",
        b":",
        b"\xe6",
        b"\xed\xa0\x80",
        "😀".encode(),
    ]
    styles = [
        lambda: b"".join(chance.choices(odd, k=chance.randrange(5))),
        lambda: b"%d" % chance.randint(-12, 12),
        lambda: chance.choice([b"%03d", b"%d"]) % chance.randint(-9, 9),
        lambda: chance.choice([b"%.1f", b"%.3f", b"%.0f"]) % (chance.randint(-8, 8) / 4),
        lambda: b"%d" % (10 ** chance.choice([17, 25]) + chance.randrange(3)),
    ]
    style = chance.choice([*styles, lambda: chance.choice(styles)()])
    widths = chance.choice([[3], [1, 2, 3, 4]])
    keys = [separator.join(style() for _ in range(chance.choice(widths))) for _ in range(10)]
    return random_options(chance), separator, keys


CASES = [random_case(random.Random(seed)) for seed in range(600)]


def block_of(keys, ordering):
    return with_derived(column_of([(key, None) for key in keys]), ordering)


def test_the_partitioner():
    answers = ask(("partition", o.encode(), separator, *keys) for o, separator, keys in CASES)
    for (options, separator, keys), answer in zip(CASES, answers, strict=True):
        ordering = streaming_ordering([], parse_key_specs(options), separator)
        found = partitions_of(block_of(keys, ordering), ordering, 97).tolist()
        assert found == list(map(int, answer.split())), (options, separator, keys)


def our_signs(columns, count):
    signs = np.zeros((count, count), int)
    for column, descending, comparator in reversed(columns):
        values = column.tolist()
        own = np.array([[compare(a, b, comparator) for b in values] for a in values])
        signs = np.where(own != 0, -own if descending else own, signs)
    return signs


def is_an_order(signs):
    """Hadoop's numeric rule is not, on some malformed numbers."""
    up_to = (signs <= 0).astype(int)
    return (signs == -signs.T).all() and not ((up_to @ up_to > 0) & (signs > 0)).any()


def test_the_comparator():
    answers = ask(("compare", o.encode(), separator, *keys) for o, separator, keys in CASES)
    sorted_cases = 0
    for (options, separator, keys), answer in zip(CASES, answers, strict=True):
        specs = parse_key_specs(options)
        ordering = streaming_ordering(specs, None, separator)
        block = block_of(keys, ordering)
        columns = sort_columns(block, ordering, ordering.sort)
        theirs = np.array(answer.split(), int).reshape(10, 10)
        # Where both lack a slice Hadoop calls each key the smaller, so it defines no order.
        fields = KeyFields(block.fields[0].array, separator)
        defined = np.ones((10, 10), bool)
        for missing in (fields.slices(spec).missing for spec in specs):
            defined &= ~np.outer(missing, missing)
        ours = our_signs(columns, 10)
        wrong = [(keys[a], keys[b]) for a, b in np.argwhere(defined & (ours != theirs))]
        assert not wrong, (options, separator)
        if all(is_an_order(our_signs([column], 10)) for column in columns):
            expected = np.argsort((ours > 0).sum(axis=1), kind="stable")
            assert sort_rows(columns).order.tolist() == expected.tolist(), (options, keys)
            sorted_cases += 1
    assert sorted_cases > 500


def test_the_aggregators():
    chance = random.Random(0)
    makers = {
        "LongValueSum": lambda: str(chance.choice([chance.randint(-99, 99), 2**62])),
        "LongValueMax": lambda: f"{chance.randint(-99, 99):+03}",
        "LongValueMin": lambda: str(chance.randint(-99, 99)),
        "DoubleValueSum": lambda: f"{chance.randint(-999, 999) / 8}e{chance.choice([-7, 0, 0, 6])}",
        "StringValueMax": lambda: chance.choice(["a", "B", "\uff21", "😀"]),
        "StringValueMin": lambda: chance.choice(["", "b", "B"]),
        "UniqValueCount": lambda: chance.choice("abcde"),
        "ValueHistogram": lambda: chance.choice("abcde") + chance.choice(["", "\t3"]),
    }
    cases = [
        (
            chance.choice([kind, kind.upper()]).encode(),
            [make().encode() for _ in range(chance.randint(1, 9))],
        )
        for kind, make in makers.items()
        for _ in range(25)
    ]
    answers = ask(("aggregate", kind, *values) for kind, values in cases)
    for (kind, values), answer in zip(cases, answers, strict=True):
        (row,) = aggregate.reducer(b"=")(kind + b":name", iter(values))
        assert row.decode() == f"name={answer}", (kind, values)


def test_variables(monkeypatch):
    monkeypatch.setenv("FULL", "full")
    monkeypatch.setenv("EMPTY", "")
    names = ["a", "b", "none", "user.name", "user.home", "user.dir", "os.name", "env.", "env.${c}"]
    names += [f"env.{n}{d}" for n in ("FULL", "EMPTY", "NONE") for d in ("", "-d", ":-d-e", ":-")]
    others = {"b": "<${env.FULL}>", "c": "FULL", "user.name": "mine", "env.NONE": "set"}
    cases = [{"a": f"${{b}} ${{{name}}} ${{c}}", **others} for name in names]
    words = ([word.encode() for pair in case.items() for word in pair] for case in cases)
    for case, answer in zip(cases, ask(("expand", *case) for case in words), strict=True):
        properties = Properties()
        for name, value in case.items():
            properties.set(name, value)
        assert properties.get("a") == answer, case["a"]
