"""Fast paths begin at hundreds of records. Shrunk, their thresholds let sixty records take them."""

import pkgutil
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

LOW = {
    "functions.compile.collector._CALLS_BEFORE_INLINING": 3,
    "functions.compile.collector._MAX_STEP": 4,
    "columns.scalars._LONG_TEXT": 1,
    "functions.group_calls._GROUPS_WORTH_A_PROOF": 1,
    "functions.group_calls._ROWS_PER_LOOKUP": 2,
    "functions.program._RECORDS_WORTH_A_PROOF": 2,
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
    "inlining": "functions.compile.inlining.Inliner.loop",
    "sums in bulk": "functions.program.sums",
    "unwatched values": "functions.calling.reads_values_once",
    "word sorting": "shuffle.sorting.as_integers._push_words",
    "coded strings": "columns.strings.Coded.compacted",
    "bundles": "shuffle.bundling.concat_bundles",
}


@contextmanager
def shrunk(level):
    with ExitStack() as patches:
        for name, value in {None: {}, "low": LOW, "lowest": LOWEST}[level].items():
            patches.enter_context(mock.patch(f"localmr.{name}", value))
        yield


@contextmanager
def paths_taken():
    taken = Counter()

    def counting(name, function):
        def call(*arguments, **keywords):
            taken[name] += 1
            return function(*arguments, **keywords)

        return call

    with ExitStack() as patches:
        for name, place in FAST_PATHS.items():
            function = pkgutil.resolve_name(f"localmr.{place}")
            patches.enter_context(mock.patch(f"localmr.{place}", counting(name, function)))
        yield taken
