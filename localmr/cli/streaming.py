"""`localmr streaming`"""

from __future__ import annotations

import argparse
from itertools import islice

from localmr.cli.arguments import add_options, command_parser, given_options
from localmr.cli.watching import add_quiet, summarize, watch
from localmr.errors import UsageError
from localmr.plan.options import Options
from localmr.streaming.arguments import flag_name, takes_value
from localmr.streaming.job import StreamingJob
from localmr.streaming.traps import traps
from localmr.system.terminal import remark

BAD_ARGUMENTS, COULD_NOT_LAUNCH = 1, 5
_COMMON_FLAGS = """
Hadoop's commonest flags (docs/streaming.md has all):
  -D NAME=VALUE         set a property; comes first, and repeats
  -files A,B            ship files to the tasks; comes first too
  -input PATH           a file, folder or glob; repeats
  -output DIR           the folder to make
  -mapper COMMAND       run with no shell; likewise -combiner and -reducer
  -numReduceTasks N     0 for map-only (default: 1)
  -partitioner CLASS    org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
  -cmdenv NAME=VALUE    set a variable for the commands"""


def _parser(name: str) -> argparse.ArgumentParser:
    parser = command_parser(
        name,
        "Takes what follows `hadoop jar hadoop-streaming.jar`, and writes what Hadoop writes. "
        "localmr's own options may stand anywhere among Hadoop's.",
        f'localmr {name} -files map.py -input in -output out -mapper "python3 map.py" -reducer cat',
    )
    parser.usage = f"%(prog)s HADOOP'S FLAGS [options]\n{_COMMON_FLAGS}"
    add_quiet(parser)
    add_options(parser, "running", Options)
    return parser


def _separated(words: list[str], parser: argparse.ArgumentParser) -> tuple[list[str], list[str]]:
    """Hadoop's words, and ours."""
    theirs: list[str] = []
    ours: list[str] = []
    pending = iter(words)
    for word in pending:
        action = parser._option_string_actions.get(word.partition("=")[0])
        if flag_name(word) in ("help", "info"):
            ours.append("--help")
        elif action is None:
            theirs += [word, *islice(pending, takes_value(word))]
        else:
            ours += [word, *islice(pending, action.nargs != 0 and "=" not in word)]
    return theirs, ours


def prepare(name: str, words: list[str], *, needs_output: bool = True) -> tuple[StreamingJob, bool]:
    """The job, and whether to be quiet. Says which traps the job falls into."""
    parser = _parser(name)
    theirs, ours = _separated(words, parser)
    own = parser.parse_args(ours)
    theirs += [] if needs_output else ["-output", "unused"]
    job = StreamingJob(theirs, given_options(own, Options))
    for trap in traps(job.settings):
        remark(f"trap: {trap}")
    return job, own.quiet


def main(command_line: list[str]) -> int:
    status = BAD_ARGUMENTS
    try:
        job, quiet = prepare("streaming", command_line)
        status = COULD_NOT_LAUNCH
        summarize(watch(job.run, quiet), quiet)
    except UsageError as error:
        remark(f"localmr: {error}")
        return status
    return 0
