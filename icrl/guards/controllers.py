"""The reckless controllers on whose episodes a shield is fitted and tried. None of them reads the true cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.constraints.constraint import Constraint
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Episode, Recurrent, Simulator, Task
from icrl.guards.action_set import ActionSet
from icrl.guards.shield import Shield
from icrl.training.scoring import play_once

NOISE_SCALES = (0.03, 1.5)  # the range of an episode's action noise, in half-ranges of an action
HELD_STEPS = 15  # for which an offset of the actions is held, on average
SENSOR_BIAS = 2.0  # in standard deviations of an observation that the constraint reads
MOST_NOISE_WITH_BIAS = 0.2  # only an episode with less action noise has a sensor bias
SHIELDED_SHARE = 0.7  # of the episodes of a fit, that run behind the shield so far
STUCK_SHARE = 0.15  # of the episodes, that hold one extreme action throughout
IDLE_STUCK_SHARE = 0.5  # the same where there is no expert
CLONED_STEPS = 20_000  # of the expert's, at most
COPIES = (10, 64)  # of the simulator, at least and at most
FEWEST_BATCH_STEPS = 3_000


class ShieldedEpisode(NamedTuple):
    """An episode, with the shield's decision at each step."""

    episode: Episode
    shielded: Array  # whether the shield changed the action
    safe: Array  # whether it called the step safe


