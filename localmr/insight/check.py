"""Finds jobs that are only right by luck, by running them in the ways that a cluster might."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from localmr.errors import JobError, UsageError, brief, without_engine_frames
from localmr.formats.documents import WholeFileSource
from localmr.formats.objects import RowFiles, read_rows
from localmr.formats.options import Formats
from localmr.formats.splits import Piece, Source, Split, as_pieces, plan_splits
from localmr.functions.combiner_trial import COMBINER_REFUSED
from localmr.inputs import Inputs
from localmr.insight.sampling import divisible, sample_of
from localmr.insight.variations import LAW_BROKEN, Variation, VariedProgram
from localmr.job import Pipeline
from localmr.plan.options import Options, refuse_unknown, updated
from localmr.runner import Runner, start_run
from localmr.workers.stage import Stage

SAMPLE_BYTES = 2 << 20
_EXAMPLES = 3
REDUCER_COUNTS = (2, 3, 7)
_SPLITS, _TIES, _COUNTS, _PASSES = "splits", "tie orders", "reducer counts", "combiner passes"
_TABLE_LIBRARIES = ("numpy", "pandas", "polars", "pyarrow")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_LONG_DECIMAL = re.compile(r"\d+\.\d{10,}")


class CheckFailed(JobError, AssertionError):
    """The job is not sound. The message gives each cause, with an example."""


@dataclass(frozen=True)
class CheckResult:
    runs: int
    records: int
    sampled: bool
    varied: tuple[str, ...] = ()
    """What the runs differed in."""
    untested: tuple[str, ...] = ()
    """What a cluster could vary and these runs did not, each with the reason."""

    def __str__(self) -> str:
        source = "sampled " if self.sampled else ""
        how = f" with other {', '.join(self.varied)}" if self.varied else ""
        verdict = (
            f"Sound on these {self.records:,} {source}records: "
            f"{self.runs} runs{how} gave the same rows"
        )
        laws = ", and the keys' order, groups and partitions agree" * (_TIES in self.varied)
        return "\n".join([f"{verdict}{laws}.", *(f"Not tested: {gap}." for gap in self.untested)])


def _comparable(row: Any) -> str:
    """Sets and dicts have no order, and sums of floats may differ in their last digits."""
    if isinstance(row, Mapping):
        return f"{{{sorted(map(_comparable, row.items()))}}}"
    if isinstance(row, set | frozenset):
        return f"{{{sorted(map(_comparable, row))}}}"
    if isinstance(row, tuple | list):
        return f"({', '.join(map(_comparable, row))})"
    if dataclasses.is_dataclass(row) or repr(row) == object.__repr__(row):
        fields = dataclasses.fields(row) if dataclasses.is_dataclass(row) else ()
        state = {field.name: getattr(row, field.name) for field in fields}
        return _comparable(state or getattr(row, "__dict__", None))
    if isinstance(row, int | float) and abs(row) < 2**53 and row == int(row):
        return str(int(row))
    if isinstance(row, bytes):
        return _comparable(row.decode("utf-8", "backslashreplace"))
    if type(row).__module__.startswith(_TABLE_LIBRARIES):  # Their printouts leave out the middle.
        for method in ("tolist", "to_list", "to_pylist", "to_dict"):
            if hasattr(row, method) and type(plain := getattr(row, method)()) is not type(row):
                return _comparable(plain)
    text = repr(row)
    return _LONG_DECIMAL.sub(lambda number: f"{float(number[0]):.9g}", text)


def _numbers_apart(text: str) -> tuple[str, list[Decimal]]:
    return _NUMBER.sub("0", text), list(map(Decimal, _NUMBER.findall(text)))


def _nearly_same(texts: Sequence[str], others: Sequence[str]) -> bool:
    """Rounding alone can part two floats that lie on either side of a boundary."""
    ours, theirs = (sorted(map(_numbers_apart, side)) for side in (texts, others))
    return [words for words, _ in ours] == [words for words, _ in theirs] and all(
        a == b or (math.isclose(a, b, rel_tol=2e-8) and (a != int(a) or b != int(b)))
        for (_, left), (_, right) in zip(ours, theirs, strict=True)
        for a, b in zip(left, right, strict=True)
    )


def _difference(plain: list[Any], varied: list[Any], how: str) -> str | None:
    """The order of the rows is left aside, as it differs between the parts on a cluster too."""
    sides = [list(map(_comparable, rows)) for rows in (plain, varied)]
    lonely = [
        list((Counter(own) - Counter(other)).elements()) for own, other in (sides, sides[::-1])
    ]
    if _nearly_same(*lonely):
        return None
    titles = ("in the plainest run", how)
    return "\n".join(
        f"  only {title}: {brief(rows[own.index(text)])}"
        for title, rows, own, alone in zip(titles, (plain, varied), sides, lonely, strict=True)
        for text in list(dict.fromkeys(alone))[:_EXAMPLES]
    )


Trial = tuple[Variation, str]


def _trials(counts: Sequence[int], combines: bool) -> Iterator[tuple[str, list[Trial]]]:
    yield (
        "The mapper carries state between records, so the result depends on the input's splits.",
        [(Variation(maps=maps), f"with {maps} maps") for maps in (2, 3, 11)],
    )
    yield (
        "The reducer relies on the order of tied records, which a cluster does not keep. "
        "Put what must come first into the key and its sort order.",
        [
            (Variation(ties=ties, seed=seed), f"with ties {ties}")
            for seed, ties in enumerate(["reversed", "shuffled", "shuffled"])
        ],
    )
    yield (
        "The result depends on the number of reducers: the partitioner splits a group between "
        "them, or the reducer carries state between groups. If the job needs one reducer, fix "
        "that in the job: Job(reduces=1), or -numReduceTasks 1.",
        [(Variation(reduces=reduces), f"with {reduces} reducers") for reduces in counts],
    )
    passes = [
        (Variation(combiner_passes=1), "with one combiner pass"),
        (Variation(combiner_passes=1, in_pieces=True), "with the combiner run on several spills"),
        (Variation(combiner_passes=3, in_pieces=True, seed=1), "with three combiner passes"),
        (Variation(maps=2, combiner_passes=1), "with the combiner run in 2 maps"),
        (Variation(maps=5, combiner_passes=2), "with the combiner run twice in 5 maps"),
    ]
    yield (
        "The combiner changes the answer. It may run any number of times, on any share of a key's "
        "values, so it must be associative: a sum is, a mean is not (combine sums and counts).",
        passes if combines else [],
    )


class Checker:
    """`work` runs the job's stages on `runner`, each as the function that it is given varies it.

    `fixed` says whose reducer count must stay.
    """

    def __init__(
        self,
        runner: Runner,
        work: Callable[[Callable[[Stage], Stage]], list[Path]],
        fixed: Sequence[bool],
        resplit: bool = True,
    ) -> None:
        self._runner, self._work, self._fixed, self._resplit = runner, work, fixed, resplit
        self._sample: list[Piece] | None = None
        self._runs = 0
        self._sampled = self._combines = False
        self._varied: set[str] = set()
        self._untested: dict[str, None] = {}

    def _sample_of(self, sources: list[Source]) -> list[Piece]:
        if self._sample is None:
            self._sample = sample_of(sources, SAMPLE_BYTES)
            self._sampled = self._sample != as_pieces(sources)
        return self._sample

    def _splits(self, stage: Stage, number: int, maps: int) -> list[Split]:
        sources = list(dict.fromkeys(piece.source for split in stage.splits for piece in split))
        pieces = as_pieces(sources) if number else self._sample_of(sources)
        if not self._resplit:
            ends = {piece.source.name: piece.end for piece in pieces}
            return [s for s in stage.splits if s[0].start < ends.get(s[0].source.name, 0)]
        splits = plan_splits(list(map(divisible, pieces)), maps)
        is_cut = sum(map(len, splits)) > len(pieces)
        files_are_records = all(isinstance(source, WholeFileSource) for source in sources)
        if not number and (is_cut or (files_are_records and sum(map(bool, splits)) > 1)):
            self._varied.add(_SPLITS)
        return splits

    def _note(self, stage: Stage, number: int, variation: Variation) -> None:
        """Keep account of what a run really varies, so that the verdict claims no more."""
        if not stage.reduces:
            return
        self._combines |= stage.program.combines
        if variation.ties != "kept":
            self._varied.add(_TIES)
        if variation.combiner_passes and stage.program.combines:
            self._varied.add(_PASSES)
        if self._fixed[number]:
            whose = f"stage {number + 1}'s" if len(self._fixed) > 1 else "the job's"
            self._untested[f"other reducer counts, as {whose} is fixed at {stage.reduces}"] = None
        elif variation.reduces > 1:
            self._varied.add(_COUNTS)

    def _rows(self, variation: Variation) -> list[Any]:
        numbers = count()

        def vary(stage: Stage) -> Stage:
            number = next(numbers)
            splits = self._splits(stage, number, variation.maps)
            stays = self._fixed[number] or not stage.reduces
            reduces = stage.reduces if stays else variation.reduces
            laws = variation.test_laws and ([reduces] if stays else variation.test_laws)
            self._note(stage, number, variation)
            program = VariedProgram(
                stage.program, stage.ordering, replace(variation, test_laws=laws)
            )
            return replace(
                stage, program=program, splits=splits, reduces=reduces, output=RowFiles()
            )

        self._runs += 1
        return [row for column in read_rows(self._work(vary)) for row in column.tolist()]

    def _example(self, usual: list[Any], trials: list[Trial]) -> str | None:
        for variation, how in trials:
            try:
                if difference := _difference(usual, self._rows(variation), how):
                    return difference
            except JobError as error:
                return f"  {how}, the job fails: {error}"
        return None

    def _works(self, variation: Variation) -> bool:
        try:
            self._rows(variation)
        except JobError:
            return False
        return True

    def check(self, reducer_counts: Sequence[int]) -> CheckResult:
        try:
            usual = self._rows(Variation(test_laws=[1, *reducer_counts]))
        except JobError as error:
            if str(error).startswith(LAW_BROKEN):
                raise CheckFailed(str(error).removeprefix(LAW_BROKEN)) from None
            if str(error).startswith(COMBINER_REFUSED):
                raise CheckFailed(f"T{str(error)[1:]}") from None
            needs_combiner = self._combines and self._works(Variation(combiner_passes=1))
            if needs_combiner:
                cause = "The job fails unless the combiner runs, and a cluster may skip it."
                raise CheckFailed(f"{cause}\n{error}") from None
            raise
        first = next(e for e in self._runner.history.events if e["event"] == "stage_ended")
        records = first["counters"]["MAP_INPUT_RECORDS"]
        if not records:
            raise UsageError("the input has no records, so there is nothing to check")
        if example := self._example(usual, [(Variation(), "in a second run")]):
            raise CheckFailed(f"The job gives other rows each time that it runs.\n{example}")
        findings: list[str] = []
        for cause, trials in _trials(reducer_counts, self._combines):
            # Once more maps are known to change the result, they can show nothing else.
            useful = [trial for trial in trials if not findings or trial[0].maps == 1]
            if example := self._example(usual, useful):
                findings.append(f"{cause}\n{example}")
        if findings:
            raise CheckFailed("\n".join(findings))
        if not usual:
            raise UsageError(
                f"the job gave no rows for the {records:,} records that were read, so there is "
                "nothing to compare. Give an input whose start leads to some output."
            )
        varied = tuple(name for name in (_SPLITS, _TIES, _COUNTS, _PASSES) if name in self._varied)
        return CheckResult(
            self._runs, records, self._sampled, varied, (*self._gaps(reducer_counts),)
        )

    def _gaps(self, reducer_counts: Sequence[int]) -> Iterator[str]:
        if not self._resplit:
            yield "other splits, as the input format fixes them"
        elif _SPLITS not in self._varied:
            yield "other splits, as no file or list of this input can be cut"
        yield from self._untested
        if _COUNTS in self._varied and len(reducer_counts) == 1:
            yield f"reducer counts other than 1 and the job's {reducer_counts[0]}"


@without_engine_frames
def check(job: Pipeline, input: Any, **options: Any) -> CheckResult:
    """Raise CheckFailed, an AssertionError, if the job could give other rows on a cluster.

    `input` is a path, an iterable of records, or a dict of those for a join.
    """
    refuse_unknown(options, Options, Formats)
    return check_inputs(job, Inputs(input, job.jobs[0].program.mappers, paths=None), options)


def check_inputs(job: Pipeline, inputs: Inputs, options: Mapping[str, Any]) -> CheckResult:
    settings = updated(Options(), options)
    fixed = [stage.reduces is not None for stage in job.jobs]
    fixed[-1] |= settings.reduces == 1
    counts = [] if all(fixed) else sorted({*REDUCER_COUNTS, max(2, settings.reduces or 2)})
    with start_run(job.name or "job", settings, None, (), keep_history=False) as runner:
        work = partial(job.run_stages, runner, inputs, options, RowFiles(), False)
        return Checker(runner, work, fixed).check(counts)
