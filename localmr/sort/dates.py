"""Cells as moments in time, in the usual spellings. One without a zone counts as UTC."""

from __future__ import annotations

import functools
import re
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Numbers
from localmr.columns.scalars import EPOCH, FLOAT, INT

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2}
_ZONE_HOURS |= {f"{zone}st": -5 - at for at, zone in enumerate("ecmp")}
_ZONE_HOURS |= {f"{zone}dt": -4 - at for at, zone in enumerate("ecmp")}
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d{1,12})?))? *"
    rf"(?:(?P<half>[ap])\.?m\.?)? *(?P<zone_name>{'|'.join(_ZONE_HOURS)})?"
    r"(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_SPELLINGS = [
    rf"(?i){_WEEKDAY}(?:{day})(?:(?:t|:|,?[ \u202f]+){_TIME})?"
    for day in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}",
        rf"{_DAY}[-/ ]*{_NAME}[-/, ]*{_YEAR}",
        rf"{_NAME}[-/ ]*{_DAY}[-/, ]+{_YEAR}",
        rf"{_NAME}[-/, ]*(?P<year>\d{{4}})",
        rf"{_NAME} ?'(?P<year>\d\d)",
        rf"{_NAME}(?:-(?P<either>\d\d)|[- ]{_DAY})",
        rf"(?:(?P<either>\d\d)-|{_DAY}[- ]){_NAME}",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)",
        r"(?P<month>\d\d?)/(?P<year>\d{4})",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
] + [
    rf"(?i){_WEEKDAY}{_NAME} +{_DAY} {_TIME} *(?P<year>\d{{4}})",
    "(?i)" + _TIME.replace(r"\d\d?", r"\d{1,6}", 1),
]
_DURATION = r"(?:(\d{1,6}):(?=[0-5]\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d{1,12})?)"
_LEAP_YEAR = "2000"


def _day_number(parts: dict[str, str], order: str) -> int:
    if "either" in parts:
        if order not in ("my", "md"):
            raise ValueError
        parts["year" if order == "my" else "day"] = parts["either"]
    # A day without a year cannot be compared with one that has it.
    if (order == "md") != ("name" in parts and "year" not in parts):
        raise ValueError
    if order == "md":
        parts["year"] = _LEAP_YEAR
    if "year" not in parts:
        return 0
    year, day, month = int(parts["year"]), int(parts.get("day", 1)), int(parts.get("month", 1))
    if "name" in parts:
        month = _MONTHS.index(parts["name"].lower()) + 1
    elif "first" in parts:
        day, month = int(parts["first"]), int(parts["next"])
        if order == "mdy":
            day, month = month, day
        elif order == "ymd" and len(parts["year"]) == len(parts["first"]) == 2:
            year, day = day, year
        elif order != "dmy":
            raise ValueError
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    return date(year, month, day).toordinal() - EPOCH.toordinal()


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return list(map(re.compile, _SPELLINGS))


def parse_moment(cell: str, order: str) -> Decimal | None:
    """Microseconds since 1970.

    `order` is "dmy", "mdy" or "ymd" for 03/04/20, "my" or "md" for Jan-05, and "minutes" if 38:12
    is minutes and seconds. A date that needs an order other than the given one gives None.
    """
    if order == "minutes":
        if not (span := re.fullmatch(_DURATION, cell.strip())):
            return None
        minutes = int(span[1] or 0) * 60 + int(span[2])
        return (minutes * 60 + Decimal(span[3].replace(",", "."))) * 10**6
    patterns = _patterns() if re.search(r"\d", cell) else []
    found = next(filter(None, (pattern.fullmatch(cell.strip()) for pattern in patterns)), None)
    if found is None:
        return None
    parts = {name: text for name, text in found.groupdict().items() if text}
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "p")
    zone = parts.get("zone", "+0")
    offset = int(zone) * 60 + int(zone[0] + parts.get("zone_minutes", "0"))
    offset += 60 * _ZONE_HOURS[parts.get("zone_name", "z").lower()]
    try:
        minutes = (_day_number(parts, order) * 24 + hour) * 60 + int(parts.get("minute", 0))
    except ValueError:
        return None
    return ((minutes - offset) * 60 + Decimal(parts.get("second", "0").replace(",", "."))) * 10**6


def iso_key(array: pa.Array, descending: bool) -> list[Column] | None:
    """The key of cells that all hold ISO dates, found without Python."""
    for zone in (None, "UTC"):
        try:
            moments = pc.cast(array.view(pa.large_string()), pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
        micros = arrow.to_numpy(moments, np.int64) * (-1 if descending else 1)
        nearest = micros.astype(np.float64)
        return [Numbers(FLOAT, nearest), Numbers(INT, micros - nearest.astype(np.int64))]
    return None
