"""Pickles of arrays, read without running them: the published ICRL layouts, and lists of episodes or of steps."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import input_name
from icrl.core.types import Array
from icrl.demos.binary_files import MAX_DEPTH
from icrl.demos.data import Demos, check_count
from icrl.demos.names import ACTION, ENDS, REWARD

RESET_JUMP = 1.5  # times the largest other move
_FIX = "Save the episode as a dict of NumPy arrays, or as an .npz file."


class _DType:
    """Stands in for numpy.dtype, whose own state can describe arrays of pointers."""

    def __init__(self, name: str, *flags: Any) -> None:
        self.dtype = np.dtype(name)
        if self.dtype.kind not in "biuf":
            raise InputError(f"holds an array of {self.dtype.name} values, and only numbers are read. {_FIX}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for numpy.ndarray: an array comes only from bytes that are in the file."""

    def __init__(self, values: Any = None, *ignored: Any) -> None:
        self.values = values

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.values = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _DType, shape: Any = (), order: Any = "C") -> Array:
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order)


_ALLOWED = {
    ("collections", "OrderedDict"): dict,
    ("numpy", "dtype"): _DType,
    ("numpy", "ndarray"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "scalar"): lambda dtype, content: _from_buffer(content, dtype).item(),
    ("numpy._core.numeric", "_frombuffer"): lambda *parts: _Array(_from_buffer(*parts)),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get((module.replace("numpy.core.", "numpy._core."), name))
        if allowed is None:
            raise InputError(f"names the code {module}.{name}, which was not run: only NumPy arrays are read. {_FIX}")
        return allowed


class _Inert:
    """Stands in for any other class or function, and only keeps the state that it is given."""

    def __init__(self, *ignored: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _StatesOnly(_ArraysOnly):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except InputError:
            return _Inert


def load_as_plain_data(content: bytes) -> Any:
    """Any pickle as dicts, lists and arrays, with each object's state in its place."""
    _check_opcodes(content)
    return _unfolded(_StatesOnly(io.BytesIO(content)).load(), len(content), 4 * MAX_DEPTH)


def read_pickle(content: bytes, observed: str | None, warnings: list[str]) -> Demos | dict[str, Array]:
    """A published episode, or else the arrays by their paths."""
    _check_opcodes(content)
    loaded = _ArraysOnly(io.BytesIO(content)).load()
    if not isinstance(loaded, dict | list | tuple):
        raise InputError(f"holds neither a dict nor a list. {_FIX}")
    held = loaded.items() if isinstance(loaded, dict) else ()
    episode = {key: one.values for key, one in held if isinstance(one, _Array) and isinstance(one.values, np.ndarray)}
    if {"original_observations", "actions"} <= episode.keys():
        # Its `observations` are normalised with the expert's own statistics.
        demos = Demos.from_arrays(episode["original_observations"], episode["actions"], rewards=episode.get("reward"))
        # Ant files in this layout are copies of Malik's, with `length` in place of `reward`.
        return _aligned(demos, observed) if "length" in loaded and "reward" not in loaded else demos
    if {"observations", "actions", "lengths"} <= episode.keys():
        is_paid = np.size(episode.get("rewards", ())) == len(episode["actions"])  # Malik's are one for each episode
        arrays = episode["observations"], episode["actions"], episode["lengths"]
        return _aligned(Demos.from_arrays(*arrays, episode["rewards"] if is_paid else None), observed)
    return _by_paths(_unfolded(loaded, len(content)), warnings)


def _unfolded(loaded: Any, most_parts: int, deepest: int = MAX_DEPTH) -> Any:
    """Plain dicts, lists and arrays. A pickle can name one part many times, so what it unfolds to is counted."""
    parts = size = 0

    def unfold(tree: Any, depth: int) -> Any:
        nonlocal parts, size
        if depth > deepest or (parts := parts + 1) > most_parts:
            raise InputError(f"is nested over {deepest} levels deep, or repeats its parts too often. {_FIX}")
        if isinstance(tree, _Inert):
            return unfold(getattr(tree, "state", None), depth + 1)
        if isinstance(tree, dict):
            return {str(key): unfold(one, depth + 1) for key, one in tree.items()}
        if isinstance(tree, list | tuple):
            return [unfold(one, depth + 1) for one in tree]
        values = tree.values if isinstance(tree, _Array) else tree
        check_count(size := size + (len(values) if isinstance(values, str | bytes) else getattr(values, "size", 1)))
        return values

    return unfold(loaded, 0)


def _all(kind: type, tree: Any) -> bool:
    return isinstance(tree, list) and bool(tree) and all(isinstance(one, kind) for one in tree)


def _by_paths(tree: Any, warnings: list[str], is_whole: bool = True) -> dict[str, Array]:
    """Episodes become numbered groups, and steps the rows of arrays."""
    if is_whole and isinstance(tree, dict) and _lists_episodes(tree):
        lists = {key: one for key, one in tree.items() if isinstance(one, list)}
        episodes = [dict(zip(lists, parts, strict=True)) for parts in zip(*lists.values(), strict=True)]
        tree = {key: one for key, one in tree.items() if key not in lists} | dict(enumerate(episodes))
    elif (_all(dict, tree) and _is_episode(tree[0])) or (_all(list, tree) and _all(dict, tree[0])):
        tree = dict(enumerate(tree))
    elif _all(dict, tree):
        tree = {key: [one.get(key) for one in tree] for key in dict.fromkeys(key for one in tree for key in one)}
    if not isinstance(tree, dict):
        try:
            values = np.asarray(tree, object if _all(str, tree) else None)
        except ValueError:
            return {}
        return {"": values} if values.dtype.kind in "biuf" or _all(str, tree) or isinstance(tree, str) else {}
    arrays: dict[str, Array] = {}
    for key, branch in tree.items():
        found, said = _by_paths(branch, warnings, False), f"'{key}' is no array of numbers, and is left out."
        warnings += [said] * (not found and said not in warnings)
        arrays |= {f"{key}/{path}".rstrip("/"): values for path, values in found.items()}
    return arrays


def _is_episode(record: dict[str, Any]) -> bool:
    """Or else one step, which has no table in it, and a single number as its action, reward or flag."""
    if any(_all(list, one) or _all(np.ndarray, one) or getattr(one, "ndim", 0) > 1 for one in record.values()):
        return any(ACTION.fullmatch(input_name(key)) for key in record)
    roles = [key for key in record if any(role.fullmatch(input_name(key)) for role in (ACTION, REWARD, ENDS))]
    return bool(roles) and all(isinstance(record[key], list | dict) or np.ndim(record[key]) for key in roles)


def _lists_episodes(record: dict[str, Any]) -> bool:
    """Whether each key has a list with an array for each episode."""
    lists = [one for one in record.values() if isinstance(one, list)]
    return len(set(map(len, lists))) == 1 and any(_all(np.ndarray, one) and one[0].ndim > 1 for one in lists)


def _check_opcodes(content: bytes) -> None:
    """Walking the opcodes finds lengths and memo indices that would have the unpickler allocate without bound."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(content):
            raise ValueError("a memo index is out of range")


def _ends_with_a_reset(rows: Array) -> bool:
    """Whether an input ends with by far its largest move, which takes it back towards where it began."""
    moves = np.abs(np.diff(rows, axis=0))
    if len(moves) < 2:
        return False
    return bool(((moves[-1] > RESET_JUMP * moves[:-1].max(0)) & (np.abs(rows[-1] - rows[0]) < moves[-1] / 2)).any())


def _aligned(shifted: Demos, observed: str | None) -> Demos:
    """Malik's row t holds the state after action t, and an episode's last row the next one's start."""
    if observed == "before":
        return shifted
    if observed is None and not all(map(_ends_with_a_reset, shifted.split(shifted.observations))):
        raise InputError(
            "has the keys of Malik et al., whose rows hold the observation after their action, but does not end with "
            "a reset as theirs do. Say which observation a row holds: --observed before, or --observed after."
        )
    if shifted.episode_lengths.min() < 2:
        raise InputError("has an episode of one row, which in this layout is no step at all. Remove it.")
    observations = np.concatenate([rows[:-1] for rows in shifted.split(shifted.observations)])
    actions = np.concatenate([rows[1:] for rows in shifted.split(shifted.actions)])
    paid = None if shifted.rewards is None else shifted.rewards[shifted.steps > 0]
    return Demos(observations, actions, shifted.episode_lengths - 1, paid)
