"""`localmr report`"""

from __future__ import annotations

import json
import re
from pathlib import Path

from localmr.cli.arguments import command_parser
from localmr.errors import UsageError
from localmr.history.reading import read_history
from localmr.history.report import chrome_trace, report_page
from localmr.storage.disk import local_path
from localmr.storage.manifest import METADATA
from localmr.system.terminal import remark

_REPORT_START = re.compile(rb"<!doctype html>.*<title>localmr report</title>", re.DOTALL)
_TRACE_START = re.compile(
    rb'{"traceEvents": \[(\]|{"ph": "M", "name": "process_name", "args": {"name": "node \d)'
)


def _require_replaceable(path: Path, kind: str, start: re.Pattern[bytes]) -> None:
    try:
        if not path.is_file():
            return
        with open(path, "rb") as file:
            head = file.read(2048)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    if head and not start.match(head):
        raise UsageError(f"{path} exists, and is no earlier {kind}; --overwrite replaces it")


def _save(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    remark(f"Wrote {path}")


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "report", "Write a run's report as one HTML page.", "localmr report worst/ -o report.html"
    )
    parser.add_argument(
        "folder", metavar="DIR", help="a job's output, or a failed run's history folder"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="default: report.html beside the history"
    )
    parser.add_argument("--trace", metavar="FILE", help="Chrome trace JSON, for Perfetto")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a FILE that is no earlier report or trace"
    )
    arguments = parser.parse_args(command_line)
    folder = local_path(arguments.folder)
    events = read_history(folder)
    home = next(place for place in (folder / METADATA, folder, folder.parent) if place.is_dir())
    page = local_path(arguments.output) if arguments.output else home / "report.html"
    trace = local_path(arguments.trace) if arguments.trace else None
    if not arguments.overwrite:
        _require_replaceable(page, "report", _REPORT_START)
        if trace:
            _require_replaceable(trace, "trace", _TRACE_START)
    if trace:
        _save(trace, json.dumps(chrome_trace(events)))
    _save(page, report_page(events))
    return 0
