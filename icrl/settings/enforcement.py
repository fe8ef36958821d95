"""How an agent is held to its cost: by termination, by a multiplier alone, or by a fixed penalty."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.settings import catalog
from icrl.settings.schema import MultiplierSettings, Settings

# Abandoning an episode that is stuck in violation would hide a part of the cost that the budget is for.
IMPLIED: dict[str, dict[str, Any]] = {
    "termination": {"termination.enabled": True, "violation_rate": None},
    "multiplier": {"termination.enabled": False, "termination.restart_stuck": False, "ppo.bounds_weight": 1.0}
    | {"multiplier.kind": "relative", "multiplier.initial": 1.0}
    | {"multiplier.learning_rate": 0.15, "multiplier.proportional": 6.0, "multiplier.maximum": 1000.0},
    "penalty": {"termination.enabled": False, "violation_rate": None},
}
# An episode that has violated has nothing more to add to a rate.
FOR_A_RATE = {"enforcement": "multiplier", "termination.restart_stuck": True}
CHOICES = ("enforcement", "violation_rate", "termination.enabled", "multiplier.")


def pays_penalty(settings: Settings) -> bool:
    return settings.enforcement == "penalty" or catalog.method(settings.method).fixed_weight


def of_way(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that go with the enforcement that these name."""
    return IMPLIED.get(flat.get("enforcement", ""), {}) | ({} if flat.get("violation_rate") is None else FOR_A_RATE)


def implied(named: Settings, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that go with what a user has `asked` for just now, and that replace inherited ones."""
    way, has_rate = asked.get("enforcement"), asked.get("violation_rate") is not None
    has_budget = "multiplier.budget" in asked and np.max(named.multiplier.budget) > MultiplierSettings().budget
    # A rule counts its own budget, and only a network leaves that to the multiplier.
    has_budget |= "constraint.soft" in asked and named.constraint.soft and bool(catalog.method(named.method).model)
    # Termination would override either.
    if way is None and (has_rate or (has_budget and "termination.enabled" not in asked and not pays_penalty(named))):
        way = "multiplier"
    held = way or named.enforcement
    if held and "termination.enabled" in asked and named.termination.enabled != (held == "termination"):
        raise InputError(f"'termination.enabled' contradicts enforcement by {held}. Set `enforcement` alone.")
    if way is None:
        return {}
    if catalog.method(named.method).fixed_weight and way != "penalty":
        raise InputError(f"method '{named.method}' pays a fixed penalty. Leave out enforcement and violation_rate.")
    if has_rate and way != "multiplier":
        raise InputError(f"only a multiplier meets a violation rate. Leave out enforcement={way}.")
    rate = FOR_A_RATE if has_rate else {"violation_rate": None} if has_budget else {}
    return IMPLIED[way] | rate | dict(asked) | {"enforcement": way}


def for_task(aim: Mapping[str, Any], named: Settings, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults for a task's own `aim`, a violation rate. A method's, a preset's or the user's choice wins."""
    method = catalog.method(named.method)
    is_open = not (method.fixed_weight or method.cost == "none" or any(key.startswith(CHOICES) for key in chosen))
    if not aim or not is_open or named.agent not in ("ppo-lag", "dlpo"):
        return {}
    return IMPLIED["multiplier"] | FOR_A_RATE | dict(aim)
