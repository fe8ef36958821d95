"""Gymnasium's spaces as rows of named numbers."""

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

HARMLESS = (wrappers.FlattenObservation, wrappers.ReshapeObservation, wrappers.DtypeObservation, wrappers.ClipAction)


def spaces_of(observation_space: Space, action_space: Space) -> tuple[Spaces, Array]:
    """Also the lowest observations that the space allows, and the highest."""
    seen, done = pieces_of(observation_space, "observation"), pieces_of(action_space, "action")
    for piece in done.values():
        if isinstance(piece, Box) and not piece.is_bounded():
            raise InputError(
                f"its action space has {piece}, and an agent needs finite bounds. Give them with "
                "gymnasium.wrappers.TransformAction(env, lambda action: action, Box(low, high, shape))."
            )
    observed, acted = (np.concatenate([_columns(piece) for piece in some.values()], axis=1) for some in (seen, done))
    lows, _, levels, _ = np.concatenate([observed, acted], axis=1)
    firsts, is_one_array = np.where(levels > 0, lows, 0), () in done
    picks = acted.shape[1] == 1 and levels[-1] > 0
    parts, action_parts = _parts(seen), () if is_one_array else _parts(done)
    spaces = Spaces(
        part_names(parts),
        part_names(_parts(done), "action"),
        levels=tuple(levels.astype(int).tolist()) if levels.any() else (),
        firsts=tuple(firsts.astype(int).tolist()) if firsts.any() else (),
        action_ranges=() if picks else tuple(zip(*acted[:2].tolist(), strict=True)),
        parts=parts,
        action_shape=(action_space.shape or ()) if is_one_array else (),
        action_parts=action_parts,
        rounded=tuple(acted[3].astype(bool).tolist()) if acted[3].any() and not picks else (),
    )
    # A key may name both an observation and an action.
    names = [f"action_{name}" if name in spaces.observation_names else name for name in spaces.action_names]
    return replace(spaces, action_names=tuple(names)), observed[:2]


def pieces_of(space: Space, role: str) -> dict[Path, Space]:
    """The arrays that it is made of, by their paths."""
    pieces = dict(_pieces(space, ()))
    for path, piece in pieces.items():
        if not isinstance(piece, Box | Discrete | MultiDiscrete | MultiBinary):
            wrapper = f"gymnasium.wrappers.Transform{role.title()}"
            raise InputError(
                f"its {role} space has a {type(piece).__name__}{f' at {list(path)}' * bool(path)}, which is no fixed "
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
    """The part of a flat Dict has only its key, as in the first format."""
    return tuple(
        (path[0] if len(path) == 1 and isinstance(path[0], str) else path or None, piece.shape or ())
        for path, piece in pieces.items()
    )


def in_space(space: Space, values: Any) -> Any:
    """One action, in the space's own types and bounds."""
    if isinstance(space, Dict):
        return {key: in_space(inner, values[key]) for key, inner in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(in_space, space.spaces, values))
    if isinstance(space, Discrete):
        return int(values)
    array = np.reshape(values, space.shape or ()).astype(space.dtype)
    return array.clip(space.low, space.high) if isinstance(space, Box) else array


def layers(env: Any) -> Iterator[Any]:
    """Its wrappers, from the outside in."""
    while (inner := (own := getattr(env, "__dict__", {})).get("env", own.get("venv"))) is not None:
        yield env
        env = inner


def bounded_actions(env: Any) -> Space:
    """ClipAction declares no bounds, and keeps those of what it wraps."""
    space = env.action_space
    clips = (layer for layer in layers(env) if isinstance(layer, wrappers.ClipAction) and layer.action_space == space)
    return next((clip.env.action_space for clip in clips), space)


def changing_wrappers(env: Any) -> tuple[str, ...]:
    """The names of those that change the values of observations or actions."""
    copies = getattr(getattr(env, "unwrapped", env), "envs", [])
    inner = [layer for one in (env, *copies[:1]) for layer in layers(one)]
    return tuple(
        type(layer).__name__
        for layer in inner
        if (isinstance(layer, ObservationWrapper | ActionWrapper) and not isinstance(layer, HARMLESS))
        or vars(layer).get("norm_obs")
    )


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


def _columns(space: Any) -> Array:
    """Four rows: the lowest values, the highest, how many there are of a discrete one, and whether they are whole."""
    if isinstance(space, Box):
        low, high, counts = space.low, space.high, 0
    else:
        counts = 2 if isinstance(space, MultiBinary) else space.n if isinstance(space, Discrete) else space.nvec
        low = np.asarray(getattr(space, "start", 0))
        high = low + counts - 1
    rows = (low, high, counts, space.dtype.kind != "f")
    return np.array([np.broadcast_to(row, space.shape).ravel() for row in rows], float)
