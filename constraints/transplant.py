"""Move a constraint to a task with other inputs, matching them by name."""

from dataclasses import replace

import torch
from torch import nn

from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces


def transplant(source: Constraint, spaces: Spaces) -> Constraint:
    """The same function of the same named inputs, which takes the observations and actions of `spaces`."""
    if spaces == source.spaces and (spaces.dt == source.spaces.dt or not isinstance(source, Rule)):
        return source
    if missing := [name for name in source.inputs if name not in spaces.input_names]:
        raise InputError(
            f"the constraint uses {', '.join(missing)}, which the target task lacks. "
            f"Choose another --task: this one has {', '.join(spaces.input_names)}."
        )
    if isinstance(source, Rule):
        return source.on(spaces)
    assert isinstance(source, ConstraintModel)
    if source.spaces.levels or spaces.levels:
        raise InputError(
            "a constraint with discrete inputs fits only a task with the same ones, "
            "such as a grid of the same size and moves. Choose another --task."
        )
    units = dict(zip(source.spaces.input_names, source.spaces.units, strict=False))
    spaces = replace(spaces, double=source.spaces.double)
    spaces = replace(spaces, units=tuple(units.get(name, (0.0, 1.0)) for name in spaces.input_names) if units else ())
    with torch.random.fork_rng(devices=[]):
        target = type(source)(spaces, source.settings)
    old, new = ([one.input_names.index(name) for name in source.inputs] for one in (source.spaces, spaces))
    count, learned, state = len(source.columns), source.state_dict(), target.state_dict()
    # A limit hides every other input from the network, so only these parts depend on where an input stands.
    first_layer = next(f"{name}.weight" for name, part in source.named_modules() if isinstance(part, nn.Linear))
    for name in ("centre", "spread", first_layer):
        state[name][..., new] = learned.pop(name)[..., old]
    state["limits"][:count, new] = learned.pop("limits")[:count, old]
    for name in ("thresholds", "margins"):
        state[name][:count] = learned.pop(name)[:count]
    target.load_state_dict(state | learned)
    return target
