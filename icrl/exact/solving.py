"""Solve a gridworld exactly."""

import os
from typing import Any

from icrl.core.arguments import PathLike, new_file
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.envs.grid_maps import load_grid
from icrl.exact import maps
from icrl.exact.study import Study
from icrl.runs.figures import optional
from icrl.settings import catalog
from icrl.settings.solving import solve_settings


def solve(task: PathLike, method: str | None = None, *, picture: PathLike | None = None, **options: Any) -> Metrics:
    """Learn bans (`icrl`) or a correction (`irc`) in a grid's source, and score the best policies under it exactly.

    `task` is a grid's name or a map file, and `options` are the flags of `icrl solve`.
    """
    name, settings = catalog.task_name(os.fspath(task)), solve_settings(options | {"method": method})
    grid = load_grid(name)
    if not grid.has_safe_path() and not settings.budget:
        raise InputError(f"{name}: unsafe cells cut every path from the start to a goal. Leave a way through.")
    destination = None if picture is None else new_file(picture, (".png", ".pdf", ".svg"))
    study = Study(grid, settings)
    solution = study.solve()
    if destination is not None:
        with optional(destination):
            maps.draw(destination, f"{settings.method} on {name}", study, solution)
    drawn = {
        "maps": maps.as_text(study, solution),
        "picture": str(destination) if destination and destination.exists() else None,
    }
    return {"task": name} | solution.report | drawn
