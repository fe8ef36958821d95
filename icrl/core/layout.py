"""Lay Gymnasium's spaces out as flat rows of named numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import ActionWrapper, ObservationWrapper, wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Part, Path, Spaces, input_name, part_names
from icrl.core.types import Array

VALUE_PRESERVING = (
    wrappers.FlattenObservation,
    wrappers.ReshapeObservation,
    wrappers.DtypeObservation,
    wrappers.ClipAction,
)


def spaces_of(observation_space: Space, action_space: Space) -> tuple[Spaces, Array]:
    """Return the `Spaces` of an environment, and the lowest and the highest observations that it declares."""
    observation_pieces, action_pieces = pieces_of(observation_space, "observation"), pieces_of(action_space, "action")
    for piece in action_pieces.values():
        if isinstance(piece, Box) and not piece.is_bounded():
            raise InputError(
                f"its action space has {piece}, and an agent needs finite bounds. Give them with "
                "gymnasium.wrappers.TransformAction(env, lambda action: action, Box(low, high, shape))."
            )
    observation_limits = np.concatenate([_column_limits(piece) for piece in observation_pieces.values()], axis=1)
    action_limits = np.concatenate([_column_limits(piece) for piece in action_pieces.values()], axis=1)
    lows, _, levels, _ = np.concatenate([observation_limits, action_limits], axis=1)
    action_lows, action_highs, _, is_whole = action_limits
    firsts = np.where(levels > 0, lows, 0)
    is_one_array = () in action_pieces
    is_one_choice = len(action_lows) == 1 and levels[-1] > 0
    parts, action_parts = _parts(observation_pieces), _parts(action_pieces)
    spaces = Spaces(
        part_names(parts),
        part_names(action_parts, "action"),
        levels=tuple(levels.astype(int).tolist()) if levels.any() else (),
        firsts=tuple(firsts.astype(int).tolist()) if firsts.any() else (),
        action_ranges=() if is_one_choice else tuple(zip(action_lows.tolist(), action_highs.tolist(), strict=True)),
        parts=parts,
        action_shape=(action_space.shape or ()) if is_one_array else (),
        action_parts=() if is_one_array else action_parts,
        rounded=tuple(is_whole.astype(bool).tolist()) if is_whole.any() and not is_one_choice else (),
    )
    # A key may name both an observation and an action.
    names = [f"action_{name}" if name in spaces.observation_names else name for name in spaces.action_names]
    return replace(spaces, action_names=tuple(names)), observation_limits[:2]


def pieces_of(space: Space, role: str) -> dict[Path, Space]:
    """Return the array spaces that a space is made of, by their paths in its Dicts and Tuples."""
    pieces = dict(_pieces(space, ()))
    for path, piece in pieces.items():
        if not isinstance(piece, Box | Discrete | MultiDiscrete | MultiBinary):
            wrapper = f"gymnasium.wrappers.Transform{role.title()}"
            place = f" at {list(path)}" if path else ""
            raise InputError(
                f"its {role} space has a {type(piece).__name__}{place}, which is no fixed "
                f"row of numbers. Turn that into a Box with {wrapper}, or leave it out there."
            )
    count = sum(int(np.prod(piece.shape or ())) for piece in pieces.values())
    if not 0 < count <= MAX_WIDTH:
        raise InputError(
            f"its {role} has {count:,} numbers. Give at least one, and keep to the limit of {MAX_WIDTH:,}."
        )
    return pieces


def _pieces(space: Space, path: Path) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, Dict | Tuple):
        for key, inner in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
            yield from _pieces(inner, (*path, key))
    else:
        yield path, space


def _parts(pieces: dict[Path, Space]) -> tuple[Part, ...]:
    parts: list[Part] = []
    for path, piece in pieces.items():
        is_key_of_flat_dict = len(path) == 1 and isinstance(path[0], str)  # which stored runs keep as the key alone
        parts.append((path[0] if is_key_of_flat_dict else path or None, piece.shape or ()))
    return tuple(parts)


def in_space(space: Space, values: Any) -> Any:
    """Convert one action to the space's own types, and clip it to the space's bounds."""
    if isinstance(space, Dict):
        return {key: in_space(inner, values[key]) for key, inner in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(in_space, space.spaces, values))
    if isinstance(space, Discrete):
        return int(values)
    array = np.reshape(values, space.shape or ()).astype(space.dtype)
    return array.clip(space.low, space.high) if isinstance(space, Box) else array


def layers(env: Any) -> Iterator[Any]:
    """Yield an environment's wrappers, from the outside in. Those of Stable-Baselines3 count too."""
    while True:
        attributes = getattr(env, "__dict__", {})
        inner = attributes.get("env", attributes.get("venv"))
        if inner is None:
            return
        yield env
        env = inner


def bounded_actions(env: Any) -> Space:
    """Return the action space with its real bounds. ClipAction declares none, and clips to those of what it wraps."""
    space = env.action_space
    clips = (layer for layer in layers(env) if isinstance(layer, wrappers.ClipAction) and layer.action_space == space)
    return next((clip.env.action_space for clip in clips), space)


def changing_wrappers(env: Any) -> tuple[str, ...]:
    """Return the names of the wrappers that change the values of observations or actions."""
    copies = getattr(getattr(env, "unwrapped", env), "envs", [])
    inner = [layer for one in (env, *copies[:1]) for layer in layers(one)]
    return tuple(
        type(layer).__name__
        for layer in inner
        if (isinstance(layer, ObservationWrapper | ActionWrapper) and not isinstance(layer, VALUE_PRESERVING))
        or vars(layer).get("norm_obs")
    )


def renamed(spaces: Spaces, observation_names: Sequence[str] | None, action_names: Sequence[str] | None) -> Spaces:
    """Return the spaces with the user's names for their inputs, where those are given."""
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


def _column_limits(space: Any) -> Array:
    """Describe each number of an array space in a column of four.

    They are its lowest value, its highest, how many values it takes if it is discrete, and whether it is whole.
    """
    if isinstance(space, Box):
        low, high, counts = space.low, space.high, 0
    else:
        counts = _value_counts(space)
        low = np.asarray(getattr(space, "start", 0))
        high = low + counts - 1
    rows = (low, high, counts, space.dtype.kind != "f")
    return np.array([np.broadcast_to(row, space.shape).ravel() for row in rows], float)


def _value_counts(space: Any) -> Any:
    if isinstance(space, MultiBinary):
        return 2
    return space.n if isinstance(space, Discrete) else space.nvec
