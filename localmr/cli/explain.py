"""`localmr explain`"""

from __future__ import annotations

import io
import sys
from typing import Any

from rich.console import Console

from localmr.cli.arguments import INPUT_OPTIONS, add_options, command_parser, given_options
from localmr.cli.loading import add_job_arguments, loaded
from localmr.formats.options import Formats
from localmr.inputs import Inputs
from localmr.insight.explain import print_comparison, print_traces
from localmr.insight.tracing import OMISSIONS, tracer
from localmr.plan.options import Options
from localmr.system.terminal import write_output


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "explain",
        "Run a job on a small input, and print each step as a table.",
        "localmr explain top-n --without partitioner",
    )
    add_job_arguments(parser, default="top-n")
    parser.add_argument("--follow", metavar="TEXT", help="mark the first record that holds TEXT")
    parser.add_argument(
        "--without", choices=OMISSIONS, help="leave out one decision, and show the wrong answer"
    )
    parser.add_argument("--answer-only", action="store_true", help="with --without: skip the steps")
    add_options(
        parser,
        "running",
        Options,
        ("maps", "reduces"),
        maps="map tasks (default: 2)",
        reduces="reduce tasks (default: the job's, or 2)",
    )
    add_options(parser, "input", Formats, only=INPUT_OPTIONS)
    arguments = parser.parse_args(command_line)
    # Drawn aside, since rich answers a closed pipe by exiting with a status of its own.
    drawing, on_terminal = io.StringIO(), sys.stdout.isatty()
    console = Console(
        file=drawing, force_terminal=on_terminal or None, width=None if on_terminal else 160
    )
    with loaded(arguments) as (job, source, _):
        reduces = 2 if job.jobs[-1].reduces is None else None
        options: dict[str, Any] = {"maps": 2, "reduces": reduces}
        options.update(given_options(arguments, Options, Formats))
        inputs = Inputs(source, job.jobs[0].program.mappers, paths=True)
        with tracer(job, inputs, options) as trace:
            traces = trace(arguments.without)
            if not (arguments.without and arguments.answer_only):
                print_traces(console, traces, arguments.follow)
            if arguments.without:
                print_comparison(console, trace(None)[-1], traces[-1], arguments.without)
    write_output(drawing.getvalue())
    return 0
