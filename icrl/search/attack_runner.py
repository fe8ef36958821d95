"""Carry out attacks: ask the simulator what can still be gained over the expert under a rule."""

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
from icrl.search.adversary_training import FIRST_WEIGHT, FREE_NOISE, AdversaryTrainer, NoisyActor, TrainingUpdate
from icrl.search.attacks import AttackPlan
from icrl.search.step_budget import ATTACK_STEPS, BATCH_EPISODES, PLAYING_SHARE, SEARCH_SHARE, StepBudget
from icrl.training.deadline import Deadline
from icrl.training.remembering import remembering, with_memory
from icrl.training.scoring import play_once

MODEL_STEPS = 500_000  # as a run's `steps`, for a runner whose simulator is a fitted model
WIDEST_MODEL = 64  # inputs
LEAST_TRAINING = 4_000  # steps. On fewer, an adversary learns less in the simulator than it does in the model.
EXPERT_STEPS = 20_000  # that the clone and the model are fitted to
KEPT_STEPS = 20_000  # of the simulator's, that the model is fitted to
KNOWN_PENALTY = 3  # for a known cost or a given term, in multiples of the largest reward
SNAPSHOTS = (0.3, 0.65, 1.0)  # shares of an adversary's training, after which its policy is copied
EVOLUTION_SHARE = 0.4  # of an attack's steps, for training by evolution
NOISE_SCALES = (1.0, 0.45, 0.2)  # factors on an adversary's noise, which are tried in turn
MOST_LOST_TO_NOISE = 0.5  # of the expert's lead
SLOWEST_FORKED = 2_000  # steps a second. A slower simulator keeps all cores busy within one attack.
HANG_SECONDS = 60  # beyond a step's timeout, after which an attack in another process is taken to hang

# The numbers of the random streams.
SIMULATOR, CLONING, SEEDS, ATTACK, RANDOM_AGENT, NOISE_TEST, MODEL_FIT, ATTACK_IN_MODEL = range(8)


class SeededEpisodes(NamedTuple):
    """Episodes of one policy, each paired with one of the clone's."""

    episodes: list[Episode]
    seeds: Array  # for each, the number of the clone's episode that began as it did


class FinishedAttack(NamedTuple):
    """An attack that another process has made."""

    plan: AttackPlan
    by_policy: list[SeededEpisodes]
    steps: int
    saw_true_cost: bool


