import bz2
import gzip
import json
import os
import pwd
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest
from support import (
    CONFORMANCE,
    conformance_cases,
    is_gone,
    localmr,
    output_text,
    parts,
    saved_counters,
    wait_until,
    write,
)

from localmr.cli.main import main

ONE_MAP_PER_FILE = ("zero-reducers", "reducer-none")
TINY = ["--spill-buffer", "1500", "--fan-in", "2"]
PARTITIONER = ["-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"]
COMPARATOR = (
    "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator"
)
SORT = "mapreduce.partition.keycomparator.options="
TWO_FIELDS = "stream.num.map.output.key.fields=2"


@pytest.mark.parametrize("tiny", [False, True], ids=["default", "tiny buffers"])
@pytest.mark.parametrize("name", conformance_cases("streaming"))
def test_a_job_gives_hadoops_bytes_and_counters(name, tiny, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CONFORMANCE / name, name))
    case = json.loads(Path("case.json").read_text())
    layout = [*TINY, "--maps", "1" if name in ONE_MAP_PER_FILE else "3"] if tiny else []
    assert main(["streaming", *case["args"], *layout]) == 0
    assert parts("output") == parts("expected")
    assert case["counters"].items() <= saved_counters("output").items()


@pytest.fixture
def stream(capfd):
    """Runs a job on `content`, and returns its standard error."""

    def run(content, *flags, define=(), generic=(), status=0, command=("streaming",)):
        shutil.rmtree("out", ignore_errors=True)
        words = [*generic, *(word for setting in define for word in ("-D", setting))]
        mapper = [] if "-mapper" in flags or "NO MAPPER" in flags else ["-mapper", "cat"]
        flags = [flag for flag in flags if flag != "NO MAPPER"]
        source = content if isinstance(content, Path) else write("in", content)
        found = main([*command, *words, "-input", str(source), "-output", "out", *mapper, *flags])
        shown = capfd.readouterr()
        assert found == status, shown
        return shown.err + shown.out

    return run


def test_without_a_mapper_offsets_are_the_keys(stream):
    stream("\ufeffbb\r\n" + "a\n" * 2 + "c", "NO MAPPER")
    assert output_text("out") == "0\tbb\n7\ta\n9\ta\n11\tc\n"
    assert "-mapper cat" in stream("a\n", "NO MAPPER", "-reducer", "cat", status=1)


def test_record_delimiters_and_the_longest_line(stream):
    stream("b\n1;;a", "-mapper", "tr '\\n' _", define=["textinputformat.record.delimiter=;"])
    assert output_text("out") == "b_1__a_\t\n"
    stream("abc\nab\n", define=["mapreduce.input.linerecordreader.line.maxlength=4"])
    assert output_text("out") == "ab\t\n"


def test_splits_are_numbered_largest_first_and_an_empty_file_gets_one(stream):
    write("d/a", "1\n"), write("d/b", "22\n"), write("d/c", "")
    stream(Path("d"), "-reducer", "NONE")
    assert list(parts("out").values()) == [b"22\t\n", b"1\t\n", b""]
    stream("a\nb\nc\nd\n", "-reducer", "NONE", "--maps", "2")
    assert list(parts("out").values()) == [b"a\t\nb\t\nc\t\n", b"d\t\n"]


def test_an_empty_folder_and_lazy_output(stream):
    os.mkdir("d")
    stream(Path("d"), "-numReduceTasks", "2")
    assert list(parts("out").values()) == [b"", b""]
    stream("a\n", "-numReduceTasks", "3", "-lazyOutput")
    assert list(parts("out")) == ["part-00002"]


@pytest.mark.parametrize(
    ("codec", "suffix", "expand"),
    [
        ("Default", "deflate", zlib.decompress),
        ("Gzip", "gz", gzip.decompress),
        ("BZip2", "bz2", bz2.decompress),
    ],
)
def test_compressed_output_reads_back(stream, codec, suffix, expand):
    codec = f"mapred.output.compression.codec=org.apache.hadoop.io.compress.{codec}Codec"
    stream("a\tb\n", define=["mapred.output.compress=true", codec])
    assert expand(parts("out")[f"part-00000.{suffix}"]) == b"a\tb\n"
    stream(Path("out").rename("earlier"))
    assert output_text("out") == "a\tb\n"


