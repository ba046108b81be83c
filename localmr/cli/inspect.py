"""`localmr inspect`"""

from __future__ import annotations

from pathlib import Path

from localmr.cli.arguments import command_parser
from localmr.insight.spills import describe_spill
from localmr.system.terminal import show

_RECORDS_SHOWN = 20


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "inspect",
        "Print a spill file's index and records. `localmr run --keep-spills` keeps spills.",
        "localmr inspect SPILLS/stage-0/node-0/map-0.0/spill-0.msgpack",
    )
    parser.add_argument(
        "spill", type=Path, metavar="SPILL", help="a spill file, or a folder of them"
    )
    parser.add_argument(
        "--all", action="store_true", help=f"every record, not {_RECORDS_SHOWN} of each partition"
    )
    arguments = parser.parse_args(command_line)
    for path in sorted(arguments.spill.rglob("spill-*.msgpack")) or [arguments.spill]:
        for line in describe_spill(path, None if arguments.all else _RECORDS_SHOWN):
            show(line)
    return 0
