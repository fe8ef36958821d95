"""The steps of a run whose constraint is a network."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from icrl.constraints.constraint import Constraint, Estimator
from icrl.constraints.likelihood.choosing import estimator_class
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.ftg import PlayEpisodes, TrajectoryGenerator
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.likelihood.stand_in import fit_stand_in
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.core.errors import InputError
from icrl.core.randomness import random_stream
from icrl.core.types import Metrics
from icrl.runs.family import Family
from icrl.runs.networks import model_class
from icrl.runs.setup import Setup
from icrl.runs.sources import SourceRun
from icrl.runs.verdict import network_status
from icrl.settings.enforcement import pays_penalty
from icrl.training.alternation import Alternation
from icrl.training.deadline import Deadline
from icrl.training.loop import Loop, Schedule
from icrl.training.refinement import Refinement

# The `constraint` settings that must be the same for a run to go on from an earlier run's weights.
MODEL_SHAPE = {"inputs", "task_inputs", "soft", "hidden", "scale_inputs", "dropout", "masks", "correction"}
STAND_IN_EPISODES = 100  # of the expert's, at most, around which the summary's rule is fitted


class NetworkFamily(Family):
    """Learns a network in turns with the agent, or takes one from an earlier run, to keep it or to refine it."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.method.model is not None
        self.model_class = model_class(setup.method.model)

    def prepare(self) -> None:
        settings = self.setup.settings
        if self.setup.inherited is not None:
            model = self._of_own_kind(self.setup.inherited)
            if model is None or model.settings != settings.constraint:
                raise self._of_another_kind()
        estimator_class(settings)  # which refuses settings that no estimator takes
        if settings.constraint.soft and settings.termination.enabled and not pays_penalty(settings):
            raise InputError("termination would keep the agent from spending a budget. Give --enforcement multiplier.")
        if settings.constraint.soft and self.setup.seeks_loopholes:
            raise InputError("a network's soft constraint cannot be searched for loopholes. Use --method rule-search.")
        self._refuse_rule_settings()

    def _of_own_kind(self, constraint: Constraint) -> ConstraintModel | None:
        is_network = isinstance(constraint, ConstraintModel)
        return cast(ConstraintModel, constraint) if is_network and constraint.kind == self.model_class.kind else None

    def _warm_start(self) -> tuple[ConstraintModel, SourceRun] | None:
        """The network of the run that this one starts from, and that run, if learning can go on from its weights."""
        start, settings = self.setup.start, self.setup.settings.constraint
        if start is None or start.constraint is None:
            return None
        earlier = SourceRun(start.path)
        model = self._of_own_kind(earlier.constraint)
        if model is None or earlier.from_logs:  # a network from logs has its inputs in other units
            return None
        if model.settings.model_dump(include=MODEL_SHAPE) != settings.model_dump(include=MODEL_SHAPE):
            return None
        model.settings = settings
        return model, earlier

    def warnings(self) -> Iterator[str]:
        start = self.setup.start
        if start is not None and self._warm_start() is None:
            taken = "log" if start.policy is None else "agent"
            yield f"{start.path} has no constraint that this method can go on from, so only its {taken} is taken over."

    def schedule(self, loop: Loop, deadline: Deadline) -> Schedule:
        source = self.setup.source
        schedule = self._alternation(loop) if source is None else self._from_source(loop, source)
        self._take_over_start(loop)
        return schedule

    def _alternation(self, loop: Loop) -> Schedule:
        warm_start = self._warm_start()
        if warm_start is None:
            return Alternation(loop, self._likelihood(self._new_model(), loop.play))
        model, earlier = warm_start
        estimator = self._likelihood(model, loop.play)
        estimator.warm_start(earlier.visited, earlier.summary["constraint_confirmed"])
        return Alternation(loop, estimator)

    def _from_source(self, loop: Loop, source: SourceRun) -> Schedule:
        is_confirmed = source.summary["constraint_confirmed"]
        model = cast(ConstraintModel, self.setup.inherited).on_device(self.setup.settings.device)
        loop.findings["constraint_confirmed"], loop.constraint = is_confirmed, model
        if not self.setup.seeks_loopholes:
            loop.expert_cost = source.expert_cost()
            return Schedule(loop)
        estimator = self._likelihood(model, loop.play)
        estimator.warm_start(source.visited, is_confirmed)
        loop.visited.add(source.visited)
        return Refinement(loop, estimator)

    def estimator(self, player: PlayEpisodes) -> Estimator:
        return self._likelihood(self._new_model(), player)

    def _new_model(self) -> ConstraintModel:
        return self.model_class(self.setup.task.spaces, self.setup.settings.constraint)

    def _likelihood(self, model: ConstraintModel, player: PlayEpisodes) -> LikelihoodEstimator:
        settings, task, expert = self.setup.settings, self.setup.task, self.setup.expert
        model = model.on_device(settings.device)
        rng = random_stream(settings.seed, "inference")
        generator = None
        if settings.flow.enabled:
            generator = TrajectoryGenerator(task.spaces, task.horizon, expert, player, settings.flow, settings.device)
        lacks_rewards = np.isnan(expert[0].rewards[0])
        estimate = RewardEstimate(task.spaces, task.horizon, expert, rng) if lacks_rewards else None
        # The expert's own episodes cross a margin, so under one no agent could meet a low rate of violating episodes.
        cautious = settings.violation_rate is None
        most_violators = self.setup.most_violators
        return estimator_class(settings)(
            model, expert, settings.safeguards, rng, generator, task.discount, estimate, most_violators, cautious
        )

    def conclusion(self, loop: Loop, summary: Metrics) -> Metrics:
        setup = self.setup
        if not setup.infers:
            return super().conclusion(loop, summary)
        model = cast(ConstraintModel, loop.constraint)
        steps = [episode.inputs for episode in setup.expert[:: 1 + len(setup.expert) // STAND_IN_EPISODES]]
        if loop.visited:
            steps.append(loop.visited.steps())
        stand_in = fit_stand_in(model, np.concatenate(steps), random_stream(setup.settings.seed, "audit"))
        status = network_status(summary, forbids=bool(stand_in.boxes))
        return {"status": status, "rule": stand_in.caveated(model.spaces.symbols), "alternatives": []}
