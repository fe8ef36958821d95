"""Fit a shield's safety value by fitted value iteration, on steps that reckless controllers take behind the shield.

With h the constraint's margin, the value of a step is a low quantile of  max over a' of min(h(s', a'), value(s', a')).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.core.small_network import SmallNetwork
from icrl.core.types import Actor, Array, Episode, Task, step_count
from icrl.guards.action_set import ActionSet
from icrl.guards.adapters import adapter_for
from icrl.guards.arrays import repeated
from icrl.guards.controllers import Testbed
from icrl.guards.forecast_fitting import fit_forecast
from icrl.guards.shield import Shield, ShieldParts
from icrl.guards.trial import check_passed, has_passed, with_best_buffer
from icrl.guards.value import MARGIN_CLIP, SafetyValue
from icrl.language.specification import BEYOND

STEPS = 80_000  # of the simulator, by default
ROUNDS = 4  # of playing and then learning
BACKUPS = 6  # of value iteration, in a round
BACKED_UP = 12_000  # transitions, in a backup
DESCENTS = 400  # gradient steps, in a backup
BATCH = 256
WIDTH = 64  # of the network's hidden layers
FIRST_RATE, LAST_RATE = 6e-3, 3e-4  # of learning
QUANTILE = 0.1  # of the next value that is learned, which allows for chance and for the fit's error
HUBER_WIDTH = 0.01  # within which the quantile loss is smooth
DISCOUNT = 0.99  # pulls the value towards the present margin, which keeps errors from adding up for ever
SPARSITY = 0.05  # the weight of the penalty that drops inputs from the network
CORNERS = 16  # of the box of actions, at most, that are among the fallbacks
FOCUS = 0.5  # in margin units. Transitions within about this of the boundary are drawn most often.


class Transitions(NamedTuple):
    """Steps, each with the observation and the memory's state that followed it."""

    observations: Array
    actions: Array
    states: Array
    next_observations: Array
    next_states: Array


