"""Units as a log writes them. None is converted but the clock's: where two differ, the log is refused."""

import re
from collections.abc import Mapping

from icrl.core.errors import InputError

STEPS = "steps"  # the unit of a clock that only counts
SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86_400.0),
}


def is_same_unit(first: str, second: str) -> bool:
    """Spaces and letter case make no difference, but for that between milli and mega, as in mW and MW."""
    first, second = (
        re.sub(r"[\s^]", "", one).replace("°", "deg").replace("²", "2").replace("³", "3") for one in (first, second)
    )
    is_other_prefix = {first[:1], second[:1]} == {"m", "M"} and first[1:] == second[1:] != first[1:].lower()
    return first.lower() == second.lower() and not is_other_prefix


def check_units(found: Mapping[str, str], expected: Mapping[str, str], other: str) -> None:
    """A unit that only one side states cannot differ."""
    for name, unit in found.items():
        if name in expected and not is_same_unit(unit, expected[name]):
            raise InputError(
                f"has {name} in {unit!r}, and {other} has it in {expected[name]!r}. Convert one to the other's unit."
            )
