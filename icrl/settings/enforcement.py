"""How an agent is held to its cost: by termination, by a Lagrange multiplier alone, or by a fixed penalty.

Each kind of enforcement implies values for several other settings. This module says which.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.settings import catalog
from icrl.settings.schema import MultiplierSettings, Settings

IMPLIED: dict[str, dict[str, Any]] = {
    "termination": {"termination.enabled": True, "violation_rate": None},
    "multiplier": {
        "termination.enabled": False,
        # Abandoning an episode that is stuck in violation would hide a part of the cost that the budget is for.
        "termination.restart_stuck": False,
        "ppo.bounds_weight": 1.0,
        "multiplier.kind": "relative",
        "multiplier.initial": 1.0,
        "multiplier.learning_rate": 0.15,
        "multiplier.proportional": 6.0,
        "multiplier.maximum": 1000.0,
    },
    "penalty": {"termination.enabled": False, "violation_rate": None},
}
# An episode that has violated adds nothing more to a violation rate, so it may be restarted.
IMPLIED_BY_RATE = {"enforcement": "multiplier", "termination.restart_stuck": True}
# A key that begins with one of these says how the cost is to be enforced.
ENFORCEMENT_KEYS = ("enforcement", "violation_rate", "termination.enabled", "multiplier.")


def pays_penalty(settings: Settings) -> bool:
    return settings.enforcement == "penalty" or catalog.method(settings.method).fixed_weight


def implied_by_inherited(inherited: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings that go with the enforcement of an earlier run."""
    implied = IMPLIED.get(inherited.get("enforcement", ""), {})
    return implied if inherited.get("violation_rate") is None else implied | IMPLIED_BY_RATE


def implied_by_request(settings: Settings, requested: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings that go with the keys that the user has just set. They replace inherited ones."""
    kind = requested.get("enforcement")
    has_rate = requested.get("violation_rate") is not None
    has_budget = _requests_budget(settings, requested)
    sets_termination = "termination.enabled" in requested
    # Termination would keep the agent from using either a rate or a budget.
    needs_multiplier = has_rate or (has_budget and not sets_termination and not pays_penalty(settings))
    if kind is None and needs_multiplier:
        kind = "multiplier"

    in_force = kind or settings.enforcement
    if in_force and sets_termination and settings.termination.enabled != (in_force == "termination"):
        raise InputError(f"'termination.enabled' contradicts enforcement by {in_force}. Set `enforcement` alone.")
    if kind is None:
        return {}
    if catalog.method(settings.method).fixed_weight and kind != "penalty":
        raise InputError(f"method '{settings.method}' pays a fixed penalty. Leave out enforcement and violation_rate.")
    if has_rate and kind != "multiplier":
        raise InputError(f"only a multiplier meets a violation rate. Leave out enforcement={kind}.")

    implied = dict(IMPLIED[kind])
    if has_rate:
        implied |= IMPLIED_BY_RATE
    elif has_budget:
        implied["violation_rate"] = None
    return implied | dict(requested) | {"enforcement": kind}


def implied_by_task(aim: Mapping[str, Any], settings: Settings, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Give the defaults for a task whose `aim` is a violation rate, unless another enforcement has been `chosen`."""
    method = catalog.method(settings.method)
    has_multiplier = settings.agent in ("ppo-lag", "dlpo") and not method.fixed_weight and method.cost != "none"
    is_chosen = any(key.startswith(ENFORCEMENT_KEYS) for key in chosen)
    if not aim or not has_multiplier or is_chosen:
        return {}
    return IMPLIED["multiplier"] | IMPLIED_BY_RATE | dict(aim)


def _requests_budget(settings: Settings, requested: Mapping[str, Any]) -> bool:
    """Whether the user has just allowed the agent some cost, which the multiplier then has to meter."""
    if "multiplier.budget" in requested and np.max(settings.multiplier.budget) > MultiplierSettings().budget:
        return True
    # A rule counts its own budget. Only a network leaves that to the multiplier.
    return "constraint.soft" in requested and settings.constraint.soft and bool(catalog.method(settings.method).model)
