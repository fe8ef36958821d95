"""Build a run's parts from its settings: the setup, the family of its method, and the training loop."""

import time
from pathlib import Path

import torch

from icrl.agents.devices import one_math_thread
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in
from icrl.core.randomness import random_stream
from icrl.demos.data import Demos
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.checks import check_setup
from icrl.runs.family import Family
from icrl.runs.folder import Supplied
<<<<<<< HEAD
from icrl.runs.given import carried_over, check_given, is_taken_as_written, written_rule
from icrl.runs.loading import read_constraint
from icrl.runs.networks import model_class
from icrl.runs.sources import SourceRun, Start, split_held_out
from icrl.search.attack_runner import AttackRunner
from icrl.search.rule_search import RuleSearch
from icrl.search.schedule import SearchFirst
from icrl.search.step_budget import SEARCH_SHARE
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.resolve import NETWORK_METHOD, changed, flatten, with_defaults
from icrl.settings.safeguards import USUAL_VIOLATING_SHARE
from icrl.settings.schema import RuleSettings, Settings, ShiftSettings
from icrl.training.alternation import Alternation
=======
from icrl.runs.network_family import NetworkFamily
from icrl.runs.rule_family import RuleFamily, RuleWithoutAgent
from icrl.runs.setup import Setup
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
>>>>>>> next
from icrl.training.deadline import Deadline
from icrl.training.loop import Loop, Observer


class Experiment(Setup):
    """A run that is ready to start. Making one finds all bad input, and trains nothing."""

    def __init__(
        self,
        settings: Settings,
        supplied: Supplied | None = None,
        demos: Demos | None = None,
        seeks_loopholes: bool = False,
    ) -> None:
        """`seeks_loopholes` asks for a search of the source's constraint even where that is not to be refined."""
        self._began = time.perf_counter()
        super().__init__(settings, supplied or Supplied(), demos, seeks_loopholes)
        self.family = family_of(self)
        self.settings = self.family.completed_settings()
        check_setup(self)
        self.family.prepare()

    def run(self, observer: Observer, checkpoint: Checkpoint | None = None) -> Loop:
        """Build the loop and its schedule, and run it from the start or from the checkpoint."""
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus, device_type="cuda"):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            rng = random_stream(settings.seed, "training")
            began = self._began - (checkpoint.seconds if checkpoint else 0)
            deadline = Deadline(settings.minutes, self.pace.rate, began)
            loop = Loop(self.task, settings, self.new_agent, rng, observer, self.known, deadline)
            schedule = self.family.schedule(loop, deadline)
            if checkpoint is not None:
                with damage_in(Path(folder.CHECKPOINT)):
                    checkpoint.restore(loop)
                loop.record("resume", {"same_episodes": loop.collector.restored_whole})
            loop.run(schedule)
        return loop


<<<<<<< HEAD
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
        runner = AttackRunner(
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
        return RuleSearch(
            runner, RuleEstimator(spaces, knowledge, seed), self.expert, self._held_out, terms, refinements
        )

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

    def estimator(self, player: Player) -> Estimator:
        """The method's inference alone, for episodes that are given. Only generated trajectories use the `player`."""
        if self.knowledge is not None:
            return RuleEstimator(self.task.spaces, self.knowledge, self.settings.seed)
        assert self.model is not None
        return self._likelihood(self.model(self.task.spaces, self.settings.constraint).to(self.settings.device), player)

    def _likelihood(self, model: ConstraintModel, player: Player) -> LikelihoodEstimator:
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
=======
def family_of(setup: Setup) -> Family:
    """This is the one place where a run asks what kind of method it has."""
    is_rule_search = setup.method.estimator == "rules"
    if not workload(setup.settings).trains_agent:
        if not (is_rule_search and setup.infers):
            raise InputError("only the rule search infers a rule without an agent. Leave out --rule-only or --method.")
        return RuleWithoutAgent(setup)
    if setup.method.cost != "learned":
        return Family(setup)
    return RuleFamily(setup) if is_rule_search else NetworkFamily(setup)
>>>>>>> next
