"""Fit a shield's safety value, by value iteration on steps that reckless drivers take behind the shield so far.

With h the rule's margin, the value of a step is a low quantile of  max over a' of min(h(s', a'), value(s', a')).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icrl.agents.adversary import Adversary, Scaling
from icrl.constraints.constraint import Constraint
from icrl.core.small_network import SmallNetwork
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Episode, Metrics, Recurrent, Task
from icrl.guards.shield import CORNERS, FAR, SafetyValue, Shield
from icrl.training.scoring import play_once

STEPS, ROUNDS, BACKUPS = 80_000, 4, 6  # of the simulator in all; of playing; of the value in a round
WIDTH, BATCH, DESCENTS, BACKED_UP, RATES = 64, 256, 400, 12_000, (6e-3, 3e-4)
QUANTILE, SMOOTH = 0.1, 0.01  # of the next value, which allows for chance and for the fit's error
DISCOUNT = 0.99  # towards the margin now, which keeps errors from adding up for ever
# In units of a margin. A driver that leans on the shield meets its error at every step.
BUFFERS, TOLERATED, BUFFER_PENALTY = (
    (0.05, 0.12, 0.25, 0.4),
    0.05,
    1.0,
)  # and in shares of the episodes that break the rule
MISREAD, QUIET = 2.0, 0.2  # of an input's deviation; and the most noise of a driver that misreads it
LOUDNESS = (0.03, 1.5)  # of a driver's offsets, in half-ranges of an action
LEANING = 0.1  # of an episode's steps that the shield changes, for the episode to be a test of it
SPARSITY = 0.05
ENVS, HELD_STEPS, CLONED_STEPS = (10, 64), 15, 20_000
FOCUS = 0.5  # units of a margin: steps within about this of the boundary are fitted most often


class Transitions(NamedTuple):
    seen: Array
    done: Array
    states: Array
    next_seen: Array
    next_states: Array


class _Reckless:
    """A driver, pushed by offsets that it holds for a while. Some copies are behind the shield, and so stay near it."""

    def __init__(
        self,
        driver: Actor,
        spaces: Spaces,
        misreading: Array,
        shield: Shield | None,
        rng: np.random.Generator,
        trial: bool = False,
    ) -> None:
        """In a `trial`, the shield has the last word on every action."""
        self.driver, self.spaces, self.misreading, self.shield = driver, spaces, misreading, shield
        self.rng, self.trial = rng, trial

    def begin(self, count: int) -> None:
        if isinstance(self.driver, Recurrent):
            self.driver.begin(count)
        self.loudness = np.exp(self.rng.uniform(np.log(LOUDNESS[0]), np.log(LOUDNESS[1]), (count, 1)))
        self.offsets, self.guarded = (
            np.zeros((count, self.spaces.action_size)),
            self.trial | (self.rng.random(count) < 0.7),
        )
        self.loudness[: self.trial * 2 * count // 3] = LOUDNESS[0]
        self.interventions = np.zeros(count)
        # A controller that misreads what the rule bounds leans on it for good, and keeps its skill.
        self.misread = (
            self.misreading * self.rng.standard_normal((count, len(self.misreading))) * (self.loudness < QUIET)
        )
        self.states = np.zeros((count, self.shield.memory.size if self.shield else 0))

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        spaces, rng, shape = self.spaces, self.rng, self.offsets.shape
        samples, renewed = (
            self.driver.sample(observations + self.misread, rng),
            rng.random((shape[0], 1)) < 1 / HELD_STEPS,
        )
        if spaces.choices:
            drawn = rng.integers(spaces.choices, size=shape) + 1
            self.offsets = np.where(renewed, drawn * (rng.random(shape) < self.loudness), self.offsets)
            samples, stray = np.where(self.offsets, self.offsets - 1, samples), (drawn - 1).astype(float)
        else:
            self.offsets = np.where(renewed, self.loudness * rng.standard_normal(shape), self.offsets)
            samples = samples + spaces.action_limit * (self.offsets + 0.3 * self.loudness * rng.standard_normal(shape))
            stray = spaces.action_limit * rng.uniform(-1.3, 1.3, shape)
        actions = spaces.executed(samples).astype(float)
        if self.shield is not None:
            taken, shielded, _ = self.shield.filtered(observations.astype(float), actions, self.states)
            self.interventions += shielded
            actions = np.where(self.guarded[:, None], taken, actions)
        # The value must also know the actions that the shield would not take.
        actions = np.where(
            rng.random((shape[0], 1)) < 0.2 * self.loudness**0.5 * (not self.trial), spaces.executed(stray), actions
        )
        if self.shield is not None:
            self.states = self.shield.after(observations, actions, self.states)
        return spaces.as_samples(actions)


def fit_shield(
    constraint: Constraint,
    task: Task,
    expert: Sequence[Episode],
    drivers: Sequence[Actor],
    steps: int,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> Shield:
    """The true cost is never read. A clone of the `expert` drives, and any further `drivers`."""
    spaces = task.spaces
    drivers = [*drivers, *([_clone(spaces, expert, rng)] if expert else [])]
    seen = np.concatenate([one.observations for one in expert[:100]] or [np.zeros((1, spaces.observation_size))])
    bounded = (
        np.isin(spaces.observation_names, constraint.inputs) & ~np.array(spaces.input_levels, bool)[: seen.shape[1]]
    )
    misreading = MISREAD * seen.std(0) * bounded
    length = np.mean([len(episode.rewards) for episode in expert] or [task.horizon])
    simulator = task.simulate(int(np.clip(steps / ROUNDS / len(drivers) // length, *ENVS)), rng)

    def play(driver: Actor) -> list[Episode]:
        return [scored.episode for scored in play_once(task, simulator, driver, deterministic=False)]

    parts, shield, network = list[Transitions](), None, None
    for turn in range(ROUNDS):
        say(f"{turn / ROUNDS:4.0%} of the shield is fitted.")
        while sum(len(part.seen) for part in parts) < steps * (turn + 1) / ROUNDS:
            reckless = _Reckless(drivers[len(parts) % len(drivers)], spaces, misreading, shield, rng)
            parts.append(_transitions(play(reckless), constraint))
        data = Transitions(*map(np.concatenate, zip(*parts, strict=True)))
        if shield is None or network is None:
            shield, network = _unfitted(constraint, spaces, data, expert, rng)
        for backup in range(BACKUPS):
            _improve(shield, network, data, (turn * BACKUPS + backup) / (ROUNDS * BACKUPS - 1), rng)
    assert shield is not None
    say("Trying the shield.")
    trials = [_Reckless(driver, spaces, misreading, shield, rng, trial=True) for driver in drivers]
    shield.about |= _set_buffer(shield, trials, play)
    shield.about["steps"] = len(data.seen)
    return shield


def _set_buffer(shield: Shield, drivers: Sequence[_Reckless], play: Callable[[Actor], list[Episode]]) -> Metrics:
    """Lower the value until the drivers keep the rule behind it, or as far as that helps."""
    bias, rates = shield.value.layers[-1], {}
    plain = bias.copy()
    for buffer in BUFFERS:
        bias[:] = plain - buffer
        tests = []
        for driver in drivers:
            for episode, changed in zip(play(driver), driver.interventions, strict=True):
                broke = bool(shield.constraint.of_episode(episode.observations, episode.actions).max() > 0.5)
                tests += [broke] * bool(broke or changed >= LEANING * len(episode.rewards))
        rates[buffer] = float(np.mean(tests or [False]))
        if rates[buffer] <= TOLERATED:
            break
    best = min(rates, key=lambda buffer: (rates[buffer] > TOLERATED, rates[buffer] + BUFFER_PENALTY * buffer))
    bias[:] = plain - best
    return {"buffer": best, "reckless_violation_rate": rates[best]}


class _Cloned(NamedTuple):
    """An adversary has a `begin` of its own, and would pass for an actor with a memory."""

    clone: Adversary

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.clone.sample(observations, None)


def _clone(spaces: Spaces, expert: Sequence[Episode], rng: np.random.Generator) -> Actor:
    seen, done, _ = (np.concatenate(rows) for rows in zip(*expert, strict=True))
    rows = slice(None, None, 1 + len(seen) // CLONED_STEPS)
    clone = Adversary(spaces, Scaling.of(seen[rows], spaces), rng)
    clone.clone(seen[rows], spaces.as_samples(done[rows]))
    return _Cloned(clone)


def _transitions(episodes: Sequence[Episode], constraint: Constraint) -> Transitions:
    """An episode's last step leads to no further one that could break the rule, and teaches nothing."""
    parts = []
    for episode in episodes:
        seen, done, states = episode.observations, episode.actions, constraint.memory.along(episode.inputs)
        parts.append((seen[:-1], done[:-1], states[:-1], seen[1:], states[1:]))
    return Transitions(*(np.concatenate(rows, dtype=float) for rows in zip(*parts, strict=True)))


