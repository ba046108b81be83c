"""Standard streams that are closed or full, and text that a terminal would obey."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import command, localmr, output_text, write, write_script

from localmr.cli.main import main
from localmr.system.terminal import printable

CLEAR = "\x1b[2J"
NOISY = """
    from localmr import Job

    job = Job(lambda line: print(line) or [line], reduces=0)
    if __name__ == "__main__":
        job.run("in", "out")
    else:
        print("loading")
"""
RUN = command("run", "noisy.py", "-i", "in")
FROM_PYTHON = [sys.executable, "noisy.py"]
FULL = "/dev/full" if os.path.exists("/dev/full") else "&-"


def redirected(words, redirection):
    """Descriptor 0 is a pipe whose reader has gone, so `>&0` is `| true` without a race."""
    write_script("noisy.py", NOISY), write("in", "a\n")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as broken:
        line = f"{shlex.join(words)} {redirection}"
        return subprocess.run(line, shell=True, stdin=broken, capture_output=True, text=True)


@pytest.mark.parametrize("words", [[*RUN, "-o", "out"], FROM_PYTHON], ids=["command", "Python"])
@pytest.mark.parametrize("redirection", [">&0 2>&0", "<&- >&- 2>&-", f">{FULL} 2>{FULL}"])
def test_a_job_with_an_output_folder_needs_no_stream(words, redirection):
    assert redirected(words, redirection).returncode == 0
    assert output_text("out") == "a\n"


def test_without_standard_error_no_message_becomes_a_row():
    done = redirected(RUN, "2>&-")
    assert (done.returncode, done.stdout) == (0, "a\n")


@pytest.mark.parametrize("redirection", [">&-", f">{FULL}"])
def test_rows_that_cannot_be_written_are_a_failure(redirection):
    done = redirected(RUN, redirection)
    assert done.returncode == 1
    assert "localmr: cannot write to standard output" in done.stderr


def test_a_closed_pipe_does_not_change_the_verdict_of_check():
    write("luck.py", "import os, localmr\njob = localmr.Job(lambda _: [os.urandom(9)], reduces=0)")
    done = redirected(command("check", "luck.py", "-i", "in"), ">&0")
    assert (done.returncode, done.stderr) == (1, "")


def test_nothing_that_the_job_file_prints_is_a_row():
    source = """
        import atexit, logging, os, sys
        from localmr import Job

        sys.stdout.reconfigure(encoding="utf-8")
        logging.basicConfig(stream=sys.stdout)
        atexit.register(print, "at exit")
        print("loading")
        os.system("echo a program")
        job = Job(lambda line: print("printed") or logging.error("logged") or [line], reduces=0)
    """
    path = write_script("job.py", source)
    done = localmr("run", path, "-i", write("in", "a\n"), "--engine", "inline")
    assert done.stdout == "a\n"
    for said in ("at exit", "loading", "a program", "printed", "logged"):
        assert said in done.stderr


def test_printable():
    assert printable("河北\ta\\b\n👩‍🔬") == "河北\ta\\b\n👩‍🔬"
    assert printable("\x1b\r\x07\x9b\u202e\udc9b") == r"\x1b\r\x07\x9b\u202e\udc9b"
    assert printable("a\nb", keep="") == r"a\nb"


def test_users_text_is_spelled_out_but_rows_are_exact(capfd, caplog):
    source = """
        import logging, localmr

        def mapper(line):
            print(line), logging.error(line), localmr.count(line)
            yield line, 1

        job = localmr.Job(mapper, lambda key, values: [key])
        failing = localmr.Job(lambda line: exec("raise ValueError(line)"))
    """
    job, data = str(write_script("shouting.py", source)), str(write(f"in{CLEAR}", f"{CLEAR}\n"))
    assert main(["run", job, "-i", data]) == 0
    out, err = capfd.readouterr()
    assert out == f"{CLEAR}\n"
    assert "\x1b" not in err + caplog.records[0].msg and err.count(r"\x1b[2J") == 2
    for words in (
        ["run", f"{job}:failing", "-i", data],
        ["explain", job, "-i", data],
        ["streaming", "-input", data.replace("[", "?"), "-output", f"out{CLEAR}", "-mapper", "cat"],
        ["report", f"out{CLEAR}"],
        ["inspect", data],
    ):
        main(words)
        shown = "".join(capfd.readouterr())
        assert "\x1b" not in shown and r"\x1b[2J" in shown, words
    assert Path(f"out{CLEAR}/part-00000").read_text() == f"{CLEAR}\t\n"
