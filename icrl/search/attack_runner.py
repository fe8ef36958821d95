"""Ask the simulator what can still be gained over the expert under a rule."""

import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.agents.ppo import PPO
from icrl.agents.probes import Player, Probe, ProbePlan, random_plan, range_limited_plan
from icrl.agents.remembering_policy import RememberingActor
from icrl.agents.tuning import EvolutionStrategy, PerturbedClone
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.gains import cumulative_violation, violation
from icrl.core.errors import InputWarning
from icrl.core.parallel import side_by_side
from icrl.core.processes import CAN_FORK
from icrl.core.types import Actor, Array, Cost, Episode, RandomAgent, Simulator, Task, step_count
from icrl.envs.fitted.dynamics import DynamicsModel, can_be_modelled
from icrl.language.memory import Memory
from icrl.language.tree import Node
from icrl.search.adversary_training import FIRST_WEIGHT, NOISE, Sampling, Trainer, Update
from icrl.search.attacks import AttackPlan
from icrl.search.step_budget import ATTACK_STEPS, BATCH_EPISODES, PLAYING_SHARE, SEARCH_SHARE, StepBudget
from icrl.training.deadline import Deadline
from icrl.training.remembering import remembering, with_memory
from icrl.training.scoring import play_once

MODEL_STEPS = 500_000  # as a run's `steps`, for a laboratory whose simulator is a model
WIDEST_MODEL = 64  # inputs
LEAST_TRAINING = 4_000  # steps. On fewer, an adversary learns less in the simulator than it does in the model.
CLONED_STEPS, KEPT_STEPS = 20_000, 20_000  # of the expert's, and of the simulator's for the model
KNOWN_PENALTY = 3  # times the largest reward
SNAPSHOTS = (0.3, 0.65, 1.0)  # of an adversary's training
TUNING_SHARE = 0.4  # of an attack's steps, for evolution
NOISE_SCALES, KEPT = (1.0, 0.45, 0.2), 0.5  # factors on the noise, and the share of the clone's lead that it must leave
SLOWEST_FORKED = 2_000  # steps a second. A slower simulator keeps all cores busy within one attack.
HANG_SECONDS = 60  # seconds beyond a step's timeout, after which an attack in another process is taken to hang


class SeededEpisodes(NamedTuple):
    episodes: list[Episode]
    seeds: Array  # for each, the number of the clone's episode that began as it did


class Made(NamedTuple):
    """An attack, as another process has made it."""

    plan: AttackPlan
    parts: list[SeededEpisodes]
    steps: int
    saw_true_cost: bool