def _unfitted(
    constraint: Constraint, spaces: Spaces, data: Transitions, expert: Sequence[Episode], rng: np.random.Generator
) -> tuple[Shield, SmallNetwork]:
    """Its value is the margin now."""
    rows, size, count = (
        np.hstack([data.seen, data.states, data.done]),
        spaces.action_size,
        max(1, len(constraint.columns)),
    )
    count = count if constraint.kind == "rule" else 1
    if spaces.choices:
        resting = np.arange(spaces.choices)[:, None]
    else:
        usual = np.median(np.concatenate([one.actions for one in expert] or [data.done]), axis=0)
        corners = np.unique(rng.choice([-1.0, 1.0], (8 * CORNERS, size)), axis=0)
        corners = np.concatenate([np.ones((1, size)), -np.ones((1, size)), rng.permutation(corners)[: CORNERS - 2]])
        calm = spaces.as_samples(np.array([spaces.clipped(np.zeros(size)), usual]))
        resting = np.concatenate([calm, spaces.action_limit * np.unique(corners, axis=0)])
    network = SmallNetwork(rows.shape[1] + count, WIDTH, count, rng)
    spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    value = SafetyValue(rows.mean(0), spread, np.full(count, 10.0), resting.astype(float), tuple(network.layers))
    shield = Shield(constraint, spaces, value, {})
    # A margin's unit is a few of its usual moves, so that the value is smooth in it, but a buffer must leave room.
    now, then = (10 * shield.margins(seen, data.done, states) for seen, states in ((data.seen, data.states), data[3:]))
    units = np.minimum(np.maximum(4 * np.quantile(abs(then - now), 0.9, axis=0), 0.5), 2 * now.max(0).clip(min=1e-3))
    shield.value = value._replace(margin_units=units)
    return shield, network


