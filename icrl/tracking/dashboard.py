"""A W&B workspace with a panel for each thing that a run logs."""

import os
from typing import Any

from icrl.core.errors import require
from icrl.runs import names
from icrl.runs.mirror import DEFAULTS, FAILED

INFERENCE_KEYS = ("out_earning", "evidence_steps", "evidence_cost", "expert_cost", "loss")
FINAL_KEYS = ("feasible_reward", "violation_rate")


def create(entity: str, project: str | None) -> str:
    """Save the workspace in W&B, and give its address."""
    require("wandb_workspaces", "wandb")
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    try:
        return workspace(entity, project or os.environ["WANDB_PROJECT"]).save().url
    except Exception as error:  # W&B and its transports have no common error
        raise ConnectionError(f"{FAILED}: {error} Check `wandb login`, the entity and the project.") from None


def workspace(entity: str, project: str) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    def lines(group: str, keys: tuple[str, ...], axis: str) -> list[Any]:
        return [panels.LinePlot(title=key.replace("_", " "), x=axis, y=[f"{group}/{key}"]) for key in keys]

    def media(*keys: str) -> list[Any]:
        return [panels.MediaBrowser(title=key, media_keys=[key]) for key in keys]

    sections = {
        "Results": [
            panels.BarPlot(title=key.replace("_", " "), metrics=[f"{names.FINAL}/{key}"]) for key in FINAL_KEYS
        ],
        **{group.title(): lines(group, keys, names.STEPS) for group, keys in names.GROUPS.items()},
        "Inference": lines(names.INFERENCE, INFERENCE_KEYS, names.ROUNDS),
        "What was learned": [
            *media(*names.PICTURES.values(), names.VIDEO),
            *(panels.LinePlot(title=key, y=[key]) for key in names.EPISODE_COSTS.values()),
            panels.WeavePanelSummaryTable(table_name=names.AUDIT),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="icrl",
        sections=[workspaces.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
        settings=workspaces.WorkspaceSettings(x_axis=names.STEPS),
        runset_settings=workspaces.RunsetSettings(
            groupby=[workspaces.Metric("Group"), workspaces.Config("task"), workspaces.Config("method")]
        ),
    )
