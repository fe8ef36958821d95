"""Ask the simulator what can still be gained over the expert under a rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.agents.probes import Player, Probe, random_plan
from icrl.constraints.rules.evidence import dose
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.rules.rule import Rule
from icrl.core.memory import Memory
from icrl.core.types import Actor, Array, Episode, RandomAgent, Rollout, Task
from icrl.training.collector import Collector
from icrl.training.remembering import remembering, with_memory
from icrl.training.scoring import play_once

BATCH_STEPS, BATCH_EPISODES = 2_500, (8, 32)  # of a batch of whole episodes
SEED_SETS = 3  # batches of seeds, which every policy plays
SNAPSHOTS = (0.25, 0.6, 1.0)  # of an adversary's training
PROBE_SHARE = 0.3  # of an experiment's steps, for snapshots and probes
ENVS, ROLLOUT = 32, 1024
NOISE = {"free": 0.5, "ruled": 0.25}  # at the start, in half-ranges of an action
HEAD_START = 4  # updates in which only the critic learns
CLONED_STEPS = 20_000
LOUD = 0.2  # scales past the rule, on average, at which a clone's noise is lowered
FIRST_WEIGHT, WEIGHTS = 3.0, (1.5, 30.0)  # of a penalty, in multiples of what the violation is thought to gain


class Played(NamedTuple):
    episodes: list[Episode]
    seeds: Array  # for each, the number of the clone's episode that began as it did


class Laboratory:
    """Every draw comes from a stream that `seed` and the experiment's number fix, so that it needs no saving."""

    def __init__(
        self, task: Task, expert: Sequence[Episode], features: Mapping[str, str], seed: int, threads: int
    ) -> None:
        self.task, self.expert, self.features = task, expert[:: 1 + _steps(expert) // CLONED_STEPS], features
        self.seed, self.threads, self.steps_taken = seed, threads, 0
        self.length = _steps(expert) // len(expert)
        size = int(np.clip(BATCH_STEPS // self.length, *BATCH_EPISODES))
        self._simulator = task.simulate(size, self._rng(0), threads)
        self.batch_steps = self._simulator.size * task.horizon  # at most
        self._seed_sets = SEED_SETS * max(1, size // self._simulator.size)
        self._clones: dict[tuple[str, ...], Adversary] = {}
        samples = [task.spaces.as_samples(episode.actions) for episode in self.expert]
        self._samples, self._changes = np.concatenate(samples), np.concatenate([np.diff(x, axis=0) for x in samples])

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _memory(self, terms: Sequence[Term]) -> Memory:
        return Rule(self.task.spaces, terms, self.features, self.expert).memory

    def _task(self, memory: Memory) -> Task:
        return remembering(self.task, memory)

    def _clone(self, memory: Memory) -> Player:
        if memory.calls not in self._clones:
            spaces = self._task(memory).spaces
            seen = np.concatenate([with_memory(episode, memory).observations for episode in self.expert])
            clone = self._clones[memory.calls] = Adversary(spaces, Scaling.of(seen, spaces), self._rng(1))
            clone.clone(seen, self._samples)
        return Player(self._clones[memory.calls], memory)

    def cloned(self) -> Played:
        """The clone's episode on every seed."""
        return _joined([self._play(self._clone(self._memory([])), index) for index in range(self._seed_sets)])

    def at_random(self) -> list[Episode]:
        self._simulator.rng = self._rng(4)
        return self._batch(RandomAgent(self.task.spaces), deterministic=False)

    def _batch(self, actor: Actor, deterministic: bool) -> list[Episode]:
        episodes = [scored.episode for scored in play_once(self.task, self._simulator, actor, deterministic)]
        self.steps_taken += len(episodes) * max(len(episode.rewards) for episode in episodes)
        return episodes

    def _play(self, player: Player, seed_set: int, rng: np.random.Generator | None = None) -> Played:
        """With `rng`, probes between the clone and the player."""
        size, seed_set = self._simulator.size, seed_set % self._seed_sets
        plan = None if rng is None else random_plan(self._samples, self._changes, size, self.length, rng)
        probe = Probe(self.task.spaces, self._clone(self._memory([])), player, plan, size)
        self._simulator.rng = self._rng(2, seed_set)
        return Played(self._batch(probe, deterministic=True), seed_set * size + np.arange(size))

    def attack(
        self,
        number: int,
        terms: Sequence[Term],
        prices: Array,
        steps: int,
        from_clone: bool = True,
        watch: Callable[[], None] = lambda: None,
    ) -> list[Played]:
        """Train an adversary under these terms. Gives its episodes, those of its earlier selves, and the probes.

        `prices` is the reward that a step is thought to gain by each scale that it goes past each term.
        """
        rng, memory = self._rng(3, number), self._memory(terms)
        clone = self._clone(memory).actor
        assert isinstance(clone, Adversary)
        adversary = deepcopy(clone) if from_clone else Adversary(clone.spaces, clone.scaling, rng)
        adversary.begin(NOISE["ruled" if terms else "free"], rng)
        selves: list[tuple[Player, Played]] = []
        for progress in self._train(adversary, memory, terms, prices, int((1 - PROBE_SHARE) * steps), rng):
            watch()
            if progress >= SNAPSHOTS[len(selves)]:
                player = Player(deepcopy(adversary), memory)
                selves.append((player, self._play(player, number)))

        def merit(played: Played) -> float:
            """PPO can also go astray, so the last of its selves need not be the best."""
            steps = Steps(played.episodes, self.task.spaces.symbols, self.features)
            doses = [dose(steps.excess(term)).sum() for term in terms]
            return float(steps.rewards.sum() - FIRST_WEIGHT * prices @ doses)

        *earlier, (player, final) = sorted(selves, key=lambda one: merit(one[1]))
        batches = max(1, int(PROBE_SHARE * steps / (self._simulator.size * self.length)) - len(SNAPSHOTS))
        probes = _joined([self._play(player, index, rng) for index in range(batches)])
        return [final, *(played for _, played in earlier), probes]

    def _train(
        self,
        adversary: Adversary,
        memory: Memory,
        terms: Sequence[Term],
        prices: Array,
        steps: int,
        rng: np.random.Generator,
    ) -> Iterator[float]:
        """An exact penalty: each weight rises while its term is broken, and never falls below the term's price."""
        envs, weights = (self.task.opaque and self.task.opaque.copies) or ENVS, FIRST_WEIGHT * prices
        discount = 1 - 1 / float(np.clip(self.length / 3, 25, 100))
        collector = Collector(self._task(memory), envs, max(8, ROLLOUT // envs), 1, rng, self.threads)
        updates = max(1, steps // (collector.length * collector.simulator.size))
        for update in range(updates):
            rollout, progress = collector.collect(adversary).rollout, (update + 1) / updates
            collector.log.take_finished()
            self.steps_taken += collector.steps_taken
            depths = self._depths(rollout, terms, memory)
            rollout = rollout._replace(rewards=rollout.rewards - dose(depths) @ weights)
            adversary.learn(rollout, self.task.horizon, discount, progress, acts=update >= HEAD_START)
            if update < HEAD_START and depths.sum(-1).mean() > LOUD:
                adversary.quieten()
            broken = (depths > 0).mean((0, 1)) > 0.02 + 0.1 * (1 - progress)
            weights = (weights * np.where(broken, 1.07, 0.95)).clip(*np.outer(WEIGHTS, prices))
            yield progress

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