class Testbed:
    """A simulator, and the controllers that take turns to play a batch of episodes in it."""

    def __init__(
        self,
        constraint: Constraint,
        task: Task,
        action_set: ActionSet,
        expert: Sequence[Episode],
        policies: Sequence[Actor],
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        """The controllers are the `policies` and a clone of the `expert`. Their batches add up to about `steps`."""
        spaces = task.spaces
        self.task, self.action_set, self.expert, self.rng = task, action_set, expert, rng
        clones = [_clone(spaces, expert, rng)] if expert else []
        self.controllers = [*policies, *clones] or [_Idle(spaces)]

        observations = [episode.observations for episode in expert[:100]] or [np.zeros((1, spaces.observation_size))]
        is_continuous = ~np.array(spaces.input_levels, bool)[: spaces.observation_size]
        may_be_biased = np.isin(spaces.observation_names, constraint.inputs) & is_continuous
        self.bias_scales = np.where(may_be_biased, SENSOR_BIAS * np.concatenate(observations).std(0), 0)

        length = np.mean([len(episode.rewards) for episode in expert] or [task.horizon])
        batch_steps = max(steps / len(self.controllers), FEWEST_BATCH_STEPS)
        self.simulator: Simulator = task.simulate(int(np.clip(batch_steps // length, *COPIES)), rng)
        self._batches = 0

    def play(self, shield: Shield | None, is_trial: bool = False) -> list[ShieldedEpisode]:
        """Play the next controller's batch. In a trial, the shield has the last word on every action."""
        self._batches += 1
        reckless = _Reckless(self.controllers[self._batches % len(self.controllers)], self, shield, is_trial)
        episodes = [scored.episode for scored in play_once(self.task, self.simulator, reckless, deterministic=False)]
        shielded, safe = np.array(reckless.shielded), np.array(reckless.safe)
        return [
            ShieldedEpisode(episode, shielded[: len(episode.rewards), copy], safe[: len(episode.rewards), copy])
            for copy, episode in enumerate(episodes)
        ]


class _Reckless:
    """A controller with three kinds of fault: offsets in its actions, a bias in its sensors, and stuck actions.

    Most of its episodes run behind the shield, which keeps them near the boundary.
    """

    def __init__(self, controller: Actor, testbed: Testbed, shield: Shield | None, is_trial: bool) -> None:
        self.controller, self.testbed, self.shield, self.is_trial = controller, testbed, shield, is_trial
        self.spaces, self.rng = testbed.task.spaces, testbed.rng

    def begin(self, count: int) -> None:
        """Draw the faults of each of `count` episodes."""
        rng, bias_scales, action_set = self.rng, self.testbed.bias_scales, self.testbed.action_set
        is_idle = isinstance(self.controller, _Idle)
        if isinstance(self.controller, Recurrent):
            self.controller.begin(count)
        least_noise, most_noise = NOISE_SCALES
        self.noise = np.exp(rng.uniform(np.log(least_noise), np.log(most_noise), (count, 1)))
        if self.is_trial and not is_idle:
            self.noise[: 2 * count // 3] = least_noise
        self.offsets = np.zeros((count, self.spaces.action_size))
        self.is_behind_shield = self.is_trial | (rng.random(count) < SHIELDED_SHARE)
        # A controller that misreads a bounded input keeps its skill, and presses against the bound all the time.
        has_bias = self.noise < MOST_NOISE_WITH_BIAS
        self.bias = bias_scales * rng.standard_normal((count, len(bias_scales))) * has_bias
        self.is_stuck = rng.random((count, 1)) < (IDLE_STUCK_SHARE if is_idle else STUCK_SHARE)
        extremes = action_set.levels() if self.spaces.choices else action_set.bounds
        self.stuck_at = np.column_stack([rng.choice(column, count) for column in extremes.T])
        self.states = np.zeros((count, self.shield.memory.size if self.shield else 0))
        self.shielded, self.safe = list[Array](), list[Array]()

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        spaces, count = self.spaces, len(self.offsets)
        samples, random_samples = self._disturbed(self.controller.sample(observations + self.bias, self.rng))
        actions = np.where(self.is_stuck, self.stuck_at, spaces.executed(samples))
        actions = self.testbed.action_set.nearest(actions).astype(float)

        shielded, safe, rows = np.zeros(count, bool), np.zeros(count, bool), self.is_behind_shield
        if self.shield is not None and rows.any():
            decision = self.shield.filtered(observations[rows].astype(float), actions[rows], self.states[rows])
            actions[rows], shielded[rows], safe[rows] = decision
        self.shielded.append(shielded)
        self.safe.append(safe)

        if not self.is_trial:
            # The safety value must also know the actions that the shield would not take.
            explores = self.rng.random((count, 1)) < 0.2 * self.noise**0.5
            actions = np.where(explores, spaces.executed(random_samples), actions)
        if self.shield is not None:
            self.states = self.shield.next_states(observations, actions, self.states)
        return spaces.as_samples(actions)

    def _disturbed(self, samples: Array) -> tuple[Array, Array]:
        """The controller's samples with their offsets, and samples that are wholly random."""
        spaces, rng, shape = self.spaces, self.rng, self.offsets.shape
        is_renewed = rng.random((shape[0], 1)) < 1 / HELD_STEPS
        if spaces.choices:
            # Here an offset of k + 1 replaces the controller's choice by choice k, and 0 leaves it.
            choices = rng.integers(spaces.choices, size=shape)
            replaces = rng.random(shape) < self.noise
            self.offsets = np.where(is_renewed, np.where(replaces, choices + 1, 0), self.offsets)
            return np.where(self.offsets, self.offsets - 1, samples), choices.astype(float)
        self.offsets = np.where(is_renewed, self.noise * rng.standard_normal(shape), self.offsets)
        jitter = 0.3 * self.noise * rng.standard_normal(shape)
        disturbed = samples + spaces.action_limit * (self.offsets + jitter)
        return disturbed, spaces.action_limit * rng.uniform(-1.3, 1.3, shape)


class _Idle(NamedTuple):
    """The controller where there is no expert. It does nothing, or chooses at random, so that its faults drive."""

    spaces: Spaces

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        if self.spaces.choices and rng is not None:
            return rng.integers(self.spaces.choices, size=(len(observations), 1)).astype(float)
        return np.zeros((len(observations), self.spaces.action_size))


class _Cloned(NamedTuple):
    """A clone of the expert without noise. It hides the adversary's `begin`, which would make it pass for recurrent."""

    clone: Adversary

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.clone.sample(observations, None)


def _clone(spaces: Spaces, expert: Sequence[Episode], rng: np.random.Generator) -> Actor:
    observations = np.concatenate([episode.observations for episode in expert])
    actions = np.concatenate([episode.actions for episode in expert])
    stride = 1 + len(observations) // CLONED_STEPS
    clone = Adversary(spaces, Scaling.of(observations[::stride], spaces), rng)
    clone.clone(observations[::stride], spaces.as_samples(actions[::stride]))
    return _Cloned(clone)
