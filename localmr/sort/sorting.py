"""`sort_table`: from files to one sorted file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from localmr.cluster.engine import ENGINES
from localmr.errors import UsageError, brief, without_engine_frames
from localmr.formats.console import print_parts
from localmr.formats.encodings import Encoding
from localmr.history.events import Observer
from localmr.plan.options import Options, refuse_unknown, updated
from localmr.result import Result
from localmr.runner import Runner, start_run
from localmr.sort.keys import Request
from localmr.sort.opening import format_named, open_table
from localmr.sort.options import TableOptions
from localmr.sort.program import SortProgram
from localmr.storage.commit import StagedFile
from localmr.storage.paths import PathLike, as_patterns, list_inputs, output_path

Columns = str | int | Sequence[str | int]
_BYTES_WORTH_SHARING = 1 << 20
_BUFFER_FOR_TOP = 16 << 20


def _sort(runner: Runner, program: SortProgram, encoding: Encoding, target: Path | None) -> Path:
    """The sorted file, beside its parts."""
    table = program.table
    shared = sum(source.size for source in table.sources) > _BYTES_WORTH_SHARING and not program.top
    reduces = runner.options.reduces or (runner.workers if shared else 1)
    # Only then is a range's place in the file known, and safe to write beside another's.
    placeable = reduces == 1 or (
        ENGINES[runner.options.engine].is_one_machine and not program.drops_rows
    )
    draft = runner.draft_path(StagedFile.NAME) if placeable else None
    output, splits = table.output(target, encoding, draft), runner.splits(table.sources)
    parts = runner.run_stage(
        runner.plan_stage(program, program.ordering, splits, reduces, output.format, output.durable)
    )
    whole_file = parts[0].with_name(StagedFile.NAME)
    output.assemble(whole_file, parts)
    return whole_file


def _requests(columns: Columns | None) -> list[Request]:
    listed = [columns] if isinstance(columns, str | int) else columns or []
    if not isinstance(listed, Sequence) or not all(isinstance(c, str | int) for c in listed):
        raise UsageError(f'columns are given as "name", "name:desc" or 1, not {brief(columns)}')
    return list(map(Request.parse, listed))


def _times_among(target: Path, paths: Iterable[PathLike]) -> int:
    real = os.path.realpath(target)
    return sum(os.path.realpath(os.path.expanduser(path)) == real for path in paths)


def _refuse_own_output(target: Path, files: list[Path], patterns: list[PathLike]) -> None:
    """Read, an earlier result would double every row. Left out, a true input would be lost."""
    if len(files) > 1 and _times_among(target, files) > _times_among(target, patterns):
        raise UsageError(
            f"the output {target} is also among the files of an input folder or pattern. If it is "
            "an earlier result, delete it or write elsewhere; if it is an input, name each file."
        )


@without_engine_frames
def sort_table(
    input: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    group_by: Columns | None = None,
    order_by: Columns | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Result:
    """Sort CSV, JSON Lines or Parquet into one file or, without `output`, standard output.

    Columns are given as `name`, or a position from 1, then perhaps a kind (`:num`, `:date`,
    `:text`, `:natural`), `:nocase` and `:desc`. `options` are those of `localmr sort`, with
    underscores.
    """
    refuse_unknown(options, Options, TableOptions)
    settings, table_options = updated(Options(), options), updated(TableOptions(), options)
    groups = _requests(group_by)
    requests = groups + _requests(order_by)
    if not requests:
        raise UsageError("say what to sort by, with --order-by or --group-by")
    if table_options.top:
        settings = replace(settings, spill_buffer=settings.spill_buffer or _BUFFER_FOR_TOP)
    patterns, target = as_patterns(input), output_path(output)
    files = list_inputs(patterns)
    if target is not None and settings.overwrite:
        _refuse_own_output(target, files, patterns)
    with start_run("sort", settings, target, files, observer, stage_output=StagedFile) as runner:
        kind, table = open_table(runner.workspace.spooled(files), requests, table_options)
        if target is not None and format_named(target) not in (None, kind):
            raise UsageError(f"rows are written as they were read, so {target} would hold {kind}")
        if target is None and kind == "parquet" and sys.stdout.isatty():
            raise UsageError(
                "the sorted table is Parquet, which no terminal can show; give -o FILE"
            )
        if target is not None and _times_among(target, files):
            table.header, table.must_keep_every_line = table.title + table.header, True
        elif title := table.title.decode("utf-8", "replace").strip(" \t\r\n,;"):
            runner.history.record(
                "note", text=f"left out what stands above the header: {title[:200]!r}"
            )
        program = SortProgram.of(table, len(groups), table_options)
        encoding = Encoding(table_options.encoding, table_options.encoding_errors)
        whole_file = _sort(runner, program, encoding, target)
        if target is None:
            print_parts([whole_file])
        return replace(runner.finish(), parts=[target] if target else [])
