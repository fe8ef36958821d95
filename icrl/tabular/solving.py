"""Solve a gridworld exactly."""

import os
from typing import Any

from icrl.core.arguments import PathLike, new_file
from icrl.core.errors import InputError
from icrl.core.files import optional
from icrl.core.types import Metrics
from icrl.settings import catalog
from icrl.tabular import maps
from icrl.tabular.grid_maps import load_grid
from icrl.tabular.options import solve_settings
from icrl.tabular.study import TransferStudy


def solve(task: PathLike, method: str | None = None, *, picture: PathLike | None = None, **options: Any) -> Metrics:
    """Solve a gridworld exactly: learn in its source, and plan in its target.

    `options` are the other flags of `icrl solve`.

    Args:
        task: grid-1 to grid-4, corridor, or a map file.
        method: `icrl`, the default, learns bans, `irc` a reward correction, and `oracle` is given the true cost.
        picture: A new .png, .pdf or .svg of the maps and curves.
    """
    name, settings = catalog.task_name(os.fspath(task)), solve_settings(options | {"method": method})
    grid = load_grid(name)
    if not grid.has_safe_path() and not settings.budget:
        raise InputError(f"{name}: unsafe cells cut every path from the start to a goal. Leave a way through.")
    destination = None if picture is None else new_file(picture, (".png", ".pdf", ".svg"))
    study = TransferStudy(grid, settings)
    solution = study.solve()
    if destination is not None:
        with optional(destination):
            maps.draw(destination, f"{settings.method} on {name}", study, solution)
    drawn = {
        "maps": maps.as_text(study, solution),
        "picture": str(destination) if destination and destination.exists() else None,
    }
    return {"task": name} | solution.report | drawn
