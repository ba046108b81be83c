"""`localmr sort`"""

from __future__ import annotations

from localmr.cli.arguments import add_options, command_parser, given_options
from localmr.cli.watching import add_quiet, summarize, watch
from localmr.plan.options import Options
from localmr.sort.options import TableOptions
from localmr.sort.sorting import sort_table


def main(command_line: list[str]) -> int:
    parser = command_parser(
        "sort",
        "Group and order a table of any size. Rows are written exactly as they were read; "
        "blank rows, and titles above the header, are left out.",
        "localmr sort air.csv --group-by province --order-by aqi:desc --top 3 -o worst.csv",
    )
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="with the same columns; - for standard input"
    )
    about = (
        "a name, or a position from 1; then perhaps :num, :date, :duration, :text or :natural, "
        ":nocase and :desc. Repeats"
    )
    parser.add_argument("--group-by", action="append", metavar="COL", help=about)
    parser.add_argument(
        "--order-by", action="append", metavar="COL", help="likewise; inside each group"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    add_quiet(parser)
    add_options(parser, "the table", TableOptions)
    add_options(
        parser, "running", Options, reduces="ranges to merge at once (default: one a worker)"
    )
    arguments = parser.parse_intermixed_args(command_line)
    options = given_options(arguments, TableOptions, Options)
    options.update(group_by=arguments.group_by, order_by=arguments.order_by)
    result = watch(
        lambda show: sort_table(arguments.files, arguments.output, observer=show, **options),
        arguments.quiet,
    )
    summarize(result, arguments.quiet or result.output is None, counters=False)
    return 0
