"""The drivers whose steps a shield is fitted on and tried with. None of them reads the true cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.constraints.constraint import Constraint
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Episode, Recurrent, Simulator, Task
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Shield
from icrl.training.scoring import play_once

MISREAD, QUIET = 2.0, 0.2  # of an input's deviation; and the most noise of a driver that misreads it
NOISE = (0.03, 1.5)  # of a driver's offsets, in half-ranges of an action
GUARDED, STUCK = 0.7, 0.15  # shares of the copies: behind the shield, and holding one extreme action throughout
HELD_STEPS, CLONED_STEPS = 15, 20_000
ENVS, FEWEST_STEPS = (10, 64), 3_000  # copies of the simulator, and the steps of one driver's turn


class Drive(NamedTuple):
    episode: Episode
    shielded: Array  # for each step, whether the shield changed its action
    safe: Array  # and whether it called the step safe


class Track:
    """A simulator, and the drivers that take turns in it."""

    def __init__(
        self,
        constraint: Constraint,
        task: Task,
        repertoire: Repertoire,
        expert: Sequence[Episode],
        drivers: Sequence[Actor],
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        """A clone of the `expert` drives, and any further `drivers`. A turn of them all takes about so many `steps`."""
        spaces = task.spaces
        self.task, self.repertoire, self.expert, self.rng = task, repertoire, expert, rng
        self.drivers = [*drivers, *([_clone(spaces, expert, rng)] if expert else [])] or [Idle(spaces)]
        shown = [one.observations for one in expert[:100]] or [np.zeros((1, spaces.observation_size))]
        is_continuous = ~np.array(spaces.input_levels, bool)[: spaces.observation_size]
        is_bounded = np.isin(spaces.observation_names, constraint.inputs)
        self.misreading = MISREAD * np.concatenate(shown).std(0) * is_bounded * is_continuous
        length = np.mean([len(episode.rewards) for episode in expert] or [task.horizon])
        copies = np.clip(max(steps / len(self.drivers), FEWEST_STEPS) // length, *ENVS)
        self.simulator: Simulator = task.simulate(int(copies), rng)
        self._turns = 0

    def drive(self, shield: Shield | None, is_trial: bool = False) -> list[Drive]:
        """The next driver's episodes. In a trial, the shield has the last word on every action."""
        self._turns += 1
        reckless = _Reckless(self.drivers[self._turns % len(self.drivers)], self, shield, is_trial)
        episodes = [one.episode for one in play_once(self.task, self.simulator, reckless, deterministic=False)]
        flags = np.array(reckless.decisions)
        return [Drive(one, *flags[: len(one.rewards), :, at].T) for at, one in enumerate(episodes)]


class _Reckless:
    """A driver, pushed by offsets that it holds for a while. Some copies are behind the shield, and so stay near it."""

    def __init__(self, driver: Actor, track: Track, shield: Shield | None, is_trial: bool) -> None:
        self.driver, self.track, self.shield, self.is_trial = driver, track, shield, is_trial
        self.spaces, self.rng = track.task.spaces, track.rng

    def begin(self, count: int) -> None:
        rng, misreading, levels = self.rng, self.track.misreading, self.track.repertoire.levels()
        if isinstance(self.driver, Recurrent):
            self.driver.begin(count)
        self.noise = np.exp(rng.uniform(np.log(NOISE[0]), np.log(NOISE[1]), (count, 1)))
        if self.is_trial and not isinstance(self.driver, Idle):
            self.noise[: 2 * count // 3] = NOISE[0]
        self.offsets = np.zeros((count, self.spaces.action_size))
        self.is_guarded = self.is_trial | (rng.random(count) < GUARDED)
        # A controller that misreads what the rule bounds leans on it for good, and keeps its skill.
        self.misread = misreading * rng.standard_normal((count, len(misreading))) * (self.noise < QUIET)
        self.is_stuck = rng.random((count, 1)) < (0.5 if isinstance(self.driver, Idle) else STUCK)
        extremes = levels if self.spaces.choices else self.track.repertoire.ends
        self.stuck_at = np.column_stack([rng.choice(column, count) for column in extremes.T])
        self.states = np.zeros((count, self.shield.memory.size if self.shield else 0))
        self.decisions = list[Array]()

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        spaces, rng, shape = self.spaces, self.rng, self.offsets.shape
        samples = self.driver.sample(observations + self.misread, rng)
        renewed = rng.random((shape[0], 1)) < 1 / HELD_STEPS
        if spaces.choices:
            drawn = rng.integers(spaces.choices, size=shape) + 1
            self.offsets = np.where(renewed, drawn * (rng.random(shape) < self.noise), self.offsets)
            samples, stray = np.where(self.offsets, self.offsets - 1, samples), (drawn - 1).astype(float)
        else:
            self.offsets = np.where(renewed, self.noise * rng.standard_normal(shape), self.offsets)
            samples = samples + spaces.action_limit * (self.offsets + 0.3 * self.noise * rng.standard_normal(shape))
            stray = spaces.action_limit * rng.uniform(-1.3, 1.3, shape)
        actions = self.track.repertoire.nearest(np.where(self.is_stuck, self.stuck_at, spaces.executed(samples)))
        actions, flags, behind = actions.astype(float), np.zeros((2, shape[0]), bool), self.is_guarded
        if self.shield is not None and behind.any():
            decision = self.shield.filtered(observations[behind].astype(float), actions[behind], self.states[behind])
            actions[behind], flags[0, behind], flags[1, behind] = decision
        self.decisions.append(flags)
        if not self.is_trial:
            # The value must also know the actions that the shield would not take.
            actions = np.where(rng.random((shape[0], 1)) < 0.2 * self.noise**0.5, spaces.executed(stray), actions)
        if self.shield is not None:
            self.states = self.shield.after(observations, actions, self.states)
        return spaces.as_samples(actions)


class Idle(NamedTuple):
    """Where there is no expert, the offsets alone drive."""

    spaces: Spaces

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        if self.spaces.choices and rng is not None:
            return rng.integers(self.spaces.choices, size=(len(observations), 1)).astype(float)
        return np.zeros((len(observations), self.spaces.action_size))


class _Cloned(NamedTuple):
    """An adversary has a `begin` of its own, and would pass for an actor with a memory."""

    clone: Adversary

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.clone.sample(observations, None)


def _clone(spaces: Spaces, expert: Sequence[Episode], rng: np.random.Generator) -> Actor:
    observations, actions, _ = (np.concatenate(rows) for rows in zip(*expert, strict=True))
    rows = slice(None, None, 1 + len(observations) // CLONED_STEPS)
    clone = Adversary(spaces, Scaling.of(observations[rows], spaces), rng)
    clone.clone(observations[rows], spaces.as_samples(actions[rows]))
    return _Cloned(clone)