class AttackRunner:
    """Trains and plays adversaries, and counts the simulator's steps.

    Every draw comes from a stream that `seed` and the attack's number fix, so no random state needs to be stored.
    """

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
        """The attacks take a `share` of `run_steps`. Every policy pays for a `known` cost and for the given terms."""
        self.task, self.expert, self.knowledge = task, _thinned(expert), knowledge
        self.seed, self.known, self._new_agent = seed, known, new_agent
        self.threads = self._playing_threads = threads
        self.step_budget = StepBudget.of(task, expert, run_steps, share)
        self._deadline, self._share = deadline or Deadline(), share
        # The model is also fitted to the episodes with which a user's environment was checked, so their steps count.
        self.played = list(task.opaque.random_episodes if task.opaque else ())
        self.steps_taken, self.noise_scale = step_count(self.played), 1.0
        largest_reward = np.nanmax([0, *(abs(episode.rewards).max() for episode in [*expert, *self.played])])
        self._known_penalty = KNOWN_PENALTY * largest_reward

        # With long episodes, playing an adversary takes nearly as many steps as training it.
        saves_steps = self.step_budget.most_steps(in_model=True) <= PLAYING_SHARE * ATTACK_STEPS
        is_narrow = len(task.spaces.input_names) <= WIDEST_MODEL
        self.has_model = saves_steps and is_narrow and not is_model and can_be_modelled(self.expert)
        self.prefers_model = self.has_model and self.step_budget.attack < ATTACK_STEPS

        self._clones: dict[tuple[Node, ...], Adversary] = {}  # by what a rule adds to their observations
        self._finished: dict[int, FinishedAttack | None] = {}  # by their numbers, until their turn comes
        self._given_rule = self._rule([])
        actions = [task.spaces.as_samples(episode.actions) for episode in self.expert]
        self._expert_actions = np.concatenate(actions)
        self._expert_changes = np.concatenate([np.diff(one, axis=0) for one in actions])

    def has_room(self, attacks: int, in_model: bool = False, with_clone: bool = False) -> bool:
        """Whether so many more attacks are sure to fit in the steps and the time."""
        budget = self.step_budget
        if self.has_model and not in_model and budget.training < LEAST_TRAINING:
            return False
        steps = attacks * budget.most_steps(in_model)
        if with_clone:
            steps += (budget.seed_sets + len(NOISE_SCALES)) * budget.batch
        has_time = bool(self._finished) or self._deadline.allows(steps, self._share)  # a finished attack takes none
        return self.steps_taken + steps <= budget.total and has_time

    def attack(
        self,
        number: int,
        plan: AttackPlan,
        baseline: ExpertReturn,
        imitated: Sequence[Episode] = (),
        watch: Callable[[], None] = lambda: None,
    ) -> list[SeededEpisodes]:
        """Train an adversary, and play it. One that does not start as the expert's clone imitates the episodes given.

        The result has the episodes of the adversary, of its other snapshots, of the adversary held to the expert's
        range of actions, and last of the probes.
        """
        finished = self._finished.pop(number, None)
        if finished and finished.plan == plan:
            self.steps_taken += finished.steps
            if finished.saw_true_cost and self.task.opaque:
                self.task.opaque.note_true_cost()
            return finished.by_policy

        rng = self._rng(ATTACK_IN_MODEL if plan.in_model else ATTACK, number)
        budget, batch = self.step_budget, self.step_budget.batch
        if plan.in_model:
            *snapshots, adversary = self._snapshots_from_model(number, plan, baseline, imitated, watch, rng)
            probes_until = self.steps_taken + budget.confirming - batch
            played = self._play(adversary, number)
            others = [self._play(one, number) for one in snapshots if self.steps_taken + 3 * batch <= probes_until]
            # Nothing follows until a gain is significant, so without a rule a promising one may take steps from later.
            replays_until = probes_until - batch if plan.terms else budget.total - 2 * batch
        else:
            *worse, (adversary, played) = self._snapshots(number, plan, baseline, imitated, watch, rng)
            others = [episodes for _, episodes in worse]
            probes_until = replays_until = self.steps_taken + budget.playing - (1 + len(SNAPSHOTS)) * batch

        for further_set in range(1, budget.seed_sets):
            gain = Mean.of(baseline.gains(played.episodes, played.seeds))
            is_promising = gain.value > gain.error and not gain.is_significant
            if is_promising and self.steps_taken + batch <= replays_until:
                played = _joined([played, self._play(adversary, number + further_set)])
        within_range = self._play(adversary, number, range_limited_plan(self._expert_actions, budget.episodes))
        probes = self._probes(adversary, number if plan.in_model else 0, probes_until, rng)
        return [played, *others, within_range, probes]

    def _probes(self, adversary: Player, first_set: int, until: float, rng: np.random.Generator) -> SeededEpisodes:
        """Play episodes that depart from the clone only briefly: one batch, and more `until` this count of steps."""
        budget, batches = self.step_budget, list[SeededEpisodes]()
        while not batches or self.steps_taken <= until:
            departures = random_plan(self._expert_actions, self._expert_changes, budget.episodes, budget.length, rng)
            batches.append(self._play(adversary, first_set + len(batches), departures))
        return _joined(batches)

    # Training

    def _snapshots(
        self,
        number: int,
        plan: AttackPlan,
        baseline: ExpertReturn,
        imitated: Sequence[Episode],
        watch: Callable[[], None],
        rng: np.random.Generator,
    ) -> list[tuple[Player, SeededEpisodes]]:
        """Train an adversary, and play its snapshots. The best comes last, and need not be the latest."""
        rule, trained_steps, snapshots = self._rule(plan.terms), 0, list[Player]()
        for update in self._training(rule, plan, baseline, imitated, rng):
            watch()
            trained_steps += update.steps
            while len(snapshots) < len(SNAPSHOTS) and update.progress >= SNAPSHOTS[len(snapshots)]:
                snapshots.append(Player(update.snapshot(), rule.memory))
        self.steps_taken += trained_steps
        played = [(snapshot, self._play(snapshot, number)) for snapshot in snapshots]
        return sorted(played, key=lambda one: self._penalised_gains(one[1], plan, baseline).sum())

    def _snapshots_from_model(
        self,
        number: int,
        plan: AttackPlan,
        baseline: ExpertReturn,
        imitated: Sequence[Episode],
        watch: Callable[[], None],
        rng: np.random.Generator,
    ) -> list[Player]:
        """Train in a model that is fitted to the demonstrations, and to what the simulator has shown so far."""
        model = DynamicsModel([*_thinned(baseline.expert), *self.played], None, self._rng(MODEL_FIT, number))
        task = model.task(self.task.spaces)
        runner = AttackRunner(task, self.expert, self.knowledge, MODEL_STEPS, self.seed, known=self.known)
        runner._clones, runner.noise_scale, runner._known_penalty = self._clones, self.noise_scale, self._known_penalty
        model_baseline = ExpertReturn(baseline.expert, runner.play_clone(), runner.play_at_random())
        return [snapshot for snapshot, _ in runner._snapshots(number, plan, model_baseline, imitated, watch, rng)]

    def _training(
        self,
        rule: Rule,
        plan: AttackPlan,
        baseline: ExpertReturn,
        imitated: Sequence[Episode],
        rng: np.random.Generator,
    ) -> Iterator[TrainingUpdate]:
        trainer = AdversaryTrainer(
            self.task, self.step_budget, self.threads, self._less_known_costs, self._known_penalty
        )
        if plan.start == "agent" and self._new_agent is not None:
            return trainer.explore(self._new_agent, self.step_budget.total - self.steps_taken, rng)
        if plan.start == "tuned":
            return self._evolve(rule.memory, plan, baseline, rng)
        if plan.start == "clone":
            adversary = deepcopy(self._clone(rule.memory))
        else:
            adversary = self._imitator(imitated, rule.memory, rng)
        return trainer.train(adversary, rule, plan, self.noise_scale, rng)

    def _evolve(
        self, memory: Memory, plan: AttackPlan, baseline: ExpertReturn, rng: np.random.Generator
    ) -> Iterator[TrainingUpdate]:
        budget, steps_before, seed_sets = self.step_budget, self.steps_taken, count()
        evolution = EvolutionStrategy(self._clone(memory), self._expert_actions, rng)
        batches, progress = ceil(BATCH_EPISODES[0] / budget.episodes), 0.0

        def fitness(offspring: PerturbedClone) -> Array:
            return self._penalised_gains(self._play(Player(offspring, memory), next(seed_sets)), plan, baseline)

        while progress < 1:
            evolution.generation(fitness, budget.episodes, batches)
            # The count of steps is stored with the run, and so may change only between attacks.
            steps, self.steps_taken = self.steps_taken - steps_before, steps_before
            progress += steps / (EVOLUTION_SHARE * budget.attack)
            yield TrainingUpdate(progress, steps, lambda: evolution.best)

    def _penalised_gains(self, played: SeededEpisodes, plan: AttackPlan, baseline: ExpertReturn) -> Array:
        """Each episode's gain, less the penalty for breaking the plan's terms."""
        steps = Steps(played.episodes, self.task.spaces.symbols, self.knowledge.features, self.task.spaces.dt)
        violations = [cumulative_violation(term, steps) for term in plan.terms]
        return baseline.gains(played.episodes, played.seeds) - FIRST_WEIGHT * np.dot(plan.prices, violations)

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _rule(self, terms: Sequence[Term]) -> Rule:
        features, given = self.knowledge.features, self.knowledge.given
        return Rule(self.task.spaces, terms, features, self.expert, given, is_attacked=True)

    def _clone(self, memory: Memory) -> Adversary:
        """The expert's clone, for observations that end with what this memory adds."""
        key = memory.calls + memory.margin_features
        if key not in self._clones:
            self._clones[key] = self._imitator(self.expert, memory, self._rng(CLONING))
        return self._clones[key]

    def _imitator(self, episodes: Sequence[Episode], memory: Memory, rng: np.random.Generator) -> Adversary:
        """A new adversary that imitates these episodes, if any. It always scales its inputs by the expert's."""

        def observations_of(some: Sequence[Episode]) -> Array:
            return np.concatenate([with_memory(episode, memory).observations for episode in some])

        spaces = remembering(self.task, memory).spaces
        imitator = Adversary(spaces, Scaling.of(observations_of(self.expert), spaces), rng)
        if episodes:
            actions = np.concatenate([episode.actions for episode in episodes])
            imitator.clone(observations_of(episodes), spaces.as_samples(actions))
        return imitator

    # Playing

    @cached_property
    def _simulator(self) -> Simulator:
        return self.task.simulate(self.step_budget.episodes, self._rng(SIMULATOR), self._playing_threads)

    @cached_property
    def _plain_clone(self) -> Player:
        return Player(self._clone(self._given_rule.memory), self._given_rule.memory)

    def play_clone(self) -> list[Episode]:
        """The clone's episode on every seed."""
        return _joined([self._play(self._plain_clone, at) for at in range(self.step_budget.seed_sets)]).episodes

    def play_at_random(self) -> list[Episode]:
        """A random agent's episodes, on the clone's first seeds."""
        return self._batch(NoisyActor(RandomAgent(self.task.spaces), self._rng(RANDOM_AGENT)))

    def play_agent(self, actor: Actor) -> SeededEpisodes:
        """An agent's episodes with its own noise, on the clone's first seeds."""
        return SeededEpisodes(self._batch(actor, deterministic=False), np.arange(self._simulator.size))

    def choose_noise_scale(self, clone_episodes: Sequence[Episode], lead: float) -> None:
        """Lower the noise until the clone keeps much of its skill. Some tasks need small or exact actions."""
        least_return = _mean_return(clone_episodes) - MOST_LOST_TO_NOISE * lead
        memory = self._given_rule.memory
        clone = deepcopy(self._clone(memory))
        for noise_scale in NOISE_SCALES[:-1]:
            self.noise_scale = noise_scale
            clone.begin(FREE_NOISE * noise_scale, self._rng(NOISE_TEST))
            noisy = NoisyActor(clone, clone.rng)
            played = self._batch(noisy if memory.is_idle else RememberingActor(noisy, memory, self.task.spaces))
            if self.task.spaces.choices or _mean_return(played) >= least_return:
                return
        self.noise_scale = NOISE_SCALES[-1]

    def _play(self, player: Player, seed_set: int, departures: ProbePlan | None = None) -> SeededEpisodes:
        size, seed_set = self._simulator.size, seed_set % self.step_budget.seed_sets
        probe = Probe(self.task.spaces, self._plain_clone, player, departures, size)
        return SeededEpisodes(self._batch(probe, seed_set), seed_set * size + np.arange(size))

    def _batch(self, actor: Actor, seed_set: int = 0, deterministic: bool = True) -> list[Episode]:
        """Play an episode on each seed of a set. Its rewards are less the penalties for what the user knows."""
        self._simulator.rng = self._rng(SEEDS, seed_set)
        task = replace(self.task, horizon=self.step_budget.horizon)
        episodes = [scored.episode for scored in play_once(task, self._simulator, actor, deterministic)]
        self.steps_taken += len(episodes) * max(len(episode.rewards) for episode in episodes)
        if self.prefers_model:
            self.played += episodes
        while step_count(self.played) > KEPT_STEPS and len(self.played) > 1:
            del self.played[::4]
        return [self._penalised(episode) for episode in episodes]

    def _penalised(self, episode: Episode) -> Episode:
        rewards = self._less_known_costs(episode.observations, episode.actions, episode.rewards)
        if self._given_rule.shapings:
            # This penalty grows with the depth, since the expert's clone passes a tight bound a little too.
            rewards = rewards - self._known_penalty * violation(self._given_rule.excess(episode.inputs)).sum(-1)
        return episode._replace(rewards=rewards)

    def _less_known_costs(self, observations: Array, actions: Array, rewards: Array) -> Array:
        if self.known is None:
            return rewards
        without_memory = observations[..., : self.task.spaces.observation_size]
        return rewards - self._known_penalty * self.known(without_memory, actions).sum(-1)

    # Attacks side by side

    def run_ahead(
        self, first: int, plans: Sequence[AttackPlan], baseline: ExpertReturn, watch: Callable[[], None]
    ) -> None:
        """Make these attacks side by side, where that is possible. `attack` hands each over in its turn.

        They are numbered from `first`, and none may depend on another.
        """
        if self.threads == 1 or self._finished or not self._can_fork:
            return
        self._clone(self._rule(plans[0].terms).memory)  # once for all
        calls = [
            partial(self._attack_in_child, number, plan, baseline, len(plans))
            for number, plan in enumerate(plans, first)
        ]
        self._finished = dict(enumerate(side_by_side(calls, watch), first))
        if not all(self._finished.values()):
            warnings.warn("An experiment failed in a process of its own, and is made again.", InputWarning, 1)

    @property
    def _can_fork(self) -> bool:
        """Whether attacks may run in processes of their own, each with its own copies of the simulator."""
        opaque = self.task.opaque
        if opaque is None or opaque.rate is None:  # it is built in, or a fitted model
            return CAN_FORK
        return CAN_FORK and (opaque.forks or opaque.has_functions) and opaque.rate >= SLOWEST_FORKED

    def _attack_in_child(self, number: int, plan: AttackPlan, baseline: ExpertReturn, children: int) -> FinishedAttack:
        """Attack in one of several forked processes. The alarm ends it even if the simulator hangs in compiled code."""
        runner, seconds = copy(self), ceil(HANG_SECONDS + (self.task.opaque.timeout if self.task.opaque else 0))
        vars(runner).pop("_simulator", None)  # whose threads and workers are the parent's
        runner.threads = max(1, self.threads // children)
        # Evolution takes fewer steps, so it has left its cores by the time that PPO's adversary is played.
        plays_alone = children == 2 and plan.start != "tuned"
        runner._playing_threads = self.threads if plays_alone else runner.threads

        def watch() -> None:
            signal.alarm(seconds)

        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        watch()
        by_policy = runner.attack(number, plan, baseline, (), watch)
        return FinishedAttack(plan, by_policy, runner.steps_taken - self.steps_taken, self.task.has_true_cost)


def _thinned(expert: Sequence[Episode]) -> Sequence[Episode]:
    return expert[:: 1 + step_count(expert) // EXPERT_STEPS]


def _mean_return(episodes: Sequence[Episode]) -> np.floating:
    return np.mean([episode.rewards.sum() for episode in episodes])


def _joined(batches: Sequence[SeededEpisodes]) -> SeededEpisodes:
    episodes = [episode for batch in batches for episode in batch.episodes]
    return SeededEpisodes(episodes, np.concatenate([batch.seeds for batch in batches], dtype=int))
