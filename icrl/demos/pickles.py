"""Read pickles of arrays without running them: the published ICRL layouts, and lists of episodes or of steps."""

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

RESET_JUMP = 1.5  # a last move that is so many times the largest other one may be a reset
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
    """An unpickler that builds arrays, and refuses any other class or function."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get((module.replace("numpy.core.", "numpy._core."), name))
        if allowed is None:
            raise InputError(f"names the code {module}.{name}, which was not run: only NumPy arrays are read. {_FIX}")
        return allowed


class _StateHolder:
    """Stands in for any other class or function, and only keeps the state that it is given."""

    def __init__(self, *ignored: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _StatesOnly(_ArraysOnly):
    """An unpickler that builds arrays, and keeps only the state of any other object."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except InputError:
            return _StateHolder


def load_as_plain_data(content: bytes) -> Any:
    """Load any pickle as dicts, lists and arrays. Each object is replaced by its state, and none of its code runs."""
    _check_opcodes(content)
    return _unfolded(_StatesOnly(io.BytesIO(content)).load(), len(content), 4 * MAX_DEPTH)


def read_pickle(content: bytes, observed: str | None, warnings: list[str]) -> Demos | dict[str, Array]:
    """Return the demonstrations of a published layout, or else the arrays by their paths."""
    _check_opcodes(content)
    loaded = _ArraysOnly(io.BytesIO(content)).load()
    if not isinstance(loaded, dict | list | tuple):
        raise InputError(f"holds neither a dict nor a list. {_FIX}")
    entries = loaded.items() if isinstance(loaded, dict) else ()
    episode = {
        key: one.values for key, one in entries if isinstance(one, _Array) and isinstance(one.values, np.ndarray)
    }
    if {"original_observations", "actions"} <= episode.keys():
        # Its `observations` are normalised with the expert's own statistics.
        demos = Demos.from_arrays(episode["original_observations"], episode["actions"], rewards=episode.get("reward"))
        # Ant files in this layout are copies of Malik's, with `length` in place of `reward`.
        return _aligned(demos, observed) if "length" in loaded and "reward" not in loaded else demos
    if {"observations", "actions", "lengths"} <= episode.keys():
        has_step_rewards = np.size(episode.get("rewards", ())) == len(
            episode["actions"]
        )  # Malik's are one for each episode
        arrays = episode["observations"], episode["actions"], episode["lengths"]
        return _aligned(Demos.from_arrays(*arrays, episode["rewards"] if has_step_rewards else None), observed)
    return _by_paths(_unfolded(loaded, len(content)), warnings)


def _unfolded(loaded: Any, most_parts: int, deepest: int = MAX_DEPTH) -> Any:
    """Convert to plain dicts, lists and arrays. A pickle can refer to one part many times, so the result is counted."""
    parts = size = 0

    def unfold(tree: Any, depth: int) -> Any:
        nonlocal parts, size
        parts += 1
        if depth > deepest or parts > most_parts:
            raise InputError(f"is nested over {deepest} levels deep, or repeats its parts too often. {_FIX}")
        if isinstance(tree, _StateHolder):
            return unfold(getattr(tree, "state", None), depth + 1)
        if isinstance(tree, dict):
            return {str(key): unfold(one, depth + 1) for key, one in tree.items()}
        if isinstance(tree, list | tuple):
            return [unfold(one, depth + 1) for one in tree]
        values = tree.values if isinstance(tree, _Array) else tree
        size += len(values) if isinstance(values, str | bytes) else getattr(values, "size", 1)
        check_count(size)
        return values

    return unfold(loaded, 0)


def _is_list_of(kind: type, tree: Any) -> bool:
    return isinstance(tree, list) and bool(tree) and all(isinstance(one, kind) for one in tree)


def _by_paths(tree: Any, warnings: list[str], is_top_level: bool = True) -> dict[str, Array]:
    """Flatten a tree to arrays by their paths. Episodes become numbered groups, and steps become rows."""
    if is_top_level and isinstance(tree, dict) and _lists_episodes(tree):
        lists = {key: one for key, one in tree.items() if isinstance(one, list)}
        episodes = [dict(zip(lists, parts, strict=True)) for parts in zip(*lists.values(), strict=True)]
        tree = {key: one for key, one in tree.items() if key not in lists} | dict(enumerate(episodes))
    elif (_is_list_of(dict, tree) and _is_episode(tree[0])) or (_is_list_of(list, tree) and _is_list_of(dict, tree[0])):
        tree = dict(enumerate(tree))
    elif _is_list_of(dict, tree):
        tree = {key: [one.get(key) for one in tree] for key in dict.fromkeys(key for one in tree for key in one)}
    if not isinstance(tree, dict):
        try:
            values = np.asarray(tree, object if _is_list_of(str, tree) else None)
        except ValueError:
            return {}
        return {"": values} if values.dtype.kind in "biuf" or _is_list_of(str, tree) or isinstance(tree, str) else {}
    arrays: dict[str, Array] = {}
    for key, branch in tree.items():
        found = _by_paths(branch, warnings, is_top_level=False)
        warning = f"'{key}' is no array of numbers, and is left out."
        if not found and warning not in warnings:
            warnings.append(warning)
        arrays |= {f"{key}/{path}".rstrip("/"): values for path, values in found.items()}
    return arrays


def _is_episode(record: dict[str, Any]) -> bool:
    """Tell an episode from a single step, which holds no matrix and has one number as its action, reward or flag."""
    if any(
        _is_list_of(list, one) or _is_list_of(np.ndarray, one) or getattr(one, "ndim", 0) > 1 for one in record.values()
    ):
        return any(ACTION.fullmatch(input_name(key)) for key in record)
    roles = [key for key in record if any(role.fullmatch(input_name(key)) for role in (ACTION, REWARD, ENDS))]
    return bool(roles) and all(isinstance(record[key], list | dict) or np.ndim(record[key]) for key in roles)


def _lists_episodes(record: dict[str, Any]) -> bool:
    """Return whether each key has a list with an array for each episode."""
    lists = [one for one in record.values() if isinstance(one, list)]
    return len(set(map(len, lists))) == 1 and any(_is_list_of(np.ndarray, one) and one[0].ndim > 1 for one in lists)


def _check_opcodes(content: bytes) -> None:
    """Refuse the lengths and memo indices that would make the unpickler allocate memory without bound."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(content):
            raise ValueError("a memo index is out of range")


def _ends_with_a_reset(rows: Array) -> bool:
    """Return whether an input ends with by far its largest move, which takes it back towards where it began."""
    moves = np.abs(np.diff(rows, axis=0))
    if len(moves) < 2:
        return False
    return bool(((moves[-1] > RESET_JUMP * moves[:-1].max(0)) & (np.abs(rows[-1] - rows[0]) < moves[-1] / 2)).any())


def _aligned(shifted: Demos, observed: str | None) -> Demos:
    """Pair each action with the observation before it.

    In Malik's files, row t holds the state after action t, and an episode's last row holds the next episode's start.
    """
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
    rewards = None if shifted.rewards is None else shifted.rewards[shifted.steps > 0]
    return Demos(observations, actions, shifted.episode_lengths - 1, rewards)
