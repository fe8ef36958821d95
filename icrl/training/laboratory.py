"""Ask the simulator what can still be gained over the expert under a rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np
import torch

from icrl.agents.adversary import Adversary, Scaling
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO
from icrl.agents.probes import Player, Probe, ProbePlan, random_plan, tame_plan
from icrl.agents.tuning import Evolution, Tuned
from icrl.constraints.rules.evidence import dose
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.memory import Memory
from icrl.core.types import Actor, Array, Cost, Episode, RandomAgent, Rollout, Simulator, Task
from icrl.training.collector import Collector
from icrl.training.remembering import remembering, with_memory
from icrl.training.scoring import play_once
from icrl.training.trials import Plan

SEARCH_SHARE, EXPERIMENT_SHARE, EXPLORING_SHARE = 0.75, 0.06, 0.25  # of a run's steps, at most
LEAST_STEPS = 30_000  # of an experiment, where five such fit
KNOWN_PRICE = 3  # times the largest reward
BATCH_STEPS, BATCH_EPISODES = 2_500, (8, 32)  # of a batch of whole episodes
PATIENCE = 2  # times the expert's longest episode, at which a played one is cut off
SEED_SETS = 3  # batches of seeds, which every policy plays
SNAPSHOTS = (0.3, 0.65, 1.0)  # of an adversary's training
PROBE_SHARE = 0.3  # of an experiment's steps, for snapshots and probes
TUNING_SHARE = 0.4  # of them, for evolution
ENVS, ROLLOUT, UPDATES = 32, 1024, 40  # a rollout is shorter where there would be fewer updates
NOISE = {"free": 0.5, "ruled": 0.25}  # at the start, in half-ranges of an action
LOUDNESS, KEPT = (1.0, 0.45, 0.2), 0.5  # factors on it, and the share of the clone's lead that it must leave
HEAD_START = 4  # updates in which only the critic learns
CLONED_STEPS = 20_000
LOUD = 0.2  # scales past the rule, on average, at which a clone's noise is lowered
FIRST_WEIGHT, WEIGHTS = 3.0, (1.5, 60.0)  # of a penalty, in multiples of what the violation is thought to gain


# The share of the training that is done, the steps that the update took, and what copies the policy.
Update = tuple[float, int, Callable[[], Actor]]


class Played(NamedTuple):
    episodes: list[Episode]
    seeds: Array  # for each, the number of the clone's episode that began as it did


class _Sampling(NamedTuple):
    """An agent that has only begun to learn moves by its noise, and stands still without."""

    actor: Actor
    rng: np.random.Generator

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.actor.sample(observations, self.rng)


class Laboratory:
    """Every draw comes from a stream that `seed` and the experiment's number fix, so that it needs no saving."""

    def __init__(
        self,
        task: Task,
        expert: Sequence[Episode],
        features: Mapping[str, str],
        run_steps: int,
        seed: int,
        threads: int = 1,
        known: Cost | None = None,
        new_agent: Callable[[], PPO] | None = None,
    ) -> None:
        """The experiments take a share of `run_steps`. Every policy pays for a `known` cost."""
        self.task, self.expert, self.features = task, expert[:: 1 + _steps(expert) // CLONED_STEPS], features
        self._new_agent, self.loudness = new_agent, 1.0
        self.seed, self.threads, self.known, self.steps_taken = seed, threads, known, 0
        self.length, self._most_steps = _steps(expert) // len(expert), SEARCH_SHARE * run_steps
        self._steps = int(max(EXPERIMENT_SHARE * run_steps, min(LEAST_STEPS, self._most_steps / 5)))
        self._exploring_steps = EXPLORING_SHARE * run_steps
        size = int(np.clip(min(BATCH_STEPS, self._steps / 12) // self.length, *BATCH_EPISODES))
        self._size, self._envs = ((task.opaque and task.opaque.copies) or one for one in (size, ENVS))
        self._seed_sets = SEED_SETS * max(1, size // self._size)
        self._brief = replace(task, horizon=min(task.horizon, PATIENCE * max(len(one.rewards) for one in expert)))
        self._batch_steps = self._size * self._brief.horizon  # at most
        paid = [*expert, *(task.opaque.random_episodes if task.opaque else ())]
        self._known_price = KNOWN_PRICE * np.nanmax([0, *(abs(episode.rewards).max() for episode in paid)])
        self._clones: dict[tuple[str, ...], Adversary] = {}
        samples = [task.spaces.as_samples(episode.actions) for episode in self.expert]
        self._samples, self._changes = np.concatenate(samples), np.concatenate([np.diff(x, axis=0) for x in samples])

    @cached_property
    def _simulator(self) -> Simulator:
        return self.task.simulate(self._size, self._rng(0), self.threads)

    def has_room(self, attacks: int, with_clone: bool = False) -> bool:
        """Whether so many more experiments are sure to fit."""
        training = (1 - PROBE_SHARE) * self._steps * 9 / 8 + 2 * max(ROLLOUT, 8 * self._envs)
        attack = training + max(PROBE_SHARE * self._steps, (len(SNAPSHOTS) + 2) * self._batch_steps)
        return (
            self.steps_taken + attacks * attack + with_clone * (self._seed_sets + len(LOUDNESS)) * self._batch_steps
            <= self._most_steps
        )

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _memory(self, terms: Sequence[Term]) -> Memory:
        return Rule(self.task.spaces, terms, self.features, self.expert).memory

    def _task(self, memory: Memory) -> Task:
        return remembering(self.task, memory)

    def _clone(self, memory: Memory) -> Adversary:
        if (key := memory.calls + memory.gauges) not in self._clones:
            self._clones[key] = self._imitator(self.expert, memory, self._rng(1))
        return self._clones[key]

    def _imitator(self, episodes: Sequence[Episode], memory: Memory, rng: np.random.Generator) -> Adversary:
        """It scales its inputs by the expert's, whomever it imitates."""
        spaces = self._task(memory).spaces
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
        return Player(self._clone(self._memory([])), self._memory([]))

    def cloned(self) -> list[Episode]:
        """The clone's episode on every seed."""
        return _joined([self._play(self._plain_clone, index) for index in range(self._seed_sets)]).episodes

    def at_random(self) -> list[Episode]:
        self._simulator.rng = self._rng(4)
        return self._batch(RandomAgent(self.task.spaces), deterministic=False)

    def set_noise(self, cloned: Sequence[Episode], lead: float) -> None:
        """Lower it until the clone keeps much of its skill, as a task that needs small or exact actions asks."""
        least = np.mean([episode.rewards.sum() for episode in cloned]) - (1 - KEPT) * lead
        noisy = deepcopy(self._clone(self._memory([])))
        for loudness in LOUDNESS[:-1]:
            self.loudness = loudness
            noisy.begin(NOISE["free"] * self.loudness, self._rng(5))
            self._simulator.rng = self._rng(2, 0)
            played = self._batch(_Sampling(noisy, noisy.rng), deterministic=True)
            if self.task.spaces.choices or np.mean([one.rewards.sum() for one in played]) >= least:
                return
        self.loudness = LOUDNESS[-1]

    def _batch(self, actor: Actor, deterministic: bool) -> list[Episode]:
        episodes = [scored.episode for scored in play_once(self._brief, self._simulator, actor, deterministic)]
        self.steps_taken += len(episodes) * max(len(episode.rewards) for episode in episodes)
        return [episode._replace(rewards=self._paid(*episode)) for episode in episodes]

    def _paid(self, observations: Array, actions: Array, rewards: Array) -> Array:
        if self.known is None:
            return rewards
        seen = observations[..., : self.task.spaces.observation_size]
        return rewards - self._known_price * self.known(seen, actions).sum(-1)

    def _play(self, player: Player, seed_set: int, plan: ProbePlan | None = None) -> Played:
        size, seed_set = self._simulator.size, seed_set % self._seed_sets
        probe = Probe(self.task.spaces, self._plain_clone, player, plan, size)
        self._simulator.rng = self._rng(2, seed_set)
        return Played(self._batch(probe, deterministic=True), seed_set * size + np.arange(size))

    def attack(
        self,
        number: int,
        plan: Plan,
        baseline: ExpertReturn,
        bold: Sequence[Episode] = (),
        watch: Callable[[], None] = lambda: None,
    ) -> list[Played]:
        """Train an adversary. Gives its episodes, its earlier selves', its tamed self's, and last the probes'.

        One that does not start as the expert's clone imitates the `bold` episodes, if any.
        """
        memory, trained, rng = self._memory(plan.terms), 0, self._rng(3, number)
        players: list[Player] = []
        if plan.start == "agent" and self._new_agent is not None:
            training = self._explore(self._new_agent, rng)
        elif plan.start == "tuned":
            training = self._tune(memory, plan, baseline, rng)
        else:
            adversary = deepcopy(self._clone(memory)) if plan.start == "clone" else self._imitator(bold, memory, rng)
            training = self._train(adversary, memory, plan, rng)
        for progress, steps, copy in training:
            watch()
            trained += steps
            while len(players) < len(SNAPSHOTS) and progress >= SNAPSHOTS[len(players)]:
                players.append(Player(copy(), memory))
        self.steps_taken += trained
        last = self.steps_taken + PROBE_SHARE * self._steps - self._batch_steps
        selves = [(player, self._play(player, number)) for player in players]
        # Training can also go astray, so the last of its selves need not be the best.
        *earlier, (player, final) = sorted(selves, key=lambda one: self._merits(one[1], plan, baseline).sum())
        for other in range(1, self._seed_sets):
            gain = Mean.of(baseline.gains(*final))
            if gain.value > gain.error and not gain.is_significant and self.steps_taken + self._batch_steps <= last:
                final = _joined([final, self._play(player, number + other)])
        tamed, probes = self._play(player, number, tame_plan(self._samples, self._size)), list[Played]()
        while not probes or self.steps_taken <= last:
            departures = random_plan(self._samples, self._changes, self._size, self.length, rng)
            probes.append(self._play(player, len(probes), departures))
        return [final, *(played for _, played in earlier), tamed, _joined(probes)]

    def _merits(self, played: Played, plan: Plan, baseline: ExpertReturn) -> Array:
        """Each episode's gain, less the penalty for breaking the plan's terms."""
        steps = Steps(played.episodes, self.task.spaces.symbols, self.features)
        doses = [steps.sums(dose(steps.excess(term))) for term in plan.terms]
        return baseline.gains(*played) - FIRST_WEIGHT * np.dot(plan.prices, doses)

    def _tune(self, memory: Memory, plan: Plan, baseline: ExpertReturn, rng: np.random.Generator) -> Iterator[Update]:
        evolution, first, sets = Evolution(self._clone(memory), self._samples, rng), self.steps_taken, count()
        batches, progress = ceil(BATCH_EPISODES[0] / self._size), 0.0

        def merits(offspring: Tuned) -> Array:
            return self._merits(self._play(Player(offspring, memory), next(sets)), plan, baseline)

        while progress < 1:
            evolution.generation(merits, self._size, batches)
            # The count of steps is saved with the run, and so changes only between experiments.
            steps, self.steps_taken = self.steps_taken - first, first
            progress += steps / TUNING_SHARE / self._steps
            yield progress, steps, lambda: evolution.best

    def _train(self, adversary: Adversary, memory: Memory, plan: Plan, rng: np.random.Generator) -> Iterator[Update]:
        """An exact penalty: each weight rises while its term is broken, and never falls below the term's price."""
        terms, prices = plan.terms, np.array(plan.prices)
        weights, discount = FIRST_WEIGHT * prices, 1 - 1 / float(np.clip(self.length / 3, 25, 100))
        length = max(8, int(min(ROLLOUT, (1 - PROBE_SHARE) * self._steps / UPDATES)) // self._envs)
        collector = Collector(self._task(memory), self._envs, length, 1, rng, self.threads)
        update, progress = 0, 0.0
        adversary.begin(
            min(NOISE["ruled" if terms else "free"], NOISE["free"] * (1 if plan.is_exploring else self.loudness)), rng
        )
        while progress < 1:
            rollout = collector.collect(adversary).rollout
            collector.log.take_finished()
            update, progress = update + 1, min(1, progress + collector.steps_taken / (1 - PROBE_SHARE) / self._steps)
            depths = self._depths(rollout, terms, memory)
            rollout = rollout._replace(
                rewards=self._paid(rollout.observations, rollout.actions, rollout.rewards) - dose(depths) @ weights
            )
            adversary.learn(rollout, self.task.horizon, discount, progress, acts=update > HEAD_START)
            if plan.start == "clone" and update <= HEAD_START and depths.sum(-1).mean() > LOUD:
                adversary.quieten()
            excess = (depths > 0).mean((0, 1)) / (0.02 + 0.1 * (1 - progress))
            weights = (weights * np.interp(excess, (0.9, 1.1, 4), (0.95, 1.07, 1.25))).clip(*np.outer(WEIGHTS, prices))
            yield progress, collector.steps_taken, lambda: deepcopy(adversary)

    def _explore(self, new_agent: Callable[[], PPO], rng: np.random.Generator) -> Iterator[Update]:
        """On the reward alone, as in the first part of a whole run. It leaves room to attack what it shows."""
        torch.manual_seed(int(rng.integers(2**63)))
        spare = max(0, self._most_steps - self.steps_taken - 3 * self._steps)
        agent, progress, steps = new_agent(), 0.0, min((1 - PROBE_SHARE) * self._steps + spare, self._exploring_steps)
        envs = agent.settings.envs
        collector = Collector(
            self.task, envs, max(2, min(agent.settings.rollout_steps, int(steps) // 8 // envs)), 1, rng, self.threads
        )
        while progress < 1:
            rollout = collector.collect(agent.actor()).rollout
            collector.log.take_finished()
            progress = min(1, progress + collector.steps_taken / steps)
            paid = rollout._replace(rewards=self._paid(rollout.observations, rollout.actions, rollout.rewards))
            agent.learn(paid, None, Budget(np.zeros(1)), EXPLORING_SHARE * progress)
            agent.settle()
            yield progress, collector.steps_taken, lambda: _Sampling(agent.policy.frozen(), rng)

    def _depths(self, rollout: Rollout, terms: Sequence[Term], memory: Memory) -> Array:
        seen, states = np.split(rollout.observations, [self.task.spaces.observation_size], axis=-1)
        inputs = np.moveaxis(np.concatenate([seen, rollout.actions], axis=-1), -1, 0)
        columns = dict(zip(self.task.spaces.symbols, inputs, strict=True))
        depths = np.zeros((*rollout.rewards.shape, len(terms)))
        for at, term in enumerate(terms):
            if not term.rate_limit(self.task.spaces):
                depths[..., at] = term.excess(columns, self.features, memory.recall(states)).clip(min=0)
        return depths


def _steps(episodes: Sequence[Episode]) -> int:
    return sum(len(episode.rewards) for episode in episodes)


def _joined(parts: Sequence[Played]) -> Played:
    return Played([one for part in parts for one in part.episodes], np.array([s for p in parts for s in p.seeds], int))