def test_archives_and_configuration_files(stream):
    script = write("bin/go", '#!/bin/sh\ncat z/word t/word; echo "$my_name"\n')
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("word", "zip\n")
        archive.write(script, "go")
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add(write("word", "tar\n"))
    write("site.xml", "<c><property><name>my.name</name><value>x ${y}</value></property></c>")
    generic = ["-conf", "site.xml", "-archives", "a.zip#z,a.tgz#t", "-Dy=z"]
    stream("a\n", "-mapper", "z/go", generic=generic)
    assert output_text("out") == "tar\t\nx z\t\nzip\t\n"
    assert not os.access(script, os.X_OK)


@pytest.mark.parametrize(
    ("flags", "define", "named"),
    [
        (["-io", "typedbytes"], [], "-io typedbytes"),
        (["-inputformat", "org.apache.hadoop.mapred.SequenceFileInputFormat"], [], "SequenceFile"),
        (["-partitioner", "com.example.Mine"], [], "com.example.Mine"),
        (["-reducer", "com.example.jobs.Reducer"], [], "com.example.jobs.Reducer"),
        ([], ["mapred.output.key.comparator.class=com.example.Mine"], "com.example.Mine"),
        ([], ["mapreduce.input.pathFilter.class=x"], "mapreduce.input.pathFilter.class"),
        ([], [COMPARATOR, SORT + "-k1,1f"], "-k1,1f"),
        (["-D", "a=b"], [], "-D only before"),
        (["-mappers", "cat"], [], "'-mappers' is no option"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(stream, flags, define, named):
    assert named in stream("a\n", *flags, define=define, status=1)
    assert not os.path.exists("out")


def test_tuning_properties_are_accepted_in_silence(stream):
    tuning = ["mapreduce.map.memory.mb=4096", "mapreduce.job.queuename=q", "io.sort.mb=10"]
    assert stream("a\n", "-verbose", "--workers=1", "-q", define=tuning) == ""


def test_a_job_that_cannot_launch_exits_5(stream):
    assert "nope does not exist" in stream(Path("nope"), status=5)
    write("d/sub/a", "a\n")
    assert "recursive=true" in stream(Path("d"), status=5)
    stream(Path("d"), define=["mapred.input.dir.recursive=true"])
    assert main(["streaming", "-input", "d/sub", "-output", "out", "-mapper", "cat"]) == 5


def test_a_script_that_floods_every_pipe_does_not_deadlock(stream):
    flood = "#!/bin/sh\nyes 'reporter:counter:g,n,1' | head -n 20000 >&2\nseq 200000\ncat\n"
    write("flood", flood)
    stream("x\n" * 400_000, "-mapper", "flood", "-reducer", "wc -l", "-file", "flood")
    assert output_text("out").strip() == "600000"
    assert saved_counters("out")["g,n"] == 20000


def test_a_failing_script(stream):
    write("bad.sh", "read line\necho 'cannot parse' $line >&2\nexit 3\n")
    shown = stream("a\nb\n", "-mapper", "bad.sh", "-file", "bad.sh", status=1)
    assert "`bad.sh` exited with status 3 while reading in, lines 1 to 2" in shown
    assert "standard error:\n  cannot parse a" in shown
    shown = stream("a\nb\n", "-reducer", "bad.sh", "-file", "bad.sh", status=1)
    assert "while reading partition 0, the keys 'a' to 'b'" in shown
    stream("a\n", "-mapper", "false", define=["stream.non.zero.exit.is.failure=false"])


@pytest.mark.parametrize(
    ("script", "mapper", "cause"),
    [
        ("#!/no/such/python\n", "s", "its interpreter is missing: #!/no/such/python"),
        ("#!/usr/bin/env no-such-python\n", "s", "its interpreter is missing"),
        ("#!/bin/sh\r\ncat\r\n", "s", "ends in CRLF"),
        ("#!/usr/bin/env sh\r\ncat\r\n", "s", "ends in CRLF"),
        ("", "no-such-program s", "neither on the PATH nor shipped"),
        ("", "cat | sort", "Hadoop runs commands with no shell"),
    ],
)
def test_why_a_script_did_not_start(stream, script, mapper, cause):
    write("s", script)
    assert cause in stream("a\n", "-mapper", mapper, "-file", "s", status=1)


def test_a_script_that_stops_reading_fails_only_on_large_input(stream):
    stream("a\n" * 1000, "-mapper", "head -n 1")
    assert output_text("out") == "a\t\n"
    for lines in (500_000, 150_000):  # The second would fit in our pipe, but not in Hadoop's.
        failure = stream("a\n" * lines, "-mapper", "head -n 1", status=1)
        assert "without reading all" in failure


def test_no_script_outlives_its_task(stream):
    stream("a\n", "-mapper", "sh -c 'sleep 300 >/dev/null 2>&1 & echo $!'")
    pid = int(output_text("out"))
    wait_until(lambda: is_gone(pid))


@pytest.mark.parametrize(
    ("flags", "define", "cure"),
    [
        ([], [COMPARATOR, SORT + "-k2,2n"], "-D " + TWO_FIELDS),
        ([], [TWO_FIELDS, SORT + "-k2,2n"], "-D mapreduce.job.output.key.comparator.class="),
        ([], ["mapred.text.key.partitioner.options=-k1,1"], " ".join(PARTITIONER)),
        (["-combiner", "cat"], [TWO_FIELDS], "-D stream.num.reduce.output.key.fields=2"),
        (
            ["-numReduceTasks", "2"],
            [TWO_FIELDS, COMPARATOR, SORT + "-k1,1 -k2,2n"],
            "options=-k1,1",
        ),
        (
            [],
            [TWO_FIELDS, COMPARATOR, SORT + "-k1,1", "stream.map.output.field.separator=,"],
            "separator=,",
        ),
        ([], [COMPARATOR, SORT + "-rn"], "Write -nr"),
        (["-cmdenv", "A=x y"], [], "ends at its first space"),
        (["-reducer", "wc -l", "-numReduceTasks", "2"], [], "partition is empty"),
        (["-mapper", "cat in"], [], "-files in"),
    ],
)
def test_a_trap_is_named_with_its_cure(stream, flags, define, cure):
    shown = stream("a\t1\n", *flags, define=define)
    assert any("trap: " in line and cure in line for line in shown.splitlines())


SECONDARY_SORT = [
    TWO_FIELDS,
    COMPARATOR,
    SORT + "-k1,1 -k2,2nr",
    "mapred.text.key.partitioner.options=-k1,1",
]


def test_a_sound_secondary_sort_has_no_trap_and_survives_faults(stream):
    lines = [f"g{n % 5}\t{n * 37 % 101}\tv\n" for n in range(101)]
    flags = [*PARTITIONER, "-reducer", "cat", "-numReduceTasks", "2", "--maps", "3"]
    assert "trap" not in stream("".join(lines), *flags, define=SECONDARY_SORT)
    clean = parts("out")
    stream("".join(lines), *flags, "--fault", "kill:map:1,lose:node:0", define=SECONDARY_SORT)
    assert parts("out") == clean
    assert main(["report", "out"]) == 0
    assert "Sound" in stream(
        "".join(lines), *flags, define=SECONDARY_SORT, command=["check", "streaming"]
    )


def test_a_combiner_that_shortens_keys_leaves_them_in_their_partition(stream):
    content = "".join(f"a\t{n}\n" for n in range(6))
    stream(content, "-numReduceTasks", "2", "-reducer", "cut -f 1,2", define=[TWO_FIELDS])
    without = parts("out")
    stream(
        content,
        "-numReduceTasks",
        "2",
        "-reducer",
        "cut -f 1,2",
        "-combiner",
        "cat",
        define=[TWO_FIELDS],
    )
    assert parts("out") == without
    assert saved_counters("out")["REDUCE_INPUT_GROUPS"] == 2


def test_check_catches_a_join_that_counts_on_tie_order(stream):
    write("join.sh", 'awk \'$2 == "user" { city = $3 } $2 == "order" { print $1, city, $3 }\'\n')
    content = "u1\tuser\tXian\nu2\tuser\tJinan\nu1\torder\tfan\nu2\torder\tkite\n"
    flags = ["-reducer", "join.sh", "-file", "join.sh"]
    shown = stream(content, *flags, command=["check", "streaming"], status=1)
    assert "relies on the order of tied records" in shown
    assert not os.path.exists("out")
    cured = [TWO_FIELDS, COMPARATOR, SORT + "-k1,1 -k2,2r"]
    flags += ["-numReduceTasks", "1"]
    assert "Sound" in stream(content, *flags, define=cured, command=["check", "streaming"])


CHECK = ["check", "streaming"]


def test_check_reads_only_the_start_of_what_cannot_be_split(stream, monkeypatch):
    monkeypatch.setattr("localmr.insight.check.SAMPLE_BYTES", 5000)
    flags = ["-reducer", "NONE", "--engine", "inline"]
    shown = stream(write("a.gz", gzip.compress(b"word\n" * 200_000)), *flags, command=CHECK)
    assert "1,000 sampled records" in shown and "Not tested: other splits" in shown
    define = ["textinputformat.record.delimiter=;"]
    assert "1,000 sampled" in stream("word;" * 9000, *flags, define=define, command=CHECK)
    flags += ["-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat"]
    define = ["mapred.line.input.format.linespermap=500"]
    assert "1,000 sampled" in stream("word\n" * 9000, *flags, define=define, command=CHECK)


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}], ids=str)
def test_a_script_gets_the_users_locale_and_not_pythons(locale):
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))
    }
    flags = ["-input", write("in", "a\n"), "-output", "out", "-mapper", "sh -c 'echo =$LC_CTYPE'"]
    localmr("streaming", *flags, env={**kept, **locale})
    assert output_text("out") == f"={locale.get('LC_CTYPE', '')}\t\n"


