"""Make a table of the named arrays that other projects save: end to end, in a group for each episode, or padded."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, input_name
from icrl.core.types import Array
from icrl.demos import cells, names
from icrl.demos.data import Demos, checked_lengths, checked_names, checked_rows, group_numbers
from icrl.demos.messages import short_list
from icrl.demos.table import NotARecordingError, Table, natural_key
from icrl.settings.columns import ColumnSettings

NamedArrays = dict[str, Array]  # by their paths, such as data/demo_0/obs/position

KEYS = {  # the first that a file has is taken
    "observation": ("observations", "observation", "obs", "states", "state"),
    "action": ("actions", "action", "acts", "act"),
}
LENGTHS = ("episode_lengths", "lengths", "ep_lens", "traj_lengths")
OFFSETS = ("episode_ends", "indices", "episode_offsets", "offsets", "episode_starts")


def table_of(arrays: NamedArrays, settings: ColumnSettings, warnings: list[str]) -> Table:
    """Find the observations, the actions and the episodes among a file's arrays."""
    table = Table({}, warnings=warnings, is_log=False)
    action_keys = settings.action[:1] or KEYS["action"]
    groups = {group for path in arrays if (group := _group_of_action(path, action_keys)) is not None}
    has_group_per_episode = (len(groups) > 1 and "" not in groups) or any(group[-1:].isdecimal() for group in groups)
    if has_group_per_episode:
        arrays, lengths = _joined_groups(arrays, sorted(groups, key=natural_key), action_keys, table), None
    else:
        arrays = _relative_to(arrays, min(groups, default=""))
        lengths = _lengths(arrays, action_keys, table)

    stored_names = {role: _pop(arrays, f"{role}_names") for role in KEYS}
    chosen = {role: _paths_under(arrays, getattr(settings, role)[:1] or keys) for role, keys in KEYS.items()}
    if not (chosen["action"] or settings.action or any(names.ACTION.fullmatch(input_name(path)) for path in arrays)):
        raise NotARecordingError(f"has no 'actions' array, only {sorted(arrays)[:20]}. Name it with --action.")
    # Without an array of actions, the longest one gives the number of steps.
    action_path = chosen["action"][0] if chosen["action"] else max(arrays, key=lambda path: np.shape(arrays[path])[:1])
    if table.episodes is None:
        arrays, lengths = _unpadded(arrays, action_path, chosen["observation"], lengths, table)
    count = len(np.atleast_1d(arrays[action_path]))
    if lengths is not None:
        _check_steps(arrays, chosen["observation"], action_path, len(lengths))
        table.episodes = np.repeat(np.arange(len(lengths)), checked_lengths(lengths, count))
    elif table.episodes is None:
        _check_steps(arrays, chosen["observation"], action_path, _episode_ends(arrays, count).sum())

    _add_columns(table, arrays, count)
    for role, paths in chosen.items():
        for path in paths:
            checked_rows(path, arrays[path], len(arrays[path]), finite=False)
        if not getattr(settings, role):
            table.fixed_roles[role] = {input_name(path): input_name(path.partition("/")[2]) for path in paths}
    for role, input_names in stored_names.items():
        paths = _paths_under(arrays, KEYS[role])
        if input_names is not None and paths:
            column = input_name(paths[0])
            _split_inputs(table, role, input_names, table.columns.pop(column).reshape(count, -1))
            if (final := table.final_observations.pop(column, None)) is not None:
                table.final_observations |= zip(table.fixed_roles[role], final.reshape(len(final), -1).T, strict=True)
    return table


def as_table(demos: Demos) -> Table:
    """Turn demonstrations back into a table, so that their columns can be given other roles."""
    lengths = demos.episode_lengths
    table = Table({}, episodes=np.repeat(np.arange(len(lengths)), lengths), labels=demos.labels, cut_by="their lengths")
    for role, own_names, rows in zip(KEYS, demos.names, (demos.observations, demos.actions), strict=True):
        _split_inputs(table, role, own_names, rows)
    for name, values in (("reward", demos.rewards), ("time", demos.times), *demos.extras.items()):
        if values is not None:
            column = table.add(f"info_{name}" if name in table.columns else name, values)
            if values is demos.times:
                table.units[column] = demos.time_unit
    inputs = {column: name for own_names in table.fixed_roles.values() for column, name in own_names.items()}
    table.units |= {column: demos.units[name] for column, name in inputs.items() if name in demos.units}
    return table