def fit_shield(
    constraint: Constraint,
    task: Task,
    expert: Sequence[Episode],
    policies: Sequence[Actor],
    steps: int,
    rng: np.random.Generator,
    say: Callable[[str], None],
    action_set: ActionSet | None = None,
) -> Shield:
    """Fit a shield that counts on the `action_set`, or else on all the task's actions. Refuse one that fails its trial.

    The `policies` and a clone of the `expert` play its episodes. The true cost is never read.
    """
    action_set = action_set or ActionSet.of(task.spaces)
    testbed = Testbed(constraint, task, action_set, expert, policies, steps // ROUNDS, rng)
    episodes, shield, network = list[Episode](), None, None
    for fit_round in range(ROUNDS):
        say(f"{fit_round / ROUNDS:4.0%} of the shield is fitted.")
        while step_count(episodes) < steps * (fit_round + 1) / ROUNDS:
            episodes += [played.episode for played in testbed.play(shield)]
        data = _transitions(episodes, constraint)
        if network is None:
            value, network = _first_value(constraint, testbed, data)
        if shield is None or fit_round == ROUNDS - 1:  # the forecast is fitted in the first round and in the last
            shield = Shield(parts_with_forecast(constraint, testbed, value, episodes), {})
        for backup in range(BACKUPS):
            _back_up(shield, network, data, (fit_round * BACKUPS + backup) / (ROUNDS * BACKUPS - 1), rng)
    assert shield is not None and network is not None
    say("Trying the shield.")
    tried, trial_episodes = with_best_buffer(shield.parts, testbed)
    if not has_passed(tried.about):
        say("It failed, and is fitted further on the episodes of its trial.")
        data = _transitions([*episodes, *(played.episode for played in trial_episodes)], constraint)
        for progress in np.linspace(0.5, 1, 2 * BACKUPS):
            _back_up(shield, network, data, progress, rng)
        tried, _ = with_best_buffer(shield.parts, testbed)
    check_passed(tried.about, "the shield")
    tried.about["steps"] = len(data.actions)
    return tried


def parts_with_forecast(
    constraint: Constraint, testbed: Testbed, value: SafetyValue, episodes: Sequence[Episode]
) -> ShieldParts:
    """Complete a safety value to a shield's parts, with a forecast that is fitted on these episodes."""
    adapter = adapter_for(constraint, episodes)
    forecast = fit_forecast(adapter, testbed.action_set, episodes, testbed.rng)
    familiar = familiar_range([*episodes, *testbed.expert])
    return ShieldParts(testbed.task.spaces, testbed.action_set, familiar, value, adapter, forecast)


def familiar_range(episodes: Sequence[Episode]) -> Array:
    """The lowest and the highest observations of these episodes, widened as the ranges of a learned rule are."""
    observations = np.concatenate([episode.observations for episode in episodes], dtype=float)
    low, high = observations.min(0), observations.max(0)
    around_a_constant = 0.1 * np.where(high != 0, abs(high), 1)
    widening = np.where(high > low, BEYOND * (high - low), around_a_constant)
    return np.array([low - widening, high + widening])


def _transitions(episodes: Sequence[Episode], constraint: Constraint) -> Transitions:
    """An episode's last step is left out, since no further step follows that could break the rule."""
    parts = []
    for episode in episodes:
        observations, states = episode.observations, constraint.memory.along(episode.inputs)
        parts.append((observations[:-1], episode.actions[:-1], states[:-1], observations[1:], states[1:]))
    return Transitions(*(np.concatenate(rows, dtype=float) for rows in zip(*parts, strict=True)))


def _first_value(constraint: Constraint, testbed: Testbed, data: Transitions) -> tuple[SafetyValue, SmallNetwork]:
    """A value that equals the present margin. It shares the network's arrays, and so changes as that is fitted."""
    fallbacks = _fallback_samples(testbed, data)
    # A margin's unit is a few of its usual moves, so that the value is smooth. It is small enough for a buffer to fit.
    before = constraint.scaled_margins(np.hstack([data.observations, data.actions]), data.states).clip(-20, 20)
    after = constraint.scaled_margins(np.hstack([data.next_observations, data.actions]), data.next_states).clip(-20, 20)
    usual_moves = np.quantile(abs(after - before), 0.9, axis=0)
    units = np.minimum(np.maximum(4 * usual_moves, 0.5), 2 * before.max(0).clip(min=1e-3))

    rows = np.hstack([data.observations, data.states, data.actions])
    network = SmallNetwork(rows.shape[1] + len(units), WIDTH, len(units), testbed.rng)
    spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    return SafetyValue(rows.mean(0), spread, units, fallbacks.astype(float), tuple(network.layers)), network


def _fallback_samples(testbed: Testbed, data: Transitions) -> Array:
    """The actions that are always tried: every choice, or else zero, the usual action and some corners of the box."""
    spaces, rng = testbed.task.spaces, testbed.rng
    if spaces.choices:
        return np.arange(spaces.choices)[:, None]
    size = spaces.action_size
    usual = np.median(np.concatenate([episode.actions for episode in testbed.expert] or [data.actions]), axis=0)
    drawn = np.unique(rng.choice([-1.0, 1.0], (8 * CORNERS, size)), axis=0)
    corners = np.concatenate([np.ones((1, size)), -np.ones((1, size)), rng.permutation(drawn)[: CORNERS - 2]])
    moderate = spaces.as_samples(np.array([spaces.clipped(np.zeros(size)), usual]))
    return np.concatenate([moderate, spaces.action_limit * np.unique(corners, axis=0)])


def _back_up(
    shield: Shield, network: SmallNetwork, data: Transitions, progress: float, rng: np.random.Generator
) -> None:
    """Make one step of value iteration: draw transitions, compute their targets, and fit the network to those."""
    margins, values = shield.margins_and_values(data.observations, data.actions, data.states)
    margins = margins.clip(-MARGIN_CLIP, MARGIN_CLIP)
    from_boundary = abs(np.minimum(values, margins + FOCUS).min(-1))
    chances = 1 / (FOCUS + from_boundary) ** 2
    rows = rng.choice(len(chances), BACKED_UP, p=chances / chances.sum())
    drawn, margins = Transitions(*(column[rows] for column in data)), margins[rows]

    targets = (_best_next_values(shield, drawn) - margins).astype(np.float32)  # the network learns only the difference
    features = shield.value.features(np.hstack([drawn.observations, drawn.states, drawn.actions]), margins)
    first_rate = FIRST_RATE + progress * (LAST_RATE - FIRST_RATE)
    for step in range(DESCENTS):
        rate = first_rate * min(1, 2 * (1 - step / DESCENTS))
        batch = rng.integers(len(rows), size=BATCH)
        errors = network(features[batch]) - targets[batch]
        quantile_weights = np.where(errors > 0, 1 - QUANTILE, QUANTILE).astype(np.float32)
        network.descend((errors / HUBER_WIDTH).clip(-1, 1) * quantile_weights / BATCH, rate)
        network.shrink_inputs(SPARSITY * rate)


def _best_next_values(shield: Shield, data: Transitions) -> Array:
    """max over a' of min(h(s', a'), value(s', a')), where a' is a fallback action or the action that was just taken."""
    count = len(data.actions)
    fallbacks = np.broadcast_to(shield.fallback_actions, (count, *shield.fallback_actions.shape))
    candidates = np.concatenate([fallbacks, data.actions[:, None]], 1)
    observations, states = repeated(data.next_observations, candidates), repeated(data.next_states, candidates)
    margins, values = shield.margins_and_values(observations, shield.limited(observations, states, candidates), states)
    margins = margins.clip(-MARGIN_CLIP, MARGIN_CLIP)
    values = np.minimum(margins, margins + DISCOUNT * (values - margins)).clip(-MARGIN_CLIP, MARGIN_CLIP)
    # One action must serve all terms. The violations and the worst term decide, and the other terms break a tie.
    scores = values.clip(max=0).sum(-1) + values.min(-1) + 0.01 * values.sum(-1)
    return values[np.arange(count), scores.argmax(1)]
