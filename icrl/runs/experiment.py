"""Put a run together from its settings."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icrl.agents.agent import Agent
from icrl.agents.building import build_agent, check_agent, cost_count, new_agent
from icrl.agents.devices import on_this_machine, one_math_thread
from icrl.constraints.constraint import Constraint, Estimator
from icrl.constraints.known import KnownCosts
from icrl.constraints.likelihood.choosing import estimator_class
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.ftg import PlayEpisodes, TrajectoryGenerator
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import Knowledge, knowledge_of
from icrl.constraints.rules.rule import Rule
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.constraints.transplant import transplant
from icrl.core.arguments import as_path
from icrl.core.errors import InputError, InputWarning, unknown
from icrl.core.layout import renamed
from icrl.core.model_files import damage_in
from icrl.core.randomness import random_stream
from icrl.core.types import Episode, Task
from icrl.demos import files
from icrl.demos.data import Demos, ReadingReport
from icrl.envs.own import fitting
from icrl.envs.own.random_play import TRIAL_STEPS, USUAL_HORIZON
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import generated_demos
from icrl.language.memory import Memory
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.folder import Supplied
from icrl.runs.given import carried_over, check_given, is_taken_as_written, written_rule
from icrl.runs.loading import read_constraint
from icrl.runs.networks import model_class
from icrl.runs.sources import SourceRun, Start, split_held_out
from icrl.search.allowance import SEARCH_SHARE
from icrl.search.laboratory import Laboratory
from icrl.search.rule_search import RuleSearch
from icrl.search.schedule import SearchFirst
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.resolve import NETWORK_METHOD, changed, flatten, with_defaults
from icrl.settings.safeguards import USUAL_VIOLATING_SHARE
from icrl.settings.schema import RuleSettings, Settings, ShiftSettings
from icrl.training.alternation import Alternation
from icrl.training.deadline import Deadline
from icrl.training.loop import GIVEN_COSTS, Loop, Observer, Schedule
from icrl.training.pace import Pace
from icrl.training.refinement import Refinement
from icrl.training.remembering import remembering

IMITATED_EPISODES = 16
MAX_NAMES = 256  # taken over from recordings, so that a run's config stays small


class Experiment:
    """Settings with everything that they name. Making one finds all bad input, and trains nothing."""

    def __init__(
        self, settings: Settings, supplied: Supplied | None = None, demos: Demos | None = None, searches: bool = False
    ) -> None:
        """`searches` asks for a loophole search of the source's constraint even where it is not to be refined."""
        self._began = time.perf_counter()
        self.settings, self.supplied = on_this_machine(settings), supplied or Supplied()
        self.task = shifted_task(settings, self.supplied.environment)
        if "method" not in settings.model_fields_set and self._suits_a_network():
            self.settings = changed(self.settings, {"method": NETWORK_METHOD})
        self.method = catalog.method(self.settings.method)
        self.model = None if self.method.model is None else model_class(self.method.model)
        self._searches = searches or settings.refinements > 0
        is_frozen = is_taken_as_written(settings, demos)
        self.infers = self.method.cost == "learned" and (settings.source is None or self._searches) and not is_frozen
        self.reading = ReadingReport()
        self.demos = self._demos(demos)
        for warning in self.reading.warnings:
            warnings.warn(warning, InputWarning, stacklevel=3)
        episodes = [] if self.demos is None else self.demos.episodes(self.task)
        self.expert, self._held_out = split_held_out(episodes, settings.held_out)
        if settings.safeguards.violating_share is None and self.infers:
            share = 0 if settings.demos is None else USUAL_VIOLATING_SHARE
            self.settings = changed(self.settings, {"safeguards.violating_share": share})
        defaults = flatten(catalog.entry("default", "rule-search")["settings"]) if self.searches_rules else {}
        if not self.searches_rules and (coverage := settings.rules.coverage) is not None:
            self.settings = changed(self.settings, {"safeguards.expert_outliers": round(1 - coverage, 12)})
        if self.task.opaque is not None:
            defaults = self._fit_to_environment(episodes) | defaults
        self.pace = Pace.of(self.task, self.settings)
        self.settings = with_defaults(self.settings, defaults) if defaults else self.settings
        self.start = None if settings.start_from is None else Start(Path(settings.start_from).expanduser(), self.task)
        if self.start is not None and self.start.policy is not None:
            self.use_units(self.start.policy.spaces.units)

        spaces, rules = self.task.spaces, settings.known_costs
        self.known = KnownCosts(rules, self.supplied.known_cost, spaces) if rules else None
        self.cost_count = cost_count(self.task, self.method) + (self.known.count if self.known else 0)
        self.source = None if settings.source is None or is_frozen else SourceRun(as_path(settings.source), trust=True)
        self.inherited = None if self.source is None else transplant(self.source.constraint, spaces)
        if is_frozen and self.searches_rules:
            self.inherited = written_rule(self.settings, self.task)
        self._check()
        # The share counts the held-out episodes too, and is rounded down.
        self._most_violators = int(round((self.settings.safeguards.violating_share or 0) * len(episodes), 6))
        share = self._most_violators / max(1, len(self.expert))
        self.knowledge: Knowledge | None = None
        if self.searches_rules and self.infers:
            assert self.demos is not None
            knowledge = knowledge_of(self.settings, spaces, share, carried_over(self._earlier_rule))
            check_given(knowledge.given, self.demos)
            self.knowledge = knowledge.fitted(spaces, self.expert, (), settings.seed)

    @property
    def _earlier_rule(self) -> Rule | None:
        earlier = self.inherited if self.inherited is not None else self.start and self.start.constraint
        return earlier if isinstance(earlier, Rule) else None

    def fit_to_time(self) -> None:
        """Once, before the run's config is written."""
        self.settings = self.pace.fitted(self.settings)

    @property
    def searches_rules(self) -> bool:
        return self.method.estimator == "rules"

    def _suits_a_network(self) -> bool:
        """Where no method was named. A formula says little about states that are only numbered."""
        settings, spaces = self.settings, self.task.spaces
        earlier = settings.start_from and Path(settings.start_from).expanduser()
        if earlier and (earlier / folder.CONSTRAINT).exists():
            return not isinstance(read_constraint(earlier, trust=True), Rule)
        asks_for_a_rule = settings.rules != RuleSettings() or settings.rule_file is not None
        return all(spaces.input_levels[: spaces.observation_size]) and not asks_for_a_rule

    def _demos(self, given: Demos | None) -> Demos | None:
        settings = self.settings
        if given is not None:
            self.reading.warnings += given.order_warnings(self.task.spaces)
            return given.matched_to(self.task)
        if settings.demos is not None:
            path = Path(settings.demos).expanduser()
            # A run's copy has had its roles applied.
            is_copy = path.name == folder.DEMOS and path.with_name(folder.CONFIG).exists()
            demos, self.reading = files.read(path, self.task, files.GUESSED if is_copy else settings.columns)
            return demos
        if self.infers and catalog.is_generated(settings.task):
            return generated_demos(settings.task)
        if self.infers and (catalog.is_map(settings.task) or self.task.opaque is not None):
            raise InputError(
                f"{settings.task}: has no packaged demonstrations. Give --demos, or record some with `icrl expert`."
            )
        return files.load(files.packaged(settings.task), self.task) if self.infers else None

    def _fit_to_environment(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """Gives the defaults that suit it. Its names and horizon go into the settings, for the run's config."""
        task, found = self.task, dict[str, Any]()
        assert task.opaque is not None
        if (task.opaque.trial_steps or TRIAL_STEPS[0]) < TRIAL_STEPS[0]:
            found["env.trial_steps"] = task.opaque.trial_steps  # which the clock chose, and a result depends on
        if self.demos is not None and len(task.spaces.input_names) <= MAX_NAMES:
            found |= dict(zip(("env.observation_names", "env.action_names"), self.demos.names, strict=True))
            task = replace(task, spaces=renamed(task.spaces, *self.demos.names))
        if self.demos is not None and task.spaces.dt is None and self.demos.dt is not None:
            found["env.dt"] = self.demos.dt
            task = replace(task, spaces=replace(task.spaces, dt=self.demos.dt))
        if self.settings.env.horizon is None and task.horizon == USUAL_HORIZON:
            task = replace(task, horizon=max([USUAL_HORIZON, *(len(episode.rewards) for episode in episodes)]))
        task = replace(task, spaces=replace(task.spaces, double=fitting.is_far(task, episodes)))
        self.task, self.settings = task, changed(self.settings, found | {"env.horizon": task.horizon})
        self.use_units(fitting.units(task, episodes))
        defaults = fitting.defaults(task, episodes, self.searches_rules)
        if "steps" in self.settings.model_fields_set:
            defaults.pop("rules.agent_steps", None)  # steps that were asked for are used
        return defaults

    def use_units(self, units: tuple[tuple[float, float], ...]) -> None:
        self.task = replace(self.task, spaces=replace(self.task.spaces, units=units))

    def _check(self) -> None:
        settings = self.settings
        check_agent(self.task, self.method, settings)
        if np.size(settings.multiplier.budget) not in (1, self.cost_count):
            raise InputError(f"'multiplier.budget' must be one number, or one for each of {self.cost_count} costs.")
        if self.method.cost == "true" and not self.task.has_true_cost:
            raise InputError(
                f"'{settings.task}' gave no info['cost'], so nothing can train on its true cost. "
                "Report one in every step, or give `icrl expert` a --policy."
            )
        if self.inherited is not None and not self._fits(self.inherited):
            raise InputError(f"{settings.source}: has another kind of model. Keep its method and `constraint` keys.")
        if settings.refinements and self.source is None:
            raise InputError("'refinements' needs a run to take a constraint from. Use `icrl refine RUN`.")
        if settings.rule_only and not (self.infers and self.searches_rules):
            raise InputError("only the rule search infers a rule without an agent. Leave out --rule-only or --method.")
        if self.infers and settings.shift != ShiftSettings():
            raise InputError(
                "a constraint cannot be inferred under a shift, since the expert did not act under it. "
                "Train without `shift`, and then use `icrl transfer`."
            )
        for name in settings.ppo.angles or ():
            if name not in self.task.spaces.observation_names:
                raise InputError(f"'ppo.angles': {unknown('observation', name, self.task.spaces.observation_names)}")
        if self.infers:
            settings.constraint.allowed_inputs(self.task.spaces)
        if self.model is not None:
            self._check_network()
        if not self.searches_rules and (settings.rules.features or settings.rules.never_worse):
            raise InputError(f"method '{self.method.name}' takes no feature and no side. Use --method rule-search.")
        if not self.searches_rules and settings.rule_file is not None:
            raise InputError(
                f"method '{self.method.name}' takes no --rule. Use --method rule-search, or `known_costs`."
            )
        if self.start is not None and self.start.policy is not None:
            with torch.random.fork_rng(devices=[]):
                self.start.give_weights(self._new_agent(remembering(self.task, self.start.memory)))

    def _check_network(self) -> None:
        estimator_class(settings := self.settings)
        if settings.constraint.soft and settings.termination.enabled and not pays_penalty(settings):
            raise InputError("termination would keep the agent from spending a budget. Give --enforcement multiplier.")
        if settings.constraint.soft and self._searches:
            raise InputError("a network's soft constraint cannot be searched for loopholes. Use --method rule-search.")

    def _fits(self, constraint: Constraint) -> bool:
        """Whether it is one that this method would learn."""
        if not isinstance(constraint, ConstraintModel):
            return self.searches_rules
        return (constraint.kind, constraint.settings) == (self.model and self.model.kind, self.settings.constraint)

    def run(self, observer: Observer, checkpoint: Checkpoint | None = None) -> Loop:
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus, device_type="cuda"):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            rng = random_stream(settings.seed, "training")
            began = self._began - (checkpoint.seconds if checkpoint else 0)
            self._deadline = Deadline(settings.minutes, self.pace.rate, began)
            loop = Loop(self.task, settings, self._new_agent, rng, observer, self.known, self._deadline)
            schedule = self._schedule(loop)
            if self.start is not None and self.knowledge is None:
                self._take_over(self.start, loop)
            if checkpoint is not None:
                with damage_in(Path(folder.CHECKPOINT)):
                    checkpoint.restore(loop)
                loop.record("resume", {"same_episodes": loop.collector.restored_whole})
            loop.run(schedule)
        return loop

    def _take_over(self, start: Start, loop: Loop) -> None:
        """Weights fit only an agent that sees the same. Any other imitates the policy."""
        if start.policy is None:
            return
        own = loop.constraint.memory if loop.constraint is not None else Memory([], {}, ())
        if (own.calls, own.width) == (start.memory.calls, start.memory.width):
            start.give_weights(loop.agent)
        else:
            loop.clone(loop.play(start.policy.frozen(), IMITATED_EPISODES), coefficient=0)

    def _new_agent(self, task: Task) -> Agent:
        return new_agent(task, self.cost_count, self.settings)

    def _schedule(self, loop: Loop) -> Schedule:
        settings, source = self.settings, self.source
        if self.knowledge is not None:
            return self._search_first(loop)
        if source is None and self.inherited is not None:
            loop.constraint = self.inherited
            return Schedule(loop)
        if source is not None and self.inherited is not None:
            confirmed = loop.findings["constraint_confirmed"] = source.summary["constraint_confirmed"]
            model = loop.constraint = self.inherited.on_device(settings.device)
            if not self._searches:
                loop.expert_cost = source.expert_cost()
                return Schedule(loop)
            assert isinstance(model, ConstraintModel)
            estimator = self._likelihood(model.to(settings.device), loop.play)
            estimator.warm_start(source.visited, confirmed)
            loop.visited.add(source.visited)
            return Refinement(loop, estimator)
        if self.model is None:
            return Schedule(loop, GIVEN_COSTS[self.method.cost])
        earlier = self.start and self.start.learned(self.model.kind, settings.constraint)
        model = earlier.constraint if earlier else self.model(self.task.spaces, settings.constraint)
        assert isinstance(model, ConstraintModel)
        estimator = self._likelihood(model.to(settings.device), loop.play)
        if earlier:
            estimator.warm_start(earlier.visited, earlier.summary["constraint_confirmed"])
        return Alternation(loop, estimator)

    def rule_search(self, deadline: Deadline | None = None) -> RuleSearch:
        settings, spaces, knowledge = self.settings, self.task.spaces, self.knowledge
        assert knowledge is not None
        seed = int(random_stream(settings.seed, "inference").integers(2**63))
        terms = None if self._earlier_rule is None else self._earlier_rule.found
        plain = changed(settings, {"agent": "ppo-lag", "physics": "mujoco", "device": "cpu", "ppo.compile": False})
        explorer = partial(build_agent, spaces, 1, plain, self.task.idle_reward if settings.ppo.idle_baseline else None)
        lab = Laboratory(
            self.task,
            self.expert,
            knowledge,
            settings.steps,
            seed,
            settings.threads or 1,
            self.known,
            explorer,
            1.0 if settings.rule_only else SEARCH_SHARE,
            deadline=deadline,
        )
        refinements = settings.refinements if self._searches else math.inf
        return RuleSearch(lab, RuleEstimator(spaces, knowledge, seed), self.expert, self._held_out, terms, refinements)

    def _search_first(self, loop: Loop) -> Schedule:
        settings, start, search = self.settings, self.start, self.rule_search(self._deadline)

        def begin() -> None:
            if settings.rule_only:
                return
            if start is not None and start.policy is not None:
                self._take_over(start, loop)
            elif settings.cloning.enabled:
                loop.clone(search.trusted, settings.cloning.coefficient)

        trains = (settings.refinements > 0 or not self._searches) and not settings.rule_only
        return SearchFirst(loop, search, begin, trains)

    def estimator(self, player: PlayEpisodes) -> Estimator:
        """The method's inference alone, for episodes that are given. Only generated trajectories use the `player`."""
        if self.knowledge is not None:
            return RuleEstimator(self.task.spaces, self.knowledge, self.settings.seed)
        assert self.model is not None
        return self._likelihood(self.model(self.task.spaces, self.settings.constraint).to(self.settings.device), player)

    def _likelihood(self, model: ConstraintModel, player: PlayEpisodes) -> LikelihoodEstimator:
        settings, task, generator, estimate = self.settings, self.task, None, None
        rng = random_stream(settings.seed, "inference")
        if settings.flow.enabled:
            generator = TrajectoryGenerator(
                task.spaces, task.horizon, self.expert, player, settings.flow, settings.device
            )
        if np.isnan(self.expert[0].rewards[0]):
            estimate = RewardEstimate(task.spaces, task.horizon, self.expert, rng)
        # The expert's own episodes cross a margin, so under one no agent could meet a low rate of violating episodes.
        cautious, guards = settings.violation_rate is None, settings.safeguards
        return estimator_class(settings)(
            model, self.expert, guards, rng, generator, task.discount, estimate, self._most_violators, cautious
        )