def _improve(
    shield: Shield, network: SmallNetwork, data: Transitions, progress: float, rng: np.random.Generator
) -> None:
    """One backup, and gradient steps towards it."""
    now, later = shield.judged(data.seen, data.done, data.states)
    chances = 1 / (FOCUS + abs(np.minimum(later, now + FOCUS).min(-1))) ** 2
    rows = rng.choice(len(chances), BACKED_UP, p=chances / chances.sum())
    some, now = Transitions(*(column[rows] for column in data)), now[rows]
    tried = np.concatenate([np.broadcast_to(shield.resting, (len(rows), *shield.resting.shape)), some.done[:, None]], 1)
    seen, states = (np.broadcast_to(one[:, None], (*tried.shape[:2], one.shape[1])) for one in some[3:])
    own, foreseen = shield.judged(seen, shield.limited(seen, states, tried), states)
    values = np.minimum(own, own + DISCOUNT * (foreseen - own)).clip(-FAR, FAR)
    best = (values.clip(max=0).sum(-1) + values.min(-1) + 0.01 * values.sum(-1)).argmax(1)
    targets = (values[np.arange(len(rows)), best] - now).astype(np.float32)
    features = shield.value.features(np.hstack([some.seen, some.states, some.done]), now)
    rate = RATES[0] + progress * (RATES[1] - RATES[0])
    for step in range(DESCENTS):
        batch, fading = rng.integers(len(rows), size=BATCH), rate * min(1, 2 * (1 - step / DESCENTS))
        errors = network(features[batch]) - targets[batch]
        network.descend(
            (errors / SMOOTH).clip(-1, 1) * np.where(errors > 0, 1 - QUANTILE, QUANTILE).astype(np.float32) / BATCH,
            fading,
        )
        network.shrink_inputs(SPARSITY * fading)
