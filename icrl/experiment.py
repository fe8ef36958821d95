"""Put a run together from its settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from icrl.agents.agent import Agent
from icrl.constraints.ftg import TrajectoryGenerator
from icrl.constraints.inference import Inference
from icrl.constraints.known import KnownCosts
from icrl.constraints.model import ConstraintModel
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.constraints.transplant import transplant
from icrl.core.errors import InputError, unknown
from icrl.core.model_files import damage_in
from icrl.core.types import Episode
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.own import fitting
from icrl.envs.own.check import USUAL_HORIZON
from icrl.envs.own.layout import renamed
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import generated_demos
from icrl.parts import (
    GIVEN_COSTS,
    check_agent,
    cost_count,
    model_class,
    new_agent,
    on_this_machine,
    one_math_thread,
    random_stream,
)
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.folder import Supplied
from icrl.settings import catalog
from icrl.settings.resolve import changed, with_defaults
from icrl.settings.schema import Settings, ShiftSettings
from icrl.sources import Source, Start, split_held_out
from icrl.training.loop import Loop, Observer
from icrl.training.search import search

USUAL_VIOLATING_SHARE = 0.1
MAX_NAMES = 256  # taken over from recordings, so that a run's config stays small


class Experiment:
    """Settings with everything that they name. Making one finds all bad input, and trains nothing."""

    def __init__(
        self, settings: Settings, supplied: Supplied | None = None, demos: Demos | None = None, searches: bool = False
    ) -> None:
        """`searches` asks for a loophole search of the source's constraint even where nothing is to be mended."""
        self.settings, self.supplied = on_this_machine(settings), supplied or Supplied()
        self.task, self.method = shifted_task(settings, self.supplied.environment), catalog.method(settings.method)
        self.model = None if self.method.model is None else model_class(self.method.model)
        self._searches = searches or settings.mends > 0
        self.infers = self.method.cost == "learned" and (settings.source is None or self._searches)
        self.demos = self._demos(demos)
        episodes = [] if self.demos is None else self.demos.episodes(self.task)
        self.expert, _ = split_held_out(episodes, settings.held_out)
        if settings.safeguards.violating_share is None and self.infers:
            share = 0 if settings.demos is None else USUAL_VIOLATING_SHARE
            self.settings = changed(self.settings, {"safeguards.violating_share": share})
        if self.task.opaque is not None:
            self._fit_to_environment(episodes)
        self.start = None if settings.start_from is None else Start(Path(settings.start_from).expanduser(), self.task)
        if self.start is not None:
            self.use_units(self.start.policy.spaces.units)

        spaces, rules = self.task.spaces, settings.known_costs
        self.known = KnownCosts(rules, self.supplied.known_cost, spaces) if rules else None
        self.cost_count = cost_count(self.task, self.method) + (self.known.count if self.known else 0)
        self.source = None if settings.source is None else Source(Path(settings.source).expanduser())
        self.inherited = None if self.source is None else transplant(self.source.constraint, spaces)
        self._check()

    def _demos(self, given: Demos | None) -> Demos | None:
        settings = self.settings
        if given is not None:
            return given.matched_to(self.task)
        if settings.demos is not None:
            return files.load(Path(settings.demos).expanduser(), self.task)
        if self.infers and catalog.is_generated(settings.task):
            return generated_demos(settings.task)
        if self.infers and (catalog.is_map(settings.task) or self.task.opaque is not None):
            raise InputError(
                f"{settings.task}: has no packaged demonstrations. Give --demos, or record some with `icrl expert`."
            )
        return files.load(files.packaged(settings.task), self.task) if self.infers else None

    def _fit_to_environment(self, episodes: Sequence[Episode]) -> None:
        """What is found here goes into the settings, so that the run's config gives the same task again."""
        task, found = self.task, {}
        assert task.opaque is not None
        if self.demos is not None and len(task.spaces.input_names) <= MAX_NAMES:
            found = dict(zip(("env.observation_names", "env.action_names"), self.demos.names, strict=True))
            task = replace(task, spaces=renamed(task.spaces, *self.demos.names))
        if self.settings.env.horizon is None and task.horizon == USUAL_HORIZON:
            task = replace(task, horizon=max([USUAL_HORIZON, *(len(episode.rewards) for episode in episodes)]))
        self.task, settings = task, changed(self.settings, found | {"env.horizon": task.horizon})
        self.use_units(fitting.units(task, episodes))
        self.settings = with_defaults(settings, fitting.defaults(task, episodes))

    def use_units(self, units: tuple[tuple[float, float], ...]) -> None:
        self.task = replace(self.task, spaces=replace(self.task.spaces, units=units))

    def _check(self) -> None:
        settings, names = self.settings, self.task.spaces.input_names
        check_agent(self.task, self.method, settings)
        if np.size(settings.multiplier.budget) not in (1, self.cost_count):
            raise InputError(f"'multiplier.budget' must be one number, or one for each of {self.cost_count} costs.")
        if self.method.cost == "true" and not self.task.has_true_cost:
            raise InputError(
                f"'{settings.task}' gave no info['cost'], so nothing can train on its true cost. "
                "Report one in every step, or give `icrl expert` a --policy."
            )
        own_model = self.model and self.model.kind, settings.constraint
        if self.inherited is not None and (self.inherited.kind, self.inherited.settings) != own_model:
            raise InputError(f"{settings.source}: has another kind of model. Keep its method and `constraint` keys.")
        if settings.mends and self.source is None:
            raise InputError("'mends' needs a run to take a constraint from. Use `icrl refine RUN`.")
        if self.infers and settings.shift != ShiftSettings():
            raise InputError(
                "a constraint cannot be inferred under a shift, since the expert did not act under it. "
                "Train without `shift`, and then use `icrl transfer`."
            )
        for name in (self.infers and settings.constraint.inputs) or ():
            if name not in names:
                raise InputError(f"'constraint.inputs': {unknown('input', name, names)}")
        if self.start is not None:
            with torch.random.fork_rng(devices=[]):
                self.start.give_weights(self._new_agent())

    def run(self, observer: Observer, checkpoint: Checkpoint | None = None) -> Loop:
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            rng = random_stream(settings.seed, "training")
            loop = Loop(self.task, settings, self._new_agent, rng, observer, self.known)
            if self.start is not None:
                self.start.give_weights(loop.agent)
            train = self._prepared(loop)
            if checkpoint is not None:
                with damage_in(Path(folder.CHECKPOINT)):
                    checkpoint.restore(loop)
                loop.record("resume", {"same_episodes": loop.collector.restored_whole})
            train()
        return loop

    def _new_agent(self) -> Agent:
        return new_agent(self.task, self.cost_count, self.settings)

    def _prepared(self, loop: Loop) -> Callable[[], None]:
        """Give the loop its constraint and its inference, and say what it is to do."""
        settings, source = self.settings, self.source
        if source is not None and self.inherited is not None:
            confirmed = loop.findings["constraint_confirmed"] = source.summary["constraint_confirmed"]
            model = loop.constraint = self.inherited.to(settings.device)
            if not self._searches:
                return partial(loop.train_under, model, source.expert_cost())
            inference = self._inference(model, loop)
            inference.recall(source.visited, confirmed)
            loop.visited.add(source.visited)
            return partial(search, loop, inference)
        if self.model is None:
            return partial(loop.train, GIVEN_COSTS[self.method.cost])
        earlier = self.start and self.start.learned(self.model.kind, settings.constraint)
        model = earlier.constraint if earlier else self.model(self.task.spaces, settings.constraint)
        inference = self._inference(model, loop)
        if earlier:
            inference.recall(earlier.visited, earlier.summary["constraint_confirmed"])
        return partial(loop.infer_and_train, inference)

    def _inference(self, model: ConstraintModel, loop: Loop) -> Inference:
        settings, task, generator, estimate = self.settings, self.task, None, None
        assert self.demos is not None
        rng = random_stream(settings.seed, "inference")
        if settings.flow.enabled:
            generator = TrajectoryGenerator(
                task.spaces, task.horizon, self.expert, loop.play, settings.flow, settings.device
            )
        if np.isnan(self.expert[0].rewards[0]):
            estimate = RewardEstimate(task.spaces, task.horizon, self.expert, rng)
        violators = math.ceil(round((settings.safeguards.violating_share or 0) * len(self.demos.episode_lengths), 6))
        loop.constraint = model.to(settings.device)
        loop.inference = Inference(
            model, self.expert, settings.safeguards, rng, generator, task.discount, estimate, violators
        )
        return loop.inference
