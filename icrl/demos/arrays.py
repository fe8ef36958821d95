"""Named arrays as other projects save them: laid end to end, in a group for each episode, or padded."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, input_name
from icrl.core.types import Array
from icrl.demos import cells, names
from icrl.demos.data import Demos, checked_lengths, checked_names, checked_rows, group_numbers
from icrl.demos.messages import some
from icrl.demos.table import NotARecordingError, Table, natural
from icrl.settings.columns import ColumnSettings

Arrays = dict[str, Array]  # by their paths, such as data/demo_0/obs/position

KEYS = {  # the first that a file has is taken
    "observation": ("observations", "observation", "obs", "states", "state"),
    "action": ("actions", "action", "acts", "act"),
}
LENGTHS = ("episode_lengths", "lengths", "ep_lens", "traj_lengths")
OFFSETS = ("episode_ends", "indices", "episode_offsets", "offsets", "episode_starts")


def table_of(arrays: Arrays, named: ColumnSettings, warnings: list[str]) -> Table:
    table = Table({}, warnings=warnings, is_log=False)
    anchors = named.action[:1] or KEYS["action"]
    homes = {home for path in arrays if (home := _home(path, anchors)) is not None}
    if (len(homes) > 1 and "" not in homes) or any(home[-1:].isdecimal() for home in homes):
        arrays, lengths = _joined(arrays, sorted(homes, key=natural), anchors, table), None
    else:
        arrays = _without_folders(arrays, min(homes, default=""))
        lengths = _lengths(arrays, anchors, table)
    given = {role: _taken(arrays, f"{role}_names") for role in KEYS}
    chosen = {role: _under(arrays, getattr(named, role)[:1] or keys) for role, keys in KEYS.items()}
    if not chosen["action"] and not named.action and not any(names.ACTION.fullmatch(input_name(k)) for k in arrays):
        raise NotARecordingError(f"has no 'actions' array, only {sorted(arrays)[:20]}. Name it with --action.")
    anchor = (chosen["action"] or [max(arrays, key=lambda path: np.shape(arrays[path])[:1])])[0]
    if table.episodes is None:
        arrays, lengths = _unpadded(arrays, anchor, chosen["observation"], lengths, table)
    count = len(np.atleast_1d(arrays[anchor]))
    if lengths is not None:
        _check_steps(arrays, chosen["observation"], anchor, len(lengths))
        table.episodes = np.repeat(np.arange(len(lengths)), checked_lengths(lengths, count))
    elif table.episodes is None:
        _check_steps(arrays, chosen["observation"], anchor, _ends(arrays, count).sum())
    _add_columns(table, arrays, count)
    for role, paths in chosen.items():
        for path in paths:
            checked_rows(path, arrays[path], len(arrays[path]), finite=False)
        if getattr(named, role):
            continue
        table.known[role] = {input_name(path): input_name(path.partition("/")[2]) for path in paths}
    for role, own in given.items():
        if own is not None and (paths := _under(arrays, KEYS[role])):
            _split_inputs(table, role, own, table.columns.pop(input_name(paths[0])).reshape(count, -1))
            if (closing := table.closing.pop(input_name(paths[0]), None)) is not None:
                table.closing |= zip(table.known[role], closing.reshape(len(closing), -1).T, strict=True)
    return table


def as_table(demos: Demos) -> Table:
    """So that their columns can be given other roles."""
    lengths = demos.episode_lengths
    table = Table({}, episodes=np.repeat(np.arange(len(lengths)), lengths), labels=demos.labels, cut_by="their lengths")
    for role, own, rows in zip(KEYS, demos.names, (demos.observations, demos.actions), strict=True):
        _split_inputs(table, role, own, rows)
    for name, values in (("reward", demos.rewards), ("time", demos.times), *demos.extras.items()):
        if values is not None:
            column = table.add(f"info_{name}" if name in table.columns else name, values)
            table.units |= {column: demos.time_unit} if values is demos.times else {}
    inputs = {column: name for own in table.known.values() for column, name in own.items()}
    table.units |= {column: demos.units[name] for column, name in inputs.items() if name in demos.units}
    return table


def _home(path: str, anchors: tuple[str, ...]) -> str | None:
    """The group in which this array is the action, or a part of it."""
    parts = path.split("/")
    found = [at for at, part in enumerate(parts) if input_name(part) in anchors]
    return "/".join(parts[: found[0]]) if found else None


def _under(arrays: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    for key in keys:
        if paths := [path for path in arrays if key in (input_name(path.partition("/")[0]), input_name(path))]:
            return paths
    return []


def _taken(arrays: Arrays, key: str) -> Array | None:
    return next((arrays.pop(path) for path in list(arrays) if input_name(PurePosixPath(path).name) == key), None)


def _without_folders(arrays: Arrays, home: str) -> Arrays:
    return {path.removeprefix(f"{home}/"): values for path, values in arrays.items()}


def _joined(arrays: Arrays, homes: list[str], anchors: tuple[str, ...], table: Table) -> Arrays:
    """From a group for each episode."""
    groups: dict[str, Arrays] = {home: {} for home in homes}
    skipped = set()
    for path, values in arrays.items():
        home = next((str(one) for one in PurePosixPath(path).parents if str(one) in groups), None)
        if home is None:
            skipped.add(path)
        else:
            groups[home][path.removeprefix(f"{home}/")] = values
    lengths, columns = [], dict[str, list[Array]]()
    for home, group in groups.items():
        anchor = _under(group, anchors)[0]
        lengths.append(count := len(np.atleast_1d(group[anchor])))
        try:
            _check_steps(group, _under(group, KEYS["observation"]), anchor, 1)
        except InputError as error:
            raise InputError(f"in '{home}', {error}") from None
        for path, values in group.items():
            if values.ndim == 0 or len(values) in (count, count + 1):
                columns.setdefault(path, []).append(np.repeat(values, count) if values.ndim == 0 else values)
            else:
                skipped.add(path)
    for path, parts in list(columns.items()):
        if len(parts) < len(homes) or len({part.shape[1:] for part in parts}) > 1:
            if input_name(path.partition("/")[0]) in (*anchors, *KEYS["observation"]):
                raise InputError(f"'{path}' is missing or has another width in some episodes. Give each the same.")
            skipped.add(path)
            del columns[path]
        elif sum(map(len, parts)) != sum(lengths) + len(homes):  # only some episodes have a closing row
            columns[path] = [part[:count] for part, count in zip(parts, lengths, strict=True)]
    _skip(table, sorted(skipped))
    table.episodes = np.repeat(np.arange(len(homes)), checked_lengths(np.array(lengths), sum(lengths)))
    short = [PurePosixPath(home).name for home in homes]
    table.labels, table.cut_by = np.array(short if len(set(short)) == len(short) else homes, object), "group"
    return {path: np.concatenate(parts) for path, parts in columns.items()}


def _skip(table: Table, paths: list[str]) -> None:
    if paths:
        table.warnings.append(f"Left out, as not one row for each step: {some(paths)}.")


def _lengths(arrays: Arrays, anchors: tuple[str, ...], table: Table) -> Array | None:
    """As the file gives them, or from the offsets at which episodes start or end."""
    for key in LENGTHS:
        if (found := _taken(arrays, key)) is not None:
            table.cut_by = f"'{key}'"
            return checked_lengths(found)
    count = max((len(np.atleast_1d(arrays[path])) for path in _under(arrays, anchors)), default=0)
    for path, values in arrays.items():
        if input_name(PurePosixPath(path).name) in OFFSETS and values.ndim == 1 and len(values) != count:
            if values.dtype.kind not in "iuf" or (np.diff(values.astype(float)) <= 0).any() or (values > count).any():
                raise InputError(f"'{path}' does not rise within the {count} steps. Give the rows where episodes end.")
            table.cut_by = f"the offsets '{path}'"
            return np.diff(np.unique(np.concatenate([[0, count], arrays.pop(path)])))
    return None


def _unpadded(
    arrays: Arrays, anchor: str, seen: list[str], lengths: Array | None, table: Table
) -> tuple[Arrays, Array | None]:
    """From arrays whose first axis counts the episodes, and whose second counts their steps."""
    shape = np.shape(arrays[anchor])
    matrices = [arrays[path].shape for path in seen if arrays[path].ndim > 2]
    if not matrices or len(shape) < 2 or (lengths is not None and lengths.sum() == shape[0]):
        return arrays, lengths
    count, steps = shape[:2]
    if matrices[0][0] != count or matrices[0][1] not in (steps, steps + 1) or _ends(arrays, count)[:-1].any():
        return arrays, lengths
    if lengths is None and count > steps == matrices[0][1]:
        raise InputError(
            f"'{seen[0]}' has shape {matrices[0]}, whose first axis may count episodes or steps. "
            "Add 'episode_lengths', or lay the episodes end to end."
        )
    if lengths is None:
        lengths, table.cut_by = np.full(count, steps), "the first axis"
    if len(lengths) != count or lengths.max() > steps:
        raise InputError(f"'{seen[0]}' has shape {matrices[0]}. Lay the episodes end to end, one step a row.")
    real = {(count, steps + more): np.arange(steps + more) < lengths[:, None] + more for more in (0, 1)}
    return {path: one[real[one.shape[:2]]] if one.shape[:2] in real else one for path, one in arrays.items()}, lengths


def _ends(arrays: Mapping[str, Array], count: int) -> Array:
    """Where a label or a flag ends an episode."""
    ends = np.arange(count) == count - 1
    for path, values in arrays.items():
        if values.size == count == len(np.atleast_1d(values)) and values.ndim:
            name, values = input_name(path), values.ravel()
            if names.EPISODE.fullmatch(name):
                return np.append(values[1:] != values[:-1], True)
            ends |= values.astype(bool) if names.ENDS.fullmatch(name) else False
            ends[:-1] |= values[1:].astype(bool) if names.STARTS.fullmatch(name) else False
    return ends


def _check_steps(arrays: Arrays, seen: list[str], anchor: str, episodes: int) -> None:
    steps = len(checked_rows(anchor, arrays[anchor], len(np.atleast_1d(arrays[anchor])), finite=False))
    for path in seen:
        rows = len(np.atleast_1d(arrays[path]))
        if rows not in (steps, steps + episodes):
            checked_rows(path, arrays[path], finite=False)
            raise InputError(
                f"'{path}' has {rows} rows but '{anchor}' has {steps}. Give one for each step, or one more in each "
                f"episode, of which there {'is 1' if episodes == 1 else f'are {episodes}'}."
            )


def _add_columns(table: Table, arrays: Arrays, count: int) -> None:
    ends = _ends(arrays, count) if table.episodes is None else np.append(np.diff(table.episodes) > 0, True)
    owners, skipped = group_numbers(ends), []
    for path, values in arrays.items():
        values = arrays[path] = np.atleast_1d(values)
        if len(values) == count + ends.sum():  # each episode ends with the observation that no action followed
            table.closing[input_name(path)] = values[np.flatnonzero(ends) + np.arange(ends.sum()) + 1]
            values = values[np.arange(count) + owners]
        elif len(values) == ends.sum() != count and not names.has_role(input_name(path)):
            values = values[owners]
        if len(values) != count or values.dtype.kind not in "biufSUO" or np.prod(values.shape[1:]) > MAX_WIDTH:
            skipped += [] if len(values) == ends.sum() and names.ENDS.fullmatch(input_name(path)) else [path]
        elif values.dtype.kind in "biuf":
            rows = values.reshape(count, -1)
            table.add(path, rows[:, 0] if rows.shape[1] == 1 else rows)
        elif values.ndim == 1:
            table.add(path, cells.as_text(np.char.decode(values) if values.dtype.kind == "S" else values))
        else:
            skipped.append(path)
    _skip(table, skipped)


def _split_inputs(table: Table, role: str, own: Any, rows: Array) -> None:
    """Where a file names its inputs, each becomes a column, which can then be given another role."""
    table.known[role] = {}
    for name, values in zip(checked_names(f"{role}_names", own, rows) or (), rows.T, strict=True):
        table.known[role][table.add(f"{role}_{name}" if name in table.columns else name, values)] = name
