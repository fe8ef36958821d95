"""Compare units as logs write them. Only a clock's unit is converted: where any others differ, the log is refused."""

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
    """Compare two units. Spaces and letter case make no difference, except between milli and mega, as in mW and MW."""
    first, second = _plain(first), _plain(second)
    has_same_capitalised_base = first[1:] == second[1:] and first[1:] != first[1:].lower()
    is_milli_and_mega = {first[:1], second[:1]} == {"m", "M"} and has_same_capitalised_base
    return first.lower() == second.lower() and not is_milli_and_mega


def _plain(unit: str) -> str:
    return re.sub(r"[\s^]", "", unit).replace("°", "deg").replace("²", "2").replace("³", "3")


def check_units(found: Mapping[str, str], expected: Mapping[str, str], other: str) -> None:
    """Refuse an input whose unit differs from that of `other`. A unit that only one side states is not checked."""
    for name, unit in found.items():
        if name in expected and not is_same_unit(unit, expected[name]):
            raise InputError(
                f"has {name} in {unit!r}, and {other} has it in {expected[name]!r}. Convert one to the other's unit."
            )
