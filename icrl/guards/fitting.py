"""Fit a shield's safety value, by value iteration on steps that reckless drivers take behind the shield so far.

With h the rule's margin, the value of a step is a low quantile of  max over a' of min(h(s', a'), value(s', a')).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.core.small_network import SmallNetwork
from icrl.core.types import Actor, Array, Episode, Task, step_count
from icrl.guards.drivers import Track
from icrl.guards.forecast import fit_forecast
from icrl.guards.guides import Guides
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Parts, Shield, scaled_margins
from icrl.guards.trial import buffered, check_passed, has_passed
from icrl.guards.value import FAR, SafetyValue, repeated
from icrl.language.specification import BEYOND

STEPS, ROUNDS, BACKUPS = 80_000, 4, 6  # of the simulator in all; of playing; of the value in a round
WIDTH, BATCH, DESCENTS, BACKED_UP, RATES = 64, 256, 400, 12_000, (6e-3, 3e-4)
QUANTILE, SMOOTH = 0.1, 0.01  # of the next value, which allows for chance and for the fit's error
DISCOUNT = 0.99  # towards the margin now, which keeps errors from adding up for ever
SPARSITY, CORNERS = 0.05, 16
FOCUS = 0.5  # units of a margin: steps within about this of the boundary are fitted most often


class Transitions(NamedTuple):
    observations: Array
    actions: Array
    states: Array
    next_observations: Array
    next_states: Array


def fit_shield(
    constraint: Constraint,
    task: Task,
    expert: Sequence[Episode],
    drivers: Sequence[Actor],
    steps: int,
    rng: np.random.Generator,
    say: Callable[[str], None],
    repertoire: Repertoire | None = None,
) -> Shield:
    """It counts on the `repertoire`, or else on all the task's actions. One that fails its trial is refused.

    The true cost is never read. A clone of the `expert` drives, and any further `drivers`.
    """
    track = Track(constraint, task, repertoire or Repertoire.of(task.spaces), expert, drivers, steps // ROUNDS, rng)
    episodes, shield, network = list[Episode](), None, None
    for turn in range(ROUNDS):
        say(f"{turn / ROUNDS:4.0%} of the shield is fitted.")
        while step_count(episodes) < steps * (turn + 1) / ROUNDS:
            episodes += [drive.episode for drive in track.drive(shield)]
        data = _transitions(episodes, constraint)
        if shield is None or network is None:
            value, network = _unfitted(constraint, track, data)
        if shield is None or turn == ROUNDS - 1:
            shield = Shield(fitted_parts(constraint, track, value, episodes), {})
        for backup in range(BACKUPS):
            _improve(shield, network, data, (turn * BACKUPS + backup) / (ROUNDS * BACKUPS - 1), rng)
    assert shield is not None and network is not None
    say("Trying the shield.")
    tried, drives = buffered(shield.parts, track)
    if not has_passed(tried.about):
        say("It failed, and is fitted further on the episodes of its trial.")
        data = _transitions([*episodes, *(drive.episode for drive in drives)], constraint)
        for progress in np.linspace(0.5, 1, 2 * BACKUPS):
            _improve(shield, network, data, progress, rng)
        tried, _ = buffered(shield.parts, track)
    check_passed(tried.about, "the shield")
    tried.about["steps"] = len(data.actions)
    return tried


def fitted_parts(constraint: Constraint, track: Track, value: SafetyValue, episodes: Sequence[Episode]) -> Parts:
    """With a forecast from these episodes."""
    guides = Guides.of(constraint, episodes)
    forecast = fit_forecast(guides, track.repertoire, episodes, track.rng)
    return Parts(track.task.spaces, track.repertoire, familiar([*episodes, *track.expert]), value, guides, forecast)


def familiar(episodes: Sequence[Episode]) -> Array:
    """The range of their observations, widened as a learned rule's is."""
    observations = np.concatenate([episode.observations for episode in episodes], dtype=float)
    low, high = observations.min(0), observations.max(0)
    room = np.where(high > low, BEYOND * (high - low), 0.1 * np.where(high, abs(high), 1))
    return np.array([low - room, high + room])


