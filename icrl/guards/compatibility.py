"""Check that a shield suits an environment in its inputs, its actions and its clock.

`whose` names that environment in an error.
"""

from icrl.constraints.constraint import Constraint
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.guards.action_set import ActionSet
from icrl.guards.matching import match_inputs
from icrl.guards.shield import Shield


def columns_in(spaces: Spaces, constraint: Constraint, whose: str) -> list[int]:
    """Where each input of the run stands in `spaces`. A shield looks ahead, so it needs more than the rule's inputs."""
    ours = constraint.spaces
    match_inputs(ours, spaces, constraint.inputs, whose)  # a missing input of the rule has an error of its own
    found = match_inputs(ours, spaces, ours.input_names, whose, "the shield needs to look ahead")
    for name, column in found.items():
        is_their_observation = column < spaces.observation_size
        if is_their_observation != (name in ours.observation_names):
            actions = ", ".join(ours.action_names)
            raise InputError(f"{whose} has other actions than the run's {actions}. Check --action.")
    return [found[name] for name in ours.input_names]


def action_set_in(spaces: Spaces, shield: Shield, whose: str) -> ActionSet:
    """Those of the shield's actions that an environment with these `spaces` takes."""
    offered = ActionSet.of(spaces)
    action_columns = columns_in(spaces, shield.constraint, whose)[shield.spaces.observation_size :]
    by_name = {spaces.input_names[column]: offered[column - spaces.observation_size] for column in action_columns}
    return shield.action_set.intersection(by_name, whose)


def on_clock(shield: Shield, dt: float | None, whose: str) -> Shield:
    """The shield for steps of `dt` seconds, or of no stated duration."""
    adapter = shield.adapter.on_clock(shield.spaces.dt, dt, whose)
    return shield if adapter is shield.adapter else Shield(shield.parts._replace(adapter=adapter), shield.about)
