"""From a table to demonstrations, with an account of how it was read."""

import numpy as np

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, Spaces
from icrl.core.types import Array
from icrl.demos import cells
from icrl.demos.columns import guess_observations, input_names, named_roles
from icrl.demos.data import Demos, Reading, checked, is_numbered
from icrl.demos.episodes import cut, time_unit
from icrl.demos.expected import CLOSING_MARK, Bridging
from icrl.demos.table import Table
from icrl.settings.schema import ColumnSettings

HEADINGS = {"ignore": "left out"}


def demos_of(table: Table, named: ColumnSettings, spaces: Spaces | None) -> tuple[Demos, Reading]:
    roles = named_roles(table, named, spaces)
    acted = [cells.numbers(table, name).reshape(len(table), -1) for name in roles.action]
    steps = cut(table, roles, named, np.all([(column != column).all(1) for column in acted], axis=0))
    roles.observation = roles.observation or guess_observations(table, roles)
    names = [input_names(table, getattr(roles, role), role, spaces) for role in ("observation", "action")]
    if max(map(len, names)) > MAX_WIDTH:
        raise InputError(f"has {max(map(len, names)):,} inputs, over the limit of {MAX_WIDTH:,}. Use fewer columns.")
    observations, actions = _rows(table, roles.observation, steps.seen), _rows(table, roles.action, steps.acted)
    rewards = _rows(table, roles.reward, steps.acted) if roles.reward else None
    cells.check_commas(table, roles.observation + roles.action + roles.reward + roles.step)
    others, roles.extra = roles.extra + roles.free(table), []
    kept = others + [name for name in roles.time if table.columns[name].dtype == object]
    kept += roles.step * bool(roles.time) + roles.episode * (len(roles.episode) > 1)
    units = [table.unit(name) for name in roles.observation + roles.action for _ in range(table.width(name))]
    extras = {name: table.columns[name][steps.seen] for name in kept}
    if isinstance(named, Bridging) and named.mark in extras and len(steps.seen) < len(table):
        extras[CLOSING_MARK] = np.repeat(table.columns[named.mark][steps.ends], steps.lengths, axis=0)
    demos = checked(
        observations,
        actions,
        steps.lengths,
        rewards,
        *(None if table.lines is None and is_numbered(some) else some for some in names),
        episode_labels=steps.labels,
        times=steps.times,
        units={name: unit for name, unit in zip(names[0] + names[1], units, strict=True) if unit},
        time_unit=time_unit(table, roles, steps.times),
        extras=extras,
    )
    by_role = {HEADINGS.get(role, role): columns for role, columns in vars(roles).items()} | {"kept beside": others}
    account = {role: [table.title(name) for name in columns] for role, columns in by_role.items() if columns}
    account["episodes by"] = steps.how or ["file"]
    if closing := len(table) - len(steps.seen):
        account["left out"] = [*account.get("left out", []), f"{closing:,} last observations, which no action follows"]
    return demos, Reading(account, table.warnings)


def _rows(table: Table, columns: list[str], rows: Array) -> Array:
    """These rows of these columns, side by side."""
    parts = [cells.numbers(table, name).reshape(len(table), -1) for name in columns]
    kind = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
    if len(rows) == len(table) and (np.diff(rows) == 1).all():
        found = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1, dtype=kind)
    else:
        found = np.concatenate([part[rows] for part in parts], axis=1, dtype=kind)
    if table.lines is not None and not np.isfinite(found).all():
        row, column = np.unravel_index(np.isfinite(found).argmin(), found.shape)
        name = np.repeat(columns, [part.shape[1] for part in parts])[column]
        raise InputError(
            f"{table.place(rows[row])}: '{table.title(name)}' is empty or not finite. Fill it in, remove the row, "
            f"or leave the column out with --ignore {name}."
        )
    return found
