"""The options of `icrl solve`. Each is a flag, and an argument of `icrl.solve`."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from icrl.core.errors import InputError, unknown
from icrl.settings.fields import Count, Level, NonNegative, Positive, Real, Section, Share, Whole


class SolveSettings(Section):
    """The docstring of each field is its flag's help."""

    method: Literal["icrl", "irc", "oracle"] = "icrl"
    """icrl learns bans, irc a reward correction, and oracle is given the true cost"""
    slip: Share | None = None
    """probability of a random move in the source (default: the grid's)"""
    target_slip: Share | None = None
    """the same in the target"""
    reward_scale: Annotated[Real, Field(ge=1e-3, le=1e6)] | None = None
    """the target's reward over the source's (default: the grid's)"""
    discount: Annotated[Real, Field(ge=0.1, le=0.9999)] | None = None
    """of rewards and costs (default: the grid's)"""
    samples: Annotated[Count, Field(le=10**15)] = 10**9
    """most samples of each state and action"""
    accuracy: Positive = 0.1
    """stop sampling when the paper's bound on the error reaches this"""
    significance: Level = 0.1
    """probability that the bound fails"""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """seeds the samples"""
    fine: Annotated[NonNegative, Field(le=1e6)] | None = None
    """irc: on every action that the expert never takes; 0 for a tight correction (default: 0.6 of the reward)"""
    budget: NonNegative = 0.0
    """icrl and oracle: discounted cost allowed; 0 is a hard constraint"""
    count_slips: bool = False
    """oracle: the budget also covers entries by a slip"""


ONLY_FOR = {"fine": ("irc",), "budget": ("icrl", "oracle"), "count_slips": ("oracle",)}


def solve_settings(options: dict[str, Any]) -> SolveSettings:
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - SolveSettings.model_fields.keys():
        raise unknown("option", key, SolveSettings.model_fields)
    try:
        settings = SolveSettings.model_validate(given | {"method": str(given.get("method", "icrl")).strip().lower()})
    except ValidationError as error:
        fault = error.errors()[0]
        rule = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"bad value {fault['input']!r} for '{fault['loc'][0]}'. {rule}.") from None
    for key, methods in ONLY_FOR.items():
        if getattr(settings, key) != SolveSettings.model_fields[key].default and settings.method not in methods:
            raise InputError(f"'{key}' is for --method {' or '.join(methods)}. Leave it out.")
    return settings