def test_aggregate_in_any_letter_case_replaces_the_combiner(stream):
    content = "LongValueSum:a\t1\n" * 2 + "uniqvaluecount:b\tx\n" * 2 + "ValueHistogram:c\tx\n" * 2
    stream(content, "-combiner", "uniq", "-reducer", "Aggregate")
    assert output_text("out") == "a\t2\nc\t1\t2\t2\t2\t2.0\t0.0\nb\t1\n"
    assert saved_counters("out")["COMBINE_OUTPUT_RECORDS"] == 3


def test_aggregate_adds_doubles_map_by_map(stream):
    write("d/a", f"DoubleValueSum:s\t0.1{'0' * 40}\n")
    write("d/b", "DoubleValueSum:s\t0.2\nDoubleValueSum:s\t0.3\n")
    stream(Path("d"), "-reducer", "aggregate")
    assert output_text("out") == "s\t0.6\n"


def test_variables_in_properties_paths_and_cmdenv(stream, monkeypatch):
    monkeypatch.setenv("DAY", "monday")
    write("monday", "a\n")
    flags = ["-cmdenv", "B=${mapreduce.task.partition}", "-mapper", "sh -c 'echo $a $B'"]
    stream(Path("${env.DAY}"), *flags, define=["a=${user.name}.${env.DAY}.${env.NO_SUCH:-x}"])
    assert output_text("out") == f"{pwd.getpwuid(os.getuid()).pw_name}.monday.x 0\t\n"
    assert "refer to each other" in stream("a\n", define=["a=${b}", "b=${a}"], status=1)


def test_check_varies_the_reducer_count_unless_it_is_given(stream):
    keys = "".join(f"key{n}\n" for n in range(20))
    flags = ["-reducer", "sed 1d", "--engine", "inline"]
    assert "number of reducers" in stream(keys, *flags, command=CHECK, status=1)
    shown = stream(keys, *flags, "-numReduceTasks", "1", command=CHECK)
    assert "Not tested: other reducer counts" in shown