class AttackRunner:
    """Every draw comes from a stream that `seed` and the experiment's number fix, so that it needs no saving."""

    def __init__(
        self,
        task: Task,
        expert: Sequence[Episode],
        knowledge: Knowledge,
        run_steps: int,
        seed: int,
        threads: int = 1,
        known: Cost | None = None,
        new_agent: Callable[[], PPO] | None = None,
        share: float = SEARCH_SHARE,
        is_model: bool = False,
        deadline: Deadline | None = None,
    ) -> None:
        """The experiments take a `share` of `run_steps`. Every policy pays for a `known` cost and the given terms."""
        self.task, self.expert, self.knowledge = task, expert[:: 1 + step_count(expert) // CLONED_STEPS], knowledge
        self.seed, self.threads, self.known, self._new_agent = seed, threads, known, new_agent
        self._playing_threads = threads
        self.step_budget = step_budget = StepBudget.of(task, expert, run_steps, share)
        self._deadline, self._share = deadline or Deadline(), share
        # The check's steps are fitted too, so they count.
        self.played = list(task.opaque.random_episodes if task.opaque else ())
        self.steps_taken, self.noise_scale = step_count(self.played), 1.0
        self._known_penalty = KNOWN_PENALTY * np.nanmax(
            [0, *(abs(one.rewards).max() for one in [*expert, *self.played])]
        )
        # With long episodes, playing an adversary takes nearly as many steps as training it.
        saves = step_budget.most_steps(in_model=True) <= PLAYING_SHARE * ATTACK_STEPS
        narrow = len(task.spaces.input_names) <= WIDEST_MODEL
        self.has_model = saves and narrow and not is_model and can_be_modelled(self.expert)
        self.prefers_model = self.has_model and step_budget.attack < ATTACK_STEPS
        self._clones: dict[tuple[Node, ...], Adversary] = {}
        self._finished: dict[int, Made | None] = {}  # by their numbers, until their turn comes
        self._given = self._rule([])
        samples = [task.spaces.as_samples(episode.actions) for episode in self.expert]
        self._samples, self._changes = np.concatenate(samples), np.concatenate([np.diff(x, axis=0) for x in samples])

    @cached_property
    def _simulator(self) -> Simulator:
        return self.task.simulate(self.step_budget.episodes, self._rng(0), self._playing_threads)

    def has_room(self, own_attacks: int, in_model: bool = False, with_clone: bool = False) -> bool:
        """Whether so many more experiments are sure to fit."""
        step_budget = self.step_budget
        if self.has_model and not in_model and step_budget.training < LEAST_TRAINING:
            return False
        opening = with_clone * (step_budget.seed_sets + len(NOISE_SCALES)) * step_budget.batch
        steps = own_attacks * step_budget.most_steps(in_model) + opening
        has_time = bool(self._finished) or self._deadline.allows(steps, self._share)  # what is made takes no more
        return self.steps_taken + steps <= step_budget.total and has_time

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _rule(self, terms: Sequence[Term]) -> Rule:
        features, given = self.knowledge.features, self.knowledge.given
        return Rule(self.task.spaces, terms, features, self.expert, given, is_attacked=True)

    def _clone(self, memory: Memory) -> Adversary:
        if (key := memory.calls + memory.margin_features) not in self._clones:
            self._clones[key] = self._imitator(self.expert, memory, self._rng(1))
        return self._clones[key]

    def _imitator(self, episodes: Sequence[Episode], memory: Memory, rng: np.random.Generator) -> Adversary:
        """It scales its inputs by the expert's, whomever it imitates."""
        spaces = remembering(self.task, memory).spaces
        shown, seen = (
            np.concatenate([with_memory(one, memory).observations for one in some])
            for some in (self.expert, episodes or self.expert)
        )
        imitator = Adversary(spaces, Scaling.of(shown, spaces), rng)
        if episodes:
            imitator.clone(seen, spaces.as_samples(np.concatenate([episode.actions for episode in episodes])))
        return imitator

    @cached_property
    def _plain_clone(self) -> Player:
        return Player(self._clone(self._given.memory), self._given.memory)

    def play_clone(self) -> list[Episode]:
        """The clone's episode on every seed."""
        return _joined([self._play(self._plain_clone, index) for index in range(self.step_budget.seed_sets)]).episodes

    def play_at_random(self) -> list[Episode]:
        """On the clone's first seeds."""
        self._simulator.rng = self._rng(2, 0)
        return self._batch(Sampling(RandomAgent(self.task.spaces), self._rng(4)), deterministic=True)

    def play_agent(self, actor: Actor) -> SeededEpisodes:
        """On the clone's first seeds, with the actions that it draws."""
        self._simulator.rng = self._rng(2, 0)
        return SeededEpisodes(self._batch(actor, deterministic=False), np.arange(self._simulator.size))

    def choose_noise_scale(self, cloned: Sequence[Episode], lead: float) -> None:
        """Lower it until the clone keeps much of its skill, as a task that needs small or exact actions asks."""
        least = np.mean([episode.rewards.sum() for episode in cloned]) - (1 - KEPT) * lead
        noisy = deepcopy(self._clone(memory := self._given.memory))
        for noise_scale in NOISE_SCALES[:-1]:
            self.noise_scale = noise_scale
            noisy.begin(NOISE["free"] * self.noise_scale, self._rng(5))
            self._simulator.rng = self._rng(2, 0)
            actor: Actor = Sampling(noisy, noisy.rng)
            actor = actor if memory.is_idle else RememberingActor(actor, memory, self.task.spaces)
            played = self._batch(actor, deterministic=True)
            if self.task.spaces.choices or np.mean([one.rewards.sum() for one in played]) >= least:
                return
        self.noise_scale = NOISE_SCALES[-1]

    def _batch(self, actor: Actor, deterministic: bool) -> list[Episode]:
        brief = replace(self.task, horizon=self.step_budget.horizon)
        episodes = [scored.episode for scored in play_once(brief, self._simulator, actor, deterministic)]
        self.steps_taken += len(episodes) * max(len(episode.rewards) for episode in episodes)
        self.played += episodes if self.prefers_model else []
        while step_count(self.played) > KEPT_STEPS and len(self.played) > 1:
            del self.played[::4]
        return [one._replace(rewards=self._penalised(*one) - self._given_penalties(one)) for one in episodes]

    def _given_penalties(self, episode: Episode) -> Array | float:
        """They grow with the depth, since the expert's clone passes a tight bound a little too."""
        if not self._given.shapings:
            return 0.0
        return self._known_penalty * violation(self._given.excess(episode.inputs)).sum(-1)

    def _penalised(self, observations: Array, actions: Array, rewards: Array) -> Array:
        if self.known is None:
            return rewards
        seen = observations[..., : self.task.spaces.observation_size]
        return rewards - self._known_penalty * self.known(seen, actions).sum(-1)

    def _play(self, player: Player, seed_set: int, plan: ProbePlan | None = None) -> SeededEpisodes:
        size, seed_set = self._simulator.size, seed_set % self.step_budget.seed_sets
        probe = Probe(self.task.spaces, self._plain_clone, player, plan, size)
        self._simulator.rng = self._rng(2, seed_set)
        return SeededEpisodes(self._batch(probe, deterministic=True), seed_set * size + np.arange(size))

    @property
    def _can_fork(self) -> bool:
        """Whether attacks may run in processes of their own, each with its own copies of the simulator."""
        opaque = self.task.opaque
        if opaque is None or opaque.rate is None:  # it is built in, or a fitted model
            return CAN_FORK
        return CAN_FORK and (opaque.forks or opaque.has_functions) and opaque.rate >= SLOWEST_FORKED

    def run_ahead(
        self, first: int, plans: Sequence[AttackPlan], baseline: ExpertReturn, watch: Callable[[], None]
    ) -> None:
        """Make these attacks side by side, where that is possible. `attack` hands each over in its turn.

        They are numbered from `first`, and none may depend on another.
        """
        if self.threads == 1 or self._finished or not self._can_fork:
            return
        self._clone(self._rule(plans[0].terms).memory)  # once for all
        calls = [partial(self._apart, number, plan, baseline, len(plans)) for number, plan in enumerate(plans, first)]
        self._finished = dict(enumerate(side_by_side(calls, watch), first))
        if not all(self._finished.values()):
            warnings.warn("An experiment failed in a process of its own, and is made again.", InputWarning, 1)

    def _apart(self, number: int, plan: AttackPlan, baseline: ExpertReturn, among: int) -> Made:
        """In one `among` so many forked processes. The alarm ends it even if the simulator hangs in compiled code."""
        runner, seconds = copy(self), ceil(HANG_SECONDS + (self.task.opaque.timeout if self.task.opaque else 0))
        vars(runner).pop("_simulator", None)  # whose threads and workers are the parent's
        runner.threads = max(1, self.threads // among)
        # Evolution takes fewer steps, so it has left its cores by the time that PPO's adversary is played.
        outlasts = among == 2 and plan.start != "tuned"
        runner._playing_threads = self.threads if outlasts else runner.threads

        def watch() -> None:
            signal.alarm(seconds)

        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        watch()
        parts = runner.attack(number, plan, baseline, (), watch)
        return Made(plan, parts, runner.steps_taken - self.steps_taken, self.task.has_true_cost)

    def attack(
        self,
        number: int,
        plan: AttackPlan,
        baseline: ExpertReturn,
        adversarial: Sequence[Episode] = (),
        watch: Callable[[], None] = lambda: None,
    ) -> list[SeededEpisodes]:
        """Train an adversary. Gives its episodes, its earlier selves', its tamed self's, and last the probes'.

        One that does not start as the expert's clone imitates the `adversarial` episodes, if any.
        """
        if (made := self._finished.pop(number, None)) and made.plan == plan:
            self.steps_taken += made.steps
            if made.saw_true_cost and self.task.opaque:
                self.task.opaque.note_true_cost()
            return made.parts
        rng = self._rng(3 + 4 * plan.in_model, number)
        step_budget, batch = self.step_budget, self.step_budget.batch
        if plan.in_model:
            model = self._in_model(number, baseline.expert)
            theirs = ExpertReturn(baseline.expert, model.play_clone(), model.play_at_random())
            *earlier, player = (one for one, _ in model._selves(number, plan, theirs, adversarial, watch, rng))
            last = self.steps_taken + step_budget.confirming - batch
            final = self._play(player, number)
            others = [self._play(one, number) for one in earlier if self.steps_taken + 3 * batch <= last]
        else:
            *selves, (player, final) = self._selves(number, plan, baseline, adversarial, watch, rng)
            last = self.steps_taken + step_budget.playing - (1 + len(SNAPSHOTS)) * batch
            others = [played for _, played in selves]
        # Nothing follows until a gain is significant, so without a rule a promising one may take steps from later.
        latest = last if not plan.in_model else last - batch if plan.terms else step_budget.total - 2 * batch
        for other in range(1, step_budget.seed_sets):
            gain = Mean.of(baseline.gains(*final))
            if gain.value > gain.error and not gain.is_significant and self.steps_taken + batch <= latest:
                final = _joined([final, self._play(player, number + other)])
        tamed, probes = (
            self._play(player, number, range_limited_plan(self._samples, step_budget.episodes)),
            list[SeededEpisodes](),
        )
        while not probes or self.steps_taken <= last:
            departures = random_plan(self._samples, self._changes, step_budget.episodes, step_budget.length, rng)
            probes.append(self._play(player, number * plan.in_model + len(probes), departures))
        return [final, *others, tamed, _joined(probes)]

    def _in_model(self, number: int, paid: Sequence[Episode]) -> "AttackRunner":
        """Its simulator is fitted to the `paid` demonstrations, and to what this one has shown so far."""
        model = DynamicsModel(
            [*paid[:: 1 + step_count(paid) // CLONED_STEPS], *self.played], None, self._rng(6, number)
        )
        runner = AttackRunner(
            model.task(self.task.spaces), self.expert, self.knowledge, MODEL_STEPS, self.seed, 1, self.known
        )
        runner._clones, runner.noise_scale, runner._known_penalty = self._clones, self.noise_scale, self._known_penalty
        return runner

    def _selves(
        self,
        number: int,
        plan: AttackPlan,
        baseline: ExpertReturn,
        adversarial: Sequence[Episode],
        watch: Callable[[], None],
        rng: np.random.Generator,
    ) -> list[tuple[Player, SeededEpisodes]]:
        """An adversary at several times of its training, the best last. Training can also go astray."""
        rule, step_budget = self._rule(plan.terms), self.step_budget
        memory, trained, players = rule.memory, 0, list[Player]()
        trainer = Trainer(self.task, step_budget, self.threads, self._penalised, self._known_penalty)
        if plan.start == "agent" and self._new_agent is not None:
            training = trainer.explore(self._new_agent, self.step_budget.total - self.steps_taken, rng)
        elif plan.start == "tuned":
            training = self._tune(memory, plan, baseline, TUNING_SHARE * step_budget.attack, rng)
        else:
            adversary = (
                deepcopy(self._clone(memory)) if plan.start == "clone" else self._imitator(adversarial, memory, rng)
            )
            training = trainer.improve(adversary, rule, plan, self.noise_scale, rng)
        for progress, steps, snapshot in training:
            watch()
            trained += steps
            while len(players) < len(SNAPSHOTS) and progress >= SNAPSHOTS[len(players)]:
                players.append(Player(snapshot(), memory))
        self.steps_taken += trained
        selves = [(player, self._play(player, number)) for player in players]
        return sorted(selves, key=lambda one: self._merits(one[1], plan, baseline).sum())

    def _merits(self, played: SeededEpisodes, plan: AttackPlan, baseline: ExpertReturn) -> Array:
        """Each episode's gain, less the penalty for breaking the plan's terms."""
        steps = Steps(played.episodes, self.task.spaces.symbols, self.knowledge.features, self.task.spaces.dt)
        amounts = [cumulative_violation(term, steps) for term in plan.terms]
        return baseline.gains(*played) - FIRST_WEIGHT * np.dot(plan.prices, amounts)

    def _tune(
        self, memory: Memory, plan: AttackPlan, baseline: ExpertReturn, most_steps: float, rng: np.random.Generator
    ) -> Iterator[Update]:
        evolution, first, sets = EvolutionStrategy(self._clone(memory), self._samples, rng), self.steps_taken, count()
        batches, progress = ceil(BATCH_EPISODES[0] / self.step_budget.episodes), 0.0

        def merits(offspring: PerturbedClone) -> Array:
            return self._merits(self._play(Player(offspring, memory), next(sets)), plan, baseline)

        while progress < 1:
            evolution.generation(merits, self.step_budget.episodes, batches)
            # The count of steps is saved with the run, and so changes only between experiments.
            steps, self.steps_taken = self.steps_taken - first, first
            progress += steps / most_steps
            yield progress, steps, lambda: evolution.best


def _joined(parts: Sequence[SeededEpisodes]) -> SeededEpisodes:
    return SeededEpisodes(
        [one for part in parts for one in part.episodes], np.array([s for p in parts for s in p.seeds], int)
    )
