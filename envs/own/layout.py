"""Gymnasium's spaces as rows of named numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces, input_name, numbered_names, part_names
from icrl.core.types import Array


def spaces_of(observation_space: Space, action_space: Space) -> tuple[Spaces, Array]:
    """Also the lowest observations that the space allows, and the highest."""
    keyed = observation_space.spaces if isinstance(observation_space, Dict) else {None: observation_space}
    pieces = [_simple(space, "observation" if key is None else f"observation '{key}'") for key, space in keyed.items()]
    action = _simple(action_space, "action")
    if isinstance(action, Box) and not (action.is_bounded() and action.dtype.kind == "f"):
        raise InputError(f"its action space is {action}. Give a Box of floats with finite bounds, or Discrete.")
    columns = np.concatenate([_columns(piece) for piece in (*pieces, action)], axis=1)
    lows, highs, levels = columns
    parts = tuple((key, piece.shape or ()) for key, piece in zip(keyed, pieces, strict=True))
    seen, firsts = len(lows) - _columns(action).shape[1], np.where(levels > 0, lows, 0)
    if not seen:
        raise InputError("its observation is empty. Give it at least one number.")
    spaces = Spaces(
        part_names(parts),
        numbered_names("action", len(lows) - seen),
        levels=tuple(levels.astype(int).tolist()) if levels.any() else (),
        firsts=tuple(firsts.astype(int).tolist()) if firsts.any() else (),
        action_ranges=() if levels[-1] else tuple(zip(lows[seen:].tolist(), highs[seen:].tolist(), strict=True)),
        parts=parts,
        action_shape=action.shape if isinstance(action, Box) else (),
    )
    return spaces, columns[:2, :seen]


def renamed(spaces: Spaces, observation_names: Sequence[str] | None, action_names: Sequence[str] | None) -> Spaces:
    for key, names in (("observation_names", observation_names), ("action_names", action_names)):
        if names is None:
            continue
        if len(names) != len(getattr(spaces, key)):
            raise InputError(
                f"'{key}' has {len(names)} names for {len(getattr(spaces, key))} numbers. Give one for each."
            )
        spaces = replace(spaces, **{key: tuple(map(input_name, names))})  # type: ignore[arg-type]
    name, count = Counter(spaces.input_names).most_common(1)[0]
    if count > 1 or "" in spaces.input_names:
        raise InputError(f"two inputs are named '{name}', or one has no name. Set env.observation_names.")
    return spaces


def _simple(space: Space, what: str) -> Box | Discrete:
    if not isinstance(space, Box | Discrete):
        raise InputError(
            f"its {what} space is a {type(space).__name__}. Give a Box or Discrete, or for observations "
            "a Dict of those. gymnasium.wrappers.FlattenObservation turns most others into a Box."
        )
    if np.prod(space.shape or ()) > MAX_WIDTH:
        raise InputError(f"its {what} has shape {space.shape}, over the limit of {MAX_WIDTH:,} numbers. Use fewer.")
    return space


def _columns(space: Box | Discrete) -> Array:
    """Three rows: the lowest values, the highest, and how many there are of a discrete one."""
    if isinstance(space, Discrete):
        return np.array([[space.start], [space.start + space.n - 1], [space.n]], float)
    return np.array([space.low.ravel(), space.high.ravel(), np.zeros(space.low.size)], float)
