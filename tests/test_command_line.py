import subprocess
import sys

import pytest
from support import command, localmr, output_text, write, write_script

from localmr.cli.main import main

UPPER = """
    from localmr import Job
    from helper import shout

    job = Job(lambda line: [(shout(line), 1)])
    other = Job(lambda line: [(line, 2)])
"""


def test_the_demonstration():
    done = subprocess.run(
        [sys.executable, "-m", "localmr.driver", "--maps", "4", "--reduces", "2"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("河北\t邢台\t240\n河北\t保定\t212\n")
    for shown in ("part-r-00001", "worker", "map 3", "reduce 1", "REDUCE_INPUT_GROUPS"):
        assert shown in done.stderr


def test_a_job_from_a_file_or_a_module():
    write_script("jobs/upper.py", UPPER)
    write_script("jobs/helper.py", "shout = str.upper")
    path = write("in", "b\na\n").absolute()
    assert localmr("run", "jobs/upper.py", "-i", path).stdout == "A\t1\nB\t1\n"
    done = localmr("run", "upper:other", "-i", path, "-o", "../out", cwd="jobs")
    assert (done.stdout, output_text("out")) == ("", "a\t2\nb\t2\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonesuch", "-i", "in"], "there is no job 'nonesuch'"),
        (["data/in.txt"], "Input goes after -i"),
        (["gone.py", "-i", "in"], "gone.py does not exist"),
        (["smog:other", "-i", "in"], "try smog:job"),
        (["smog", "-i", "gone"], "gone does not exist"),
        (["smog", "-i", "in", "-o", "in"], "already exists"),
        (["smog", "-i", "in", "--maps", "many"], "--maps must be a whole number"),
    ],
)
def test_bad_usage_exits_2(arguments, cause, capsys):
    write("in", "")
    assert main(["run", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_a_job_file_that_fails_shows_only_its_own_traceback():
    done = localmr("run", write("broken.py", "import json\n1 / 0\n"), "-i", "in", status=2)
    assert 'broken.py", line 2' in done.stderr
    assert done.stderr.count("File ") == 1


def test_a_failed_job_exits_1_and_prints_no_rows():
    done = localmr("run", "smog", "-i", write("in", "a\tb\t1\na\tb\thigh\n"), status=1)
    assert done.stdout == ""
    assert "localmr: the mapper failed on in, line 2" in done.stderr


def test_closing_the_pipe_is_quiet():
    path = write("in", "".join(f"word{n}\n" for n in range(100_000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("run", "wordcount", "-i", path), **pipes) as process:
        assert process.stdout.readline() == b"word0\t1\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["run", "check", "explain"])
def test_a_job_file_that_exits_is_no_success(name, capsys):
    path = write(f"exits_{name}.py", "import sys\nsys.exit(0)\n")
    assert main([name, str(path), "-i", "in"]) == 2
    assert "exits while it is imported" in capsys.readouterr().err
