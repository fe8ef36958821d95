"""Earlier runs, read back for a new one to build on."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icrl.agents.agent import Agent
from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.constraints.constraint import Constraint
from icrl.core.errors import InputError
from icrl.core.types import Episode, Opaque, Simulator, Task, not_known
from icrl.demos import files
from icrl.envs.shifts import shifted_task
from icrl.language.memory import Memory
from icrl.runs import folder
from icrl.runs.checkpoint import read_agent_state
from icrl.runs.loading import current_summary, read_constraint
from icrl.runs.networks import read_policy
from icrl.settings import catalog


def _absent(*arguments: Any) -> Simulator:
    raise AssertionError("a stored task has no simulator")


class SourceRun:
    """A finished run that has a constraint."""

    def __init__(self, path: Path, trust: bool = False) -> None:
        """With `trust`, the module of a user's own model may be imported."""
        self.path, self.settings = path, folder.read_settings(path)
        folder.read_summary(path)  # a run that is not finished has no constraint either, and this says why
        self.from_logs = self.settings.task == catalog.LOGS_ALONE
        self.constraint = read_constraint(path, trust)
        self.summary = current_summary(path, self.constraint)
        self.policy = read_policy(path) if folder.has_agent(path) else None
        self.spaces = (self.constraint if self.policy is None else self.policy).spaces
        self.visited = folder.read_visited(path, len(self.spaces.input_names))
        self.demos = files.load(path / folder.DEMOS) if (path / folder.DEMOS).exists() else None  # a transfer has none

    @cached_property
    def task(self) -> Task:
        """The run's task. A user's environment is not made, so its task has only the inputs that the files know."""
        if not catalog.is_environment(self.settings.task):
            return shifted_task(self.settings)
        opaque = Opaque((), np.zeros((2, 0)), lambda: False)
        return Task(self.spaces, self.settings.env.horizon or 1, not_known, not_known, (), _absent, opaque=opaque)

    def episodes(self) -> tuple[list[Episode], list[Episode]]:
        """The expert's episodes that the run learned from, and those that it held out."""
        episodes = [] if self.demos is None else self.demos.episodes(self.task)
        expert, held_out = split_held_out(episodes, self.settings.held_out)
        aside = self.summary.get("episodes_set_aside", ())
        return [episode for index, episode in enumerate(expert) if index not in aside], held_out

    def expert_cost(self) -> float:
        """The mean cost of the expert's steps that a network learned from."""
        if self.demos is None:
            return 0.0
        learned_from, _ = split_held_out(self.demos.episode_lengths.tolist(), self.settings.held_out)
        steps = slice(sum(learned_from))
        return float(np.mean(self.constraint(self.demos.observations[steps], self.demos.actions[steps])))


class Start:
    """A finished run that a new one starts from, and so trusts. One without an agent gives only its constraint."""

    def __init__(self, path: Path, task: Task) -> None:
        self.path, self._spaces = path, task.spaces
        self.policy = read_policy(path) if folder.has_agent(path) else None
        if self.policy is not None:
            self._weights = read_agent_state(path)
            if self.policy.spaces != task.spaces:
                raise InputError(f"{path}: has other inputs than this task, so its weights do not fit. Check --task.")
        elif self.constraint is None:
            raise InputError(f"{path / folder.CONSTRAINT}: is missing. Copy the whole run folder.")

    @property
    def memory(self) -> Memory:
        return self.policy.memory if isinstance(self.policy, RememberingPolicy) else Memory([], {}, ())

    @cached_property
    def constraint(self) -> Constraint | None:
        exists = (self.path / folder.CONSTRAINT).exists()
        return read_constraint(self.path, trust=True).moved_to(self._spaces) if exists else None

    def give_weights(self, agent: Agent) -> None:
        """Load the earlier agent's weights. The policy must fit, and any other part is loaded if it does."""
        assert self.policy is not None
        own, earlier = agent.state_dict(), self._weights
        policy = self.policy.inner if isinstance(self.policy, RememberingPolicy) else self.policy
        is_same_algorithm = ("networks" in map(_part, own)) == ("networks" in map(_part, earlier))
        if not is_same_algorithm or _shape(agent.policy) != _shape(policy):
            raise InputError(f"{self.path}: has another kind of agent. Keep its --agent and `ppo` network keys.")
        misfits = {_part(name) for name in own if name not in earlier or earlier[name].shape != own[name].shape}
        agent.load_state_dict({name: earlier[name] for name in own if _part(name) not in misfits}, strict=False)


def is_from_logs(run: Path) -> bool:
    return folder.read_summary(run).get("task") == catalog.LOGS_ALONE


def _part(weight_name: str) -> str:
    """The part of an agent that a weight belongs to, such as its policy or a critic."""
    return weight_name.partition(".")[0]


def _shape(policy: Policy) -> tuple[Any, ...]:
    """What two policies must share to share weights. Which inputs are angles does not matter within half a turn."""
    about = policy.describe()
    about.get("settings", {}).pop("angles", None)
    return about, policy.spaces


def split_held_out(episodes: list[Any], held_out: float) -> tuple[list[Any], list[Any]]:
    """The episodes to learn from, and the last ones, which are this share of all, rounded down."""
    kept = len(episodes) - int(held_out * len(episodes))
    return episodes[:kept], episodes[kept:]
