"""Chooses the command, and turns its errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr

from localmr import __version__
from localmr.errors import JobError, UsageError
from localmr.system.terminal import ReaderGone, error_stream, remark, write_output

COMMANDS = {
    "run": "run a job",
    "sort": "group and order a table, or take the top rows of each group",
    "streaming": "run a Hadoop Streaming job, with Hadoop's own arguments",
    "explain": "show each step of a job on a small input",
    "check": "find out whether a job is only right by luck",
    "report": "write a run's timeline and figures as an HTML page",
    "simulate": "replay a run with other numbers of workers",
    "inspect": "print a spill file",
}


def _dispatch(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="localmr",
        description="Hadoop's MapReduce on one machine, in Python.",
        epilog="commands:\n"
        + "".join(f"  {name:<11}{about}\n" for name, about in COMMANDS.items())
        + "\n`localmr COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    parser.add_argument("--version", action="version", version=f"localmr {__version__}")
    if not arguments:
        parser.print_help(sys.stderr)
        return 2
    name = parser.parse_args(arguments[:1]).command
    status: int = importlib.import_module(f"localmr.cli.{name}").main(list(arguments[1:]))
    return status


def _flush_output() -> None:
    """Of what argparse printed. If that fails it is dropped, or Python would complain at exit."""
    try:
        write_output("")
    except (JobError, ReaderGone):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise


def _status(arguments: Sequence[str]) -> int:
    try:
        try:
            return _dispatch(arguments)
        finally:
            _flush_output()
    except ReaderGone:
        return 0
    except (JobError, OSError) as error:
        remark(f"localmr: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        remark("localmr: interrupted")
        return 128 + signal.SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    # Python has None for a closed stream, and printing to None succeeds. These fail when used.
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    if arguments is None:
        gc.freeze()  # Or the exit would search all that was imported for garbage.
    with redirect_stderr(error_stream()):
        status = _status(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        sys.stdout = error_stream()  # What a job file prints at exit is no row either.
    return status
