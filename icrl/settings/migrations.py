"""Bring the settings that format version 1 stored into today's form. `icrl.runs.migrations` has all other files."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from icrl.core.errors import InputError, InputWarning
from icrl.core.spaces import input_name, symbol
from icrl.language.reading import parse_rule

RENAMED_KEYS = {
    "mends": "refinements",
    "safeguards.survival": "termination.enabled",
    "safeguards.restart_stuck": "termination.restart_stuck",
    "safeguards.imitate": "cloning.enabled",
    "safeguards.imitation_pull": "cloning.coefficient",
}
RETIRED_KEYS = {
    "safeguards.agent_margin",
    "safeguards.classify_first",
    "safeguards.corridor",
    "safeguards.demand_proof",
    "safeguards.explore",
    "safeguards.explore_share",
    "safeguards.input_share",
    "safeguards.joint_share",
    "safeguards.least_explore_share",
    "safeguards.paying_steps",
    "safeguards.provisional_share",
    "safeguards.start_margin",
    "safeguards.states_first",
    "safeguards.stop_when_settled",
    "safeguards.stuck_steps",
}
BOUND = re.compile(r"([^<>=]+)(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")  # such as `Gap (m) < 2`


def with_todays_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings of a run, a checkpoint or a study's trial by today's keys, without the retired ones."""
    current = {RENAMED_KEYS.get(key, key): value for key, value in _dotted(stored).items() if key not in RETIRED_KEYS}
    if isinstance(current.get("known_costs"), list):
        current["known_costs"] = [_known_cost(str(cost)) for cost in current["known_costs"]]
    return current


def warn_of_retired_keys(stored: Mapping[str, Any]) -> None:
    """Say that stored settings which have since been retired are left out."""
    if retired := sorted(RETIRED_KEYS.intersection(_dotted(stored))):
        message = f"These settings no longer act, since one set of defaults serves every task: {', '.join(retired)}."
        warnings.warn(message, InputWarning, stacklevel=1)  # from this line whoever calls, so Python shows it once


def _dotted(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Write out the section `safeguards` as dotted keys. It is the only section whose keys have changed."""
    dotted = dict(stored)
    if isinstance(dotted.get("safeguards"), Mapping):
        section = dotted.pop("safeguards")
        dotted |= {f"safeguards.{name}": value for name, value in section.items()}
    return dotted


def _known_cost(stored: str) -> str:
    """Version 1 had only bounds joined by `and`, and took a name with spaces or a unit, as a log's header has it."""
    with suppress(InputError):
        parse_rule(stored)
        return stored
    bounds = [BOUND.fullmatch(part) for part in re.split(r"\s+and\s+", stored.lower())]
    if not all(bounds):
        return stored
    parts = [bound.groups() for bound in bounds if bound]
    return " and ".join(f"{symbol(input_name(name))} {comparison} {number}" for name, comparison, number in parts)
