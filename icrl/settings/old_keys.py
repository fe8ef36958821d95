"""Keys that a release took. Each is still read: under its new name, or with a warning that it no longer acts."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from icrl.core.errors import InputWarning

RENAMED = {
    "mends": "refinements",
    "safeguards.survival": "termination.enabled",
    "safeguards.restart_stuck": "termination.restart_stuck",
    "safeguards.imitate": "cloning.enabled",
    "safeguards.imitation_pull": "cloning.coefficient",
}
RETIRED = {
    f"safeguards.{name}"
    for name in (
        *("explore", "explore_share", "least_explore_share", "stop_when_settled", "paying_steps", "demand_proof"),
        *("input_share", "joint_share", "provisional_share", "states_first", "classify_first", "corridor"),
        *("agent_margin", "start_margin", "stuck_steps"),
    )
}


def current(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that act, by today's names."""
    return {RENAMED.get(key, key): value for key, value in flat.items() if key not in RETIRED}


def warn_of_retired(keys: Iterable[str]) -> None:
    if found := sorted(RETIRED.intersection(keys)):
        # From this line whoever calls, so that Python shows it once.
        message = f"These settings no longer act, since one set of defaults serves every task: {', '.join(found)}."
        warnings.warn(message, InputWarning, stacklevel=1)
