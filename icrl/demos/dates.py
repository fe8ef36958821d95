"""Convert dates and times to seconds. Each spelling of a date is tried on the whole column, and only one may fit."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos import cells
from icrl.demos.table import Table

DAY = 86_400
COMPACT = (1990e10, 2100e10)  # as in 20260314083000, which no count since 1970 comes near
TIME_OF_DAY = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?: ?(?:[+-]\d\d:?\d\d|Z|UTC|GMT))?"
WEEKDAY = r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*"
# Each spelling, with a dash for any separator, and its `--date-order`. That is None where nothing is ambiguous.
SPELLINGS = {
    **dict.fromkeys(("%Y-%m-%d", "%Y%m%d", "%Y-%b-%d", "%d-%b-%Y", "%d-%B-%Y", "%d%b%Y", "%d-%b-%y"), None),
    **dict.fromkeys(("%b-%d-%Y", "%B-%d-%Y", "%b-%d-%y"), None),
    **{"%d-%m-%Y": "dmy", "%d-%m-%y": "dmy", "%m-%d-%Y": "mdy", "%m-%d-%y": "mdy", "%y-%m-%d": "ymd"},
}


class AmbiguousDatesError(InputError):
    """A column's dates can be read in two ways."""


def seconds(table: Table, name: str, order: str | None) -> Array | None:
    """Return a column's dates as seconds since 1970, and its times of day as seconds since midnight.

    Numbers pass as they are, and any other cell is NaN.
    """
    values = table.columns[name]
    if values.ndim > 1:
        return None
    if values.dtype.kind in "if" and COMPACT[0] < values.min() and values.max() < COMPACT[1]:
        return _since_1970(pd.to_datetime(values.astype(np.int64).astype(str), format="%Y%m%d%H%M%S", errors="coerce"))
    if values.dtype != object:
        return _since_1970(values) if values.dtype.kind == "M" else values.astype(float)
    if not is_dated(values):
        return cells.parsed(values, set())
    texts = pd.Series(values).astype("str")
    if texts.str.match(r"\d{4}-\d\d-\d\d|\d{8}T|$").all():
        moments = _since_1970(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
        if np.array_equal(np.isnan(moments), values == ""):
            return moments
    texts = texts.str.upper()
    codes, days = cells.factorised(texts.str.replace(f"T?{TIME_OF_DAY}", " ", regex=True))
    in_arrow = texts.astype(pd.ArrowDtype(pa.string()))  # on which pandas extracts without a loop in Python
    times = _times_of_day(in_arrow.str.extract(f"(?P<time>{TIME_OF_DAY})")["time"], any(days))
    if not any(days):
        known = np.isfinite(times)
        times[known] = np.unwrap(times[known], period=DAY)
        return times
    return _days(table, name, pd.Series(days).astype("str"), order)[codes] + times


def is_dated(values: Array) -> bool:
    """Return whether a clock is written as dates or times of day, and not as numbers."""
    return values.dtype.kind == "M" or (values.dtype == object and cells.parsed(values[:100], set()) is None)


def is_time_of_day(values: Array) -> bool:
    if values.dtype != object:
        return False
    return bool(pd.Series(values[:100]).astype("str").str.fullmatch(f"(?i){TIME_OF_DAY}|").all())


def _since_1970(moments: Any) -> Array:
    instants = pd.DatetimeIndex(moments).tz_localize(None).to_numpy()  # those that have a zone are in UTC
    return (instants - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _times_of_day(times: pd.Series, has_days: bool) -> Array:
    """Return the seconds since midnight. A date without a time is at midnight. Without dates, hours may pass 24."""
    codes, texts = cells.factorised(times.str.replace(",", ".").str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True))
    distinct = pd.Series(texts).astype("str")
    if has_days or distinct.str.contains("[^0-9:.]").any():
        on_one_day = ("1970-01-01 " + distinct).where((distinct != "") | has_days)
        return _since_1970(pd.to_datetime(on_one_day, format="mixed", utc=True, errors="coerce"))[codes]
    return pd.to_timedelta(distinct, errors="coerce").dt.total_seconds().to_numpy()[codes]


def _days(table: Table, name: str, days: pd.Series, order: str | None) -> Array:
    """Return the seconds since 1970 at which these days begin, by the spelling that fits most of them."""
    plain = days.str.replace(WEEKDAY, "", regex=True).str.replace(r"[-/., ]+", "-", regex=True).str.strip("-")
    # Only with dashes does a year of two digits ever come first.
    likely = ("dmy", "mdy", "ymd") if days.str.contains("-").any() else ("dmy", "mdy")
    allowed = (order,) if order else likely
    readings = [
        (own_order, _since_1970(pd.to_datetime(plain, format=spelling, errors="coerce")))
        for spelling, own_order in SPELLINGS.items()
        if own_order is None or own_order in allowed
    ]
    most_read = max(np.isfinite(moments).sum() for _, moments in readings)
    (own_order, first), *others = [one for one in readings if np.isfinite(one[1]).sum() == most_read]
    rivals = [rival for rival, moments in others if not np.array_equal(moments, first, equal_nan=True)]
    if rivals:
        raise AmbiguousDatesError(
            f"'{table.title(name)}' has dates such as {days.iloc[0]!r}, which can be read in two ways. "
            f"Give --date-order {' or --date-order '.join(map(str, [own_order, *rivals]))}."
        )
    table.date_order = None if others else own_order
    return first
