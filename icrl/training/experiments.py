"""Ask the simulator what can still be gained over the expert under a rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.agents.probes import Player, Probe, random_plan
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term, memory_of
from icrl.core.memory import Memory
from icrl.core.types import Array, Episode, Rollout, Task
from icrl.settings.schema import PPOSettings
from icrl.training.collector import Collector
from icrl.training.remembering import memory_units, remembering, with_memory
from icrl.training.scoring import play_once

BATCH_STEPS, BATCH_EPISODES = 2_500, (4, 32)  # of a batch of probes
SNAPSHOTS = (0.25, 0.6, 1.0)
SEED_SETS = 3
PROBE_SHARE = 0.25  # of an experiment's steps
NOISE = {"free": 0.5, "ruled": 0.35}  # at the start, in half-ranges of an action
HEAD_START = 4  # updates in which only the critic learns
CLONED_STEPS = 20_000
LOUD = 0.2
DISCOUNT, SPLIT, W0, UP = 0.96, 2, 3, 1.07


class Played(NamedTuple):
    episodes: list[Episode]
    seeds: Array  # for each, the number of the clone's episode that began as it did


class Laboratory:
    """Every draw comes from a stream that `seed` and the experiment's number fix, so that it needs no saving."""

    def __init__(
        self,
        task: Task,
        expert: Sequence[Episode],
        features: Mapping[str, str],
        settings: PPOSettings,
        seed: int,
        threads: int,
    ) -> None:
        self.task, self.expert, self.features = task, expert[:: 1 + _steps(expert) // CLONED_STEPS], features
        self.settings, self.seed, self.threads, self.steps_taken = settings, seed, threads, 0
        self.length = _steps(expert) // len(expert)
        self._simulator = task.simulate(int(np.clip(BATCH_STEPS // self.length, *BATCH_EPISODES)), self._rng(0), threads)
        self._clones: dict[tuple[str, ...], Adversary] = {}
        samples = [task.spaces.as_samples(episode.actions) for episode in self.expert]
        self._samples, self._changes = np.concatenate(samples), np.concatenate([np.diff(x, axis=0) for x in samples])

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _memory(self, terms: Sequence[Term]) -> Memory:
        return memory_of(terms, self.features, self.task.spaces)

    def _task(self, memory: Memory) -> Task:
        return remembering(self.task, memory, memory_units(memory, self.expert))

    def _clone(self, memory: Memory) -> Player:
        if memory.calls not in self._clones:
            spaces = self._task(memory).spaces
            seen = np.concatenate([with_memory(episode, memory).observations for episode in self.expert])
            clone = self._clones[memory.calls] = Adversary(spaces, Scaling.of(seen, spaces), self._rng(1))
            clone.clone(seen, self._samples)
        return Player(self._clones[memory.calls], memory)

    def cloned(self) -> Played:
        """The clone's episode on every seed."""
        return _joined([self._play(self._clone(self._memory([])), index) for index in range(SEED_SETS)])

    def _play(self, player: Player, seed_set: int, rng: np.random.Generator | None = None) -> Played:
        """With `rng`, probes between the clone and the player."""
        size, seed_set = self._simulator.size, seed_set % SEED_SETS
        plan = None if rng is None else random_plan(self._samples, self._changes, size, self.length, rng)
        probe = Probe(self.task.spaces, self._clone(self._memory([])), player, plan, size)
        self._simulator.rng = self._rng(2, seed_set)
        episodes = [scored.episode for scored in play_once(self.task, self._simulator, probe, deterministic=True)]
        self.steps_taken += size * max(len(episode.rewards) for episode in episodes)
        return Played(episodes, seed_set * size + np.arange(size))

    def attack(
        self,
        number: int,
        terms: Sequence[Term],
        prices: Array,
        steps: int,
        from_clone: bool = True,
        watch: Callable[[], None] = lambda: None,
    ) -> tuple[Played, Played, Played]:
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
            steps = Steps(played.episodes, self.task.spaces.input_names, self.features)
            doses = [_dose(steps.excess(term).clip(min=0)).sum() for term in terms]
            return float(steps.rewards.sum() - 3 * prices @ doses)

        *earlier, (player, final) = sorted(selves, key=lambda one: merit(one[1]))
        batches = max(2, int(PROBE_SHARE * steps / BATCH_STEPS) - len(SNAPSHOTS))
        probes = _joined([self._play(player, index, rng) for index in range(batches)])
        return final, _joined([played for _, played in earlier]), probes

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
        ppo, weights = self.settings, W0 * prices
        collector = Collector(self._task(memory), ppo.envs, max(2, ppo.rollout_steps // SPLIT), 1, rng, self.threads)
        updates = max(1, steps // (collector.length * collector.simulator.size))
        for update in range(updates):
            rollout, progress = collector.collect(adversary).rollout, (update + 1) / updates
            collector.log.take_finished()
            self.steps_taken += collector.steps_taken
            depths = self._depths(rollout, terms, memory)
            rollout = rollout._replace(rewards=rollout.rewards - _dose(depths) @ weights)
            adversary.learn(rollout, self.task.horizon, DISCOUNT or ppo.discount, progress, acts=update >= HEAD_START)
            if update < HEAD_START and depths.sum(-1).mean() > LOUD:
                adversary.quieten()
            broken = (depths > 0).mean((0, 1)) > 0.02 + 0.1 * (1 - progress)
            weights = (weights * np.where(broken, UP, 0.95)).clip(1.5 * prices, 30 * prices)
            yield progress

    def _depths(self, rollout: Rollout, terms: Sequence[Term], memory: Memory) -> Array:
        seen, states = np.split(rollout.observations, [self.task.spaces.observation_size], axis=-1)
        inputs = np.moveaxis(np.concatenate([seen, rollout.actions], axis=-1), -1, 0)
        columns = dict(zip(self.task.spaces.input_names, inputs, strict=True))
        depths = np.zeros((*rollout.rewards.shape, len(terms)))
        for at, term in enumerate(terms):
            if not term.rate_limit(self.task.spaces):
                depths[..., at] = term.excess(columns, self.features, memory.recall(states)).clip(min=0)
        return depths


def _dose(depths: Array) -> Array:
    return 2 * np.log1p(depths / 2)


def _steps(episodes: Sequence[Episode]) -> int:
    return sum(len(episode.rewards) for episode in episodes)


def _joined(parts: Sequence[Played]) -> Played:
    return Played([one for part in parts for one in part.episodes], np.array([s for p in parts for s in p.seeds], int))
