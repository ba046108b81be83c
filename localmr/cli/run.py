"""`localmr run`"""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from localmr.cli.arguments import add_options, command_parser, given_options
from localmr.cli.loading import add_job_arguments, loaded
from localmr.cli.watching import add_quiet, summarize, watch
from localmr.errors import JobError
from localmr.examples import example_names
from localmr.formats.console import print_parts
from localmr.formats.options import Formats
from localmr.plan.options import Options
from localmr.result import Result
from localmr.system.terminal import ReaderGone, remark, show


def _list_examples() -> None:
    for name in example_names():
        module = importlib.import_module(f"localmr.examples.{name.replace('-', '_')}")
        show(f"{name:<22}{(module.__doc__ or '').splitlines()[0]}")


def _demonstrate(name: str | None, run: Callable[[Path], Result], output: str | None) -> Result:
    from localmr.insight.timeline import print_timeline

    with tempfile.TemporaryDirectory() as folder:
        result = run(Path(output or Path(folder, "output")))
        remark(f"{name}, on a made-up sample (-i PATH reads your own)")
        for part in result.parts:
            remark(f"\n{part.name}")
            # With -o the folder is the result, and these rows only show what it holds.
            with suppress(JobError, ReaderGone) if output else nullcontext():
                print_parts([part])
    print_timeline(result.events)
    return result if output else replace(result, output=None, parts=[])


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "run", "Run a job.", "localmr run job.py -i readings/ -o worst/ --reduces 2"
    )
    add_job_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="the folder to make (default: standard output)"
    )
    parser.add_argument("--list", action="store_true", help="name the examples")
    add_quiet(parser)
    add_options(parser, "running", Options)
    add_options(parser, "formats", Formats)
    arguments = parser.parse_args(command_line)
    if arguments.list:
        _list_examples()
        return 0
    options = given_options(arguments, Options, Formats)
    with loaded(arguments) as (job, source, is_sample):

        def run(output: Path | None) -> Result:
            return watch(
                lambda observer: job.run(source, output, observer=observer, **options),
                arguments.quiet,
            )

        if is_sample and not arguments.quiet:
            result = _demonstrate(job.name, run, arguments.output)
        else:
            result = run(arguments.output)
    summarize(result, arguments.quiet)
    return 0