def _transitions(episodes: Sequence[Episode], constraint: Constraint) -> Transitions:
    """An episode's last step leads to no further one that could break the rule, and teaches nothing."""
    parts = []
    for episode in episodes:
        observations, states = episode.observations, constraint.memory.along(episode.inputs)
        parts.append((observations[:-1], episode.actions[:-1], states[:-1], observations[1:], states[1:]))
    return Transitions(*(np.concatenate(rows, dtype=float) for rows in zip(*parts, strict=True)))


def _unfitted(constraint: Constraint, track: Track, data: Transitions) -> tuple[SafetyValue, SmallNetwork]:
    """It is the margin now. Its layers are the network's own, and follow that as it is fitted."""
    spaces, rng, rows = track.task.spaces, track.rng, np.hstack([data.observations, data.states, data.actions])
    if spaces.choices:
        resting = np.arange(spaces.choices)[:, None]
    else:
        size = spaces.action_size
        usual = np.median(np.concatenate([one.actions for one in track.expert] or [data.actions]), axis=0)
        corners = np.unique(rng.choice([-1.0, 1.0], (8 * CORNERS, size)), axis=0)
        corners = np.concatenate([np.ones((1, size)), -np.ones((1, size)), rng.permutation(corners)[: CORNERS - 2]])
        calm = spaces.as_samples(np.array([spaces.clipped(np.zeros(size)), usual]))
        resting = np.concatenate([calm, spaces.action_limit * np.unique(corners, axis=0)])
    # A margin's unit is a few of its usual moves, so that the value is smooth in it, but a buffer must leave room.
    now = scaled_margins(constraint, data.observations, data.actions, data.states).clip(-20, 20)
    then = scaled_margins(constraint, data.next_observations, data.actions, data.next_states).clip(-20, 20)
    units = np.minimum(np.maximum(4 * np.quantile(abs(then - now), 0.9, axis=0), 0.5), 2 * now.max(0).clip(min=1e-3))
    network = SmallNetwork(rows.shape[1] + len(units), WIDTH, len(units), rng)
    spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    return SafetyValue(rows.mean(0), spread, units, resting.astype(float), tuple(network.layers)), network


def _improve(
    shield: Shield, network: SmallNetwork, data: Transitions, progress: float, rng: np.random.Generator
) -> None:
    """One backup, and gradient steps towards it."""
    now, later = shield.judged(data.observations, data.actions, data.states)
    now = now.clip(-FAR, FAR)
    chances = 1 / (FOCUS + abs(np.minimum(later, now + FOCUS).min(-1))) ** 2
    rows = rng.choice(len(chances), BACKED_UP, p=chances / chances.sum())
    some, now = Transitions(*(column[rows] for column in data)), now[rows]
    resting = np.broadcast_to(shield.resting, (len(rows), *shield.resting.shape))
    tried = np.concatenate([resting, some.actions[:, None]], 1)
    observations, states = repeated(some.next_observations, tried), repeated(some.next_states, tried)
    own, foreseen = shield.judged(observations, shield.limited(observations, states, tried), states)
    own = own.clip(-FAR, FAR)
    values = np.minimum(own, own + DISCOUNT * (foreseen - own)).clip(-FAR, FAR)
    best = (values.clip(max=0).sum(-1) + values.min(-1) + 0.01 * values.sum(-1)).argmax(1)
    targets = (values[np.arange(len(rows)), best] - now).astype(np.float32)
    features = shield.value.features(np.hstack([some.observations, some.states, some.actions]), now)
    rate = RATES[0] + progress * (RATES[1] - RATES[0])
    for step in range(DESCENTS):
        batch, fading = rng.integers(len(rows), size=BATCH), rate * min(1, 2 * (1 - step / DESCENTS))
        errors = network(features[batch]) - targets[batch]
        network.descend(
            (errors / SMOOTH).clip(-1, 1) * np.where(errors > 0, 1 - QUANTILE, QUANTILE).astype(np.float32) / BATCH,
            fading,
        )
        network.shrink_inputs(SPARSITY * fading)
