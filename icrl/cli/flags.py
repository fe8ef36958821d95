"""What a flag is, and the flags that several commands share.

They are declared for plain argparse. Cyclopts and tyro each take about 0.08 s to import, where all of `icrl monitor`
takes 0.3 s. They also read a command's flags from its function, so `icrl train --help` would wait for torch.
"""

import argparse
from typing import Any

from icrl.settings.columns import ColumnSettings

COLUMNS = "columns."  # begins the keyword of each flag that names a column's role


class Flag:
    """A flag, or without dashes a positional argument. `options` are those of argparse's `add_argument`.

    A flag that is left out is not passed on, so the function's own default holds. A flag that gives a setting has
    no `type`, since the settings check its text and have the better message.
    """

    def __init__(self, name: str, help: str, **options: Any) -> None:
        self.name, self.help, self.options = name, help, options
        self.keyword: str = options.get("dest", name.removeprefix("--").replace("-", "_"))

    def add_to(self, parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
        action = self.options.get("action")
        options = {"default": argparse.SUPPRESS, **self.options}
        if action not in ("store_true", "store_false"):
            options["metavar"] = self.name.removeprefix("--").replace("-", "_").upper()
        text = f"{self.help} May repeat." if action == "append" else self.help
        parser.add_argument(self.name, help=text, **options)


def switch(name: str, help: str) -> Flag:
    return Flag(name, help, action="store_true")


def repeated(name: str, help: str, **options: Any) -> Flag:
    return Flag(name, help, action="append", **options)


def column_roles(without: str = "") -> tuple[Flag, ...]:
    """Make a flag for each setting of the section `columns`, but for one whose name the command uses otherwise."""
    flags = []
    for name, field in ColumnSettings.model_fields.items():
        if name != without:
            make = repeated if field.default == () else Flag
            flags.append(make(f"--{name.replace('_', '-')}", field.description or "", dest=COLUMNS + name))
    return tuple(flags)


TASK_HELP = "A name from `icrl list`, a map file, a Gymnasium id, or module:Name."
RULE_HELP = "A `.rule` file. Its terms are kept, each `?` is fitted, and the search adds what is missing."

COLUMN_ROLES = column_roles()
RUN = Flag("run", "A run's folder.")
RUN_OR_RULE = Flag("run", "A run's folder, or a `.rule` file.")
RECORDINGS = Flag("demos", "A file, a folder, or minari:ID.")
FITS_TASK = Flag("--task", "Also check that the recordings fit this task.")
NEW_RUN = Flag("--out", "A new folder for the run.", required=True)
TRUST = switch("--trust", "Import the module of a user's own model, if the run needs one. That runs its code.")

SET = repeated("--set", "One setting, as KEY=VALUE.", dest="overrides")
SETTINGS = (Flag("--config", "Settings, as a YAML file."), SET)
SEED = Flag("--seed", "The seed of every random stream.")
STEPS = Flag("--steps", "The most environment steps to spend on learning.")
DEVICE = Flag("--device", "Where the networks train: `cpu`, `cuda`, or `auto` for a GPU if the run gains from one.")
THREADS = Flag("--threads", "The cores to use, by default up to 8. No result depends on it.")
TRAINING = (SEED, STEPS, DEVICE, THREADS)
WANDB = Flag("--wandb", "Mirror the run in Weights & Biases: `online`, `disabled`, or `offline` in `RUN/wandb`.")
WANDB_PROJECT = Flag("--project", "The project. By default WANDB_PROJECT, or else icrl.")
WORKERS = Flag("--workers", "The number of processes, by default one for each core.", type=int)
RAY = Flag("--ray", "Run on Ray: `local`, or a cluster's address.")

FEATURE = repeated("--feature", "A formula that you suspect, as NAME=EXPR: `headway=gap/speed`.", dest="features")
PRIOR_KNOWLEDGE = (
    FEATURE,
    repeated("--never-worse", "The side of an input that is never less safe, as INPUT=lower or INPUT=higher."),
    Flag("--coverage", "The share of the expert's steps that the rule must allow."),
    switch("--soft", "Learn a budget that each episode may spend, in place of steps that are never allowed."),
    Flag("--task-inputs", "The observations that say which task an episode has, such as `goal_x,goal_y`."),
)
OWN_POLICY = (
    Flag("--policy", "Your own policy: a Stable-Baselines3 .zip, or module:name of such a model or of a function."),
    Flag("--normaliser", "The file of the VecNormalize that the model was trained behind, or `none`."),
)
SHIFTS = (
    Flag("--reward-scale", "A factor on the reward."),
    switch("--lure", "Pay the task's other reward, which leads into the forbidden region."),
    Flag("--obs-noise", "The standard deviation of the noise on what the agent and the constraint observe."),
    Flag("--dynamics-noise", "The standard deviation of the noise on every position and velocity, or a grid's slip."),
    Flag("--mass", "A factor on the mass and inertia of every body."),
    Flag("--friction", "A factor on sliding friction, or on the drag of the Swimmer's water."),
)
