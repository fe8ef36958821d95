"""The steps of a run that depend on the family of its method, as the baselines take them.

`RuleFamily` and `NetworkFamily` override these steps, and `icrl.runs.experiment` chooses among the three.
"""

from collections.abc import Iterator
from typing import Any

from icrl.constraints.constraint import Estimator
from icrl.constraints.likelihood.ftg import PlayEpisodes
from icrl.core.errors import InputError
from icrl.core.types import Metrics, Task
from icrl.envs.own import fitting
from icrl.language.memory import Memory
from icrl.runs import folder
from icrl.runs.setup import Setup
from icrl.runs.sources import Start
from icrl.runs.writer import RunWriter
from icrl.settings.resolve import changed, with_defaults
from icrl.settings.schema import Settings
from icrl.training.deadline import Deadline
from icrl.training.loop import GIVEN_COSTS, Loop, Schedule

IMITATED_EPISODES = 16  # of an earlier run's policy, where its weights do not fit the new agent


class Family:
    """Trains an agent on the true cost or on none, and learns no constraint."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    # Before training

    def completed_settings(self) -> Settings:
        """The run's settings, with the defaults of this family and of a user's environment."""
        settings = self.setup.settings
        if settings.rules.coverage is not None:
            settings = changed(settings, {"safeguards.expert_outliers": round(1 - settings.rules.coverage, 12)})
        defaults = self._environment_defaults(experiments=False)
        return with_defaults(settings, defaults) if defaults else settings

    def _environment_defaults(self, experiments: bool) -> dict[str, Any]:
        setup = self.setup
        if setup.task.opaque is None:
            return {}
        defaults = fitting.defaults(setup.task, [*setup.expert, *setup.held_out], experiments)
        if "steps" in setup.settings.model_fields_set:
            defaults.pop("rules.agent_steps", None)  # so that all the steps that were asked for are used
        return defaults

    def prepare(self) -> None:
        """Refuse what this family cannot do, and read what else it needs."""
        if self.setup.inherited is not None:
            raise self._of_another_kind()
        self._refuse_rule_settings()

    def _of_another_kind(self) -> InputError:
        source = self.setup.settings.source
        return InputError(f"{source}: has another kind of model. Keep its method and `constraint` keys.")

    def _refuse_rule_settings(self) -> None:
        settings, name = self.setup.settings, self.setup.method.name
        if settings.rules.features or settings.rules.never_worse:
            raise InputError(f"method '{name}' takes no feature and no side. Use --method rule-search.")
        if settings.rule_file is not None:
            raise InputError(f"method '{name}' takes no --rule. Use --method rule-search, or `known_costs`.")

    def warnings(self) -> Iterator[str]:
        """Sentences that are shown when the run first begins."""
        yield from ()

    def notes(self) -> Iterator[str]:
        """Sentences that are shown whenever the run begins or goes on."""
        yield from ()

    # Training

    def schedule(self, loop: Loop, deadline: Deadline) -> Schedule:
        """Give the loop its first constraint and its agent's first weights, and say when inference happens."""
        self._take_over_start(loop)
        return Schedule(loop, GIVEN_COSTS[self.setup.method.cost])

    def _take_over_start(self, loop: Loop) -> None:
        if self.setup.start is not None:
            take_over(self.setup.start, loop)

    def estimator(self, player: PlayEpisodes) -> Estimator:
        """The method's inference alone, for episodes that are given. Only generated trajectories use the `player`."""
        raise NotImplementedError

    # After training

    def save(self, loop: Loop, writer: RunWriter) -> None:
        """Write the run's policy and its constraint."""
        self._save_policy(loop, writer)
        constraint = loop.result or loop.constraint
        if constraint is not None:
            writer.write_constraint(constraint.on_device("cpu"))  # where it is judged and drawn

    def _save_policy(self, loop: Loop, writer: RunWriter) -> None:
        loop.policy.save(writer.path / folder.POLICY)

    def conclusion(self, loop: Loop, summary: Metrics) -> Metrics:
        """The summary's `status`, `rule` and `alternatives`. A transfer has its source's, and a baseline has none."""
        source = self.setup.source
        return {key: source.summary.get(key) if source else None for key in ("status", "rule", "alternatives")}

    def task_for_audit(self) -> Task | None:
        """The simulator in which the audit plays random agents, or None if the run was granted no time for that."""
        return None if self.setup.settings.minutes else self.setup.task


def take_over(start: Start, loop: Loop) -> None:
    """Start the agent from an earlier run's. Weights fit only an agent that sees the same, so any other imitates."""
    if start.policy is None:
        return
    memory = loop.constraint.memory if loop.constraint is not None else Memory([], {}, ())
    if (memory.calls, memory.width) == (start.memory.calls, start.memory.width):
        start.give_weights(loop.agent)
    else:
        loop.clone(loop.play(start.policy.frozen(), IMITATED_EPISODES), coefficient=0)
