"""Fast paths begin at hundreds of records. Shrunk, their thresholds let sixty records take them."""

from contextlib import ExitStack, contextmanager
from unittest import mock

LOW = {
    "functions.compile.collector._CALLS_BEFORE_INLINING": 3,
    "functions.compile.collector._MAX_STEP": 4,
    "columns.scalars._LONG_TEXT": 1,
    "functions.group_calls._GROUPS_WORTH_A_PROOF": 1,
    "functions.group_calls._ROWS_PER_LOOKUP": 2,
    "functions.program._SMALL_INPUT": 1,
    "shuffle.bundling._LEAST_MEAN_BUNDLE": 2,
    "shuffle.sorting.as_integers._SMALL": 2,
    "shuffle.sorting.word_sort._GLANCE": 2,
}
LOWEST = {
    **LOW,
    "shuffle.bundling._LEAST_MEAN_BUNDLE": 1,
    "shuffle.sorting.as_integers._COLLISIONS_IF_REPETITIVE": 0,
}
FAST_PATHS = {
    "inlined mapper",
    "inlined reducer",
    "sums in bulk",
    "unwatched values",
    "word sorting",
    "coded strings",
    "bundles",
}


@contextmanager
def shrunk(level):
    with ExitStack() as patches:
        for name, value in {None: {}, "low": LOW, "lowest": LOWEST}[level].items():
            patches.enter_context(mock.patch(f"localmr.{name}", value))
        yield
