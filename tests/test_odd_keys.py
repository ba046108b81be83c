"""Keys whose `==` misleads: those unequal to themselves, and times at a change of the clocks."""

import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from support import as_pair

from localmr import Job


def members(keys, **options):
    job = Job(as_pair, lambda key, rows: [list(rows)])
    return job.collect(list(zip(keys, itertools.count())), engine="inline", **options)


@pytest.mark.parametrize(
    ("early", "late", "missing"),
    [
        (pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02"), pd.NaT),
        (datetime(2024, 1, 1), datetime(2024, 1, 2), pd.NaT),
        (pd.Timedelta(1), pd.Timedelta(2), pd.NaT),
        (np.datetime64("2024-01-01"), np.datetime64("2024-01-02"), np.datetime64("NaT", "D")),
        (1, 2, pd.NA),
        ("a", "b", pd.NA),
    ],
)
@pytest.mark.parametrize("wrap", [lambda key: key, lambda key: ("k", key)])
def test_a_key_that_is_not_equal_to_itself_sorts_last(early, late, missing, wrap):
    keys = list(map(wrap, [late, missing, early, late, early, missing]))
    assert members(keys, maps=2) == [[2, 4], [0, 3], [1, 5]]
    assert sorted(members(keys, maps=3, reduces=3)) == [[0, 3], [1, 5], [2, 4]]


@pytest.mark.parametrize("zone", [ZoneInfo("America/New_York"), tz.gettz("America/New_York")])
@pytest.mark.parametrize("make", [lambda time: time, pd.Timestamp])
def test_times_across_a_clock_change_group_alike_with_any_reducer_count(zone, make):
    start = datetime(2024, 11, 3, 4, tzinfo=UTC)
    times = [make((start + timedelta(minutes=30 * n)).astimezone(zone)) for n in range(8)] * 2
    alone = members(times, maps=1)
    assert all(len(rows) % 2 == 0 for rows in alone)
    assert sorted(members(times, maps=3, reduces=3)) == sorted(alone)