def _group_of_action(path: str, action_keys: tuple[str, ...]) -> str | None:
    """Return the path of the group whose action this array is or belongs to. None if it is no action."""
    parts = path.split("/")
    found = [at for at, part in enumerate(parts) if input_name(part) in action_keys]
    return "/".join(parts[: found[0]]) if found else None


def _paths_under(arrays: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    """Return the paths of the arrays under the first of these keys that the file has."""
    for key in keys:
        if paths := [path for path in arrays if key in (input_name(path.partition("/")[0]), input_name(path))]:
            return paths
    return []


def _pop(arrays: NamedArrays, key: str) -> Array | None:
    """Remove and return the array of this name, in whichever group it lies."""
    return next((arrays.pop(path) for path in list(arrays) if input_name(PurePosixPath(path).name) == key), None)


def _relative_to(arrays: NamedArrays, group_path: str) -> NamedArrays:
    return {path.removeprefix(f"{group_path}/"): values for path, values in arrays.items()}


def _joined_groups(arrays: NamedArrays, groups: list[str], action_keys: tuple[str, ...], table: Table) -> NamedArrays:
    """Lay end to end the arrays of a file that has a group for each episode."""
    by_group: dict[str, NamedArrays] = {group_path: {} for group_path in groups}
    skipped = set()
    for path, values in arrays.items():
        group_path = next((str(one) for one in PurePosixPath(path).parents if str(one) in by_group), None)
        if group_path is None:
            skipped.add(path)
        else:
            by_group[group_path][path.removeprefix(f"{group_path}/")] = values
    lengths, columns = [], dict[str, list[Array]]()
    for group_path, group in by_group.items():
        action_path = _paths_under(group, action_keys)[0]
        count = len(np.atleast_1d(group[action_path]))
        lengths.append(count)
        try:
            _check_steps(group, _paths_under(group, KEYS["observation"]), action_path, 1)
        except InputError as error:
            raise InputError(f"in '{group_path}', {error}") from None
        for path, values in group.items():
            if values.ndim == 0 or len(values) in (count, count + 1):
                columns.setdefault(path, []).append(np.repeat(values, count) if values.ndim == 0 else values)
            else:
                skipped.add(path)
    for path, parts in list(columns.items()):
        if len(parts) < len(groups) or len({part.shape[1:] for part in parts}) > 1:
            if input_name(path.partition("/")[0]) in (*action_keys, *KEYS["observation"]):
                raise InputError(f"'{path}' is missing or has another width in some episodes. Give each the same.")
            skipped.add(path)
            del columns[path]
        elif sum(map(len, parts)) != sum(lengths) + len(groups):  # only some episodes have a final observation
            columns[path] = [part[:count] for part, count in zip(parts, lengths, strict=True)]
    _warn_skipped(table, sorted(skipped))
    table.episodes = np.repeat(np.arange(len(groups)), checked_lengths(np.array(lengths), sum(lengths)))
    short = [PurePosixPath(group_path).name for group_path in groups]
    table.labels, table.cut_by = np.array(short if len(set(short)) == len(short) else groups, object), "group"
    return {path: np.concatenate(parts) for path, parts in columns.items()}


def _warn_skipped(table: Table, paths: list[str]) -> None:
    if paths:
        table.warnings.append(f"Left out, as not one row for each step: {short_list(paths)}.")


def _lengths(arrays: NamedArrays, action_keys: tuple[str, ...], table: Table) -> Array | None:
    """Return the episodes' lengths, as the file gives them or from the offsets at which episodes start or end."""
    for key in LENGTHS:
        if (found := _pop(arrays, key)) is not None:
            table.cut_by = f"'{key}'"
            return checked_lengths(found)
    count = max((len(np.atleast_1d(arrays[path])) for path in _paths_under(arrays, action_keys)), default=0)
    for path, values in arrays.items():
        if input_name(PurePosixPath(path).name) in OFFSETS and values.ndim == 1 and len(values) != count:
            if values.dtype.kind not in "iuf" or (np.diff(values.astype(float)) <= 0).any() or (values > count).any():
                raise InputError(f"'{path}' does not rise within the {count} steps. Give the rows where episodes end.")
            table.cut_by = f"the offsets '{path}'"
            return np.diff(np.unique(np.concatenate([[0, count], arrays.pop(path)])))
    return None


def _unpadded(
    arrays: NamedArrays, action_path: str, observation_paths: list[str], lengths: Array | None, table: Table
) -> tuple[NamedArrays, Array | None]:
    """Lay end to end the arrays whose first axis counts episodes and whose second counts steps. Others pass as is."""
    shape = np.shape(arrays[action_path])
    padded_shapes = [arrays[path].shape for path in observation_paths if arrays[path].ndim > 2]
    if not padded_shapes or len(shape) < 2 or (lengths is not None and lengths.sum() == shape[0]):
        return arrays, lengths
    count, steps = shape[:2]
    if (
        padded_shapes[0][0] != count
        or padded_shapes[0][1] not in (steps, steps + 1)
        or _episode_ends(arrays, count)[:-1].any()
    ):
        return arrays, lengths
    if lengths is None and count > steps == padded_shapes[0][1]:
        raise InputError(
            f"'{observation_paths[0]}' has shape {padded_shapes[0]}, whose first axis may count episodes or steps. "
            "Add 'episode_lengths', or lay the episodes end to end."
        )
    if lengths is None:
        lengths, table.cut_by = np.full(count, steps), "the first axis"
    if len(lengths) != count or lengths.max() > steps:
        raise InputError(
            f"'{observation_paths[0]}' has shape {padded_shapes[0]}. Lay the episodes end to end, one step a row."
        )
    is_real_step = {(count, steps + extra): np.arange(steps + extra) < lengths[:, None] + extra for extra in (0, 1)}
    return {
        path: one[is_real_step[one.shape[:2]]] if one.shape[:2] in is_real_step else one for path, one in arrays.items()
    }, lengths


def _episode_ends(arrays: Mapping[str, Array], count: int) -> Array:
    """Return whether a label or a flag ends an episode in each row."""
    ends = np.arange(count) == count - 1
    for path, values in arrays.items():
        if values.size == count == len(np.atleast_1d(values)) and values.ndim:
            name, values = input_name(path), values.ravel()
            if names.EPISODE.fullmatch(name):
                return np.append(values[1:] != values[:-1], True)
            if names.ENDS.fullmatch(name):
                ends |= values.astype(bool)
            if names.STARTS.fullmatch(name):
                ends[:-1] |= values[1:].astype(bool)
    return ends


def _check_steps(arrays: NamedArrays, observation_paths: list[str], action_path: str, episodes: int) -> None:
    """Check that there is an observation for each action, and at most one more in each episode."""
    steps = len(checked_rows(action_path, arrays[action_path], len(np.atleast_1d(arrays[action_path])), finite=False))
    for path in observation_paths:
        rows = len(np.atleast_1d(arrays[path]))
        if rows not in (steps, steps + episodes):
            checked_rows(path, arrays[path], finite=False)
            raise InputError(
                f"'{path}' has {rows} rows but '{action_path}' has {steps}. Give one for each step, or one more in "
                f"each episode, of which there {'is 1' if episodes == 1 else f'are {episodes}'}."
            )


def _add_columns(table: Table, arrays: NamedArrays, count: int) -> None:
    """Add each array that has a value for every step or for every episode, and warn of the others."""
    ends = _episode_ends(arrays, count) if table.episodes is None else np.append(np.diff(table.episodes) > 0, True)
    episode_ids, skipped = group_numbers(ends), []
    for path, values in arrays.items():
        values = arrays[path] = np.atleast_1d(values)
        if len(values) == count + ends.sum():  # each episode has a final observation
            table.final_observations[input_name(path)] = values[np.flatnonzero(ends) + np.arange(ends.sum()) + 1]
            values = values[np.arange(count) + episode_ids]
        elif len(values) == ends.sum() != count and not names.has_role(input_name(path)):
            values = values[episode_ids]
        if len(values) != count or values.dtype.kind not in "biufSUO" or np.prod(values.shape[1:]) > MAX_WIDTH:
            is_flag_per_episode = len(values) == ends.sum() and names.ENDS.fullmatch(input_name(path))
            if not is_flag_per_episode:
                skipped.append(path)
        elif values.dtype.kind in "biuf":
            rows = values.reshape(count, -1)
            table.add(path, rows[:, 0] if rows.shape[1] == 1 else rows)
        elif values.ndim == 1:
            table.add(path, cells.as_text(np.char.decode(values) if values.dtype.kind == "S" else values))
        else:
            skipped.append(path)
    _warn_skipped(table, skipped)


def _split_inputs(table: Table, role: str, input_names: Any, rows: Array) -> None:
    """Add a column for each input that the file names, so that it can be given another role."""
    table.fixed_roles[role] = {}
    for name, values in zip(checked_names(f"{role}_names", input_names, rows) or (), rows.T, strict=True):
        table.fixed_roles[role][table.add(f"{role}_{name}" if name in table.columns else name, values)] = name
