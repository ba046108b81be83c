"""`localmr check`"""

from __future__ import annotations

from contextlib import suppress

from localmr.cli.arguments import INPUT_OPTIONS, add_options, command_parser, given_options
from localmr.cli.loading import add_job_arguments, loaded
from localmr.formats.options import Formats
from localmr.inputs import Inputs
from localmr.insight.check import CheckFailed, CheckResult, check_inputs
from localmr.plan.options import Options
from localmr.system.terminal import ReaderGone, show


def _check(command_line: list[str]) -> CheckResult:
    if command_line[:1] == ["streaming"]:
        from localmr.cli.streaming import prepare

        return prepare("check streaming", command_line[1:], needs_output=False)[0].check()
    parser = command_parser(
        "check",
        "Find out whether a job could give other rows on a cluster. Exits 1 if it could.",
        "localmr check job.py -i sample.txt, or localmr check streaming <Hadoop's arguments>",
    )
    add_job_arguments(parser)
    add_options(parser, "running", Options, only=("reduces", "workers", "tmp_dir"))
    add_options(parser, "input", Formats, only=INPUT_OPTIONS)
    arguments = parser.parse_args(command_line)
    with loaded(arguments) as (job, source, _):
        inputs = Inputs(source, job.jobs[0].program.mappers, paths=True)
        return check_inputs(job, inputs, given_options(arguments, Options, Formats))


def main(command_line: list[str]) -> int:
    try:
        verdict, status = str(_check(command_line)), 0
    except CheckFailed as failure:
        verdict, status = f"Not sound.\n{failure}", 1
    with suppress(ReaderGone):  # The status is the verdict, whether or not anyone reads it.
        show(verdict)
    return status
