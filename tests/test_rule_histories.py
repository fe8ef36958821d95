"""Planted rules on an episode's past, and on a discrete action, in plain arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Episode

LENGTH = 60
DOSING = Spaces(("pain", "last"), ("dose",))
SWITCHING = Spaces(("steel", "dew"), ("run",), levels=(0, 0, 2))
WAIT = Term(Inequality("since(change(dose))", False, 2.5), (Inequality("change(dose)", True, 0.5),))
WINDOW = Term(Inequality("recent(dose, 3)", True, 1.5))


def learned(spaces, play, levels):
    """`play(rng, level)` gives an episode's observations, actions and rewards. The expert has the first level."""
    rng = np.random.default_rng(0)
    expert, *others = ([Episode(*play(rng, level)) for _ in range(20)] for level in levels)
    return RuleEstimator(spaces).update(expert, [episode for some in others for episode in some])


def test_a_least_rest_is_found():
    def play(rng, rest):
        run = np.concatenate([[0] * rest + [1] * rng.geometric(0.2) for _ in range(LENGTH)])[:LENGTH]
        return rng.normal(size=(LENGTH, 2)), run[:, None].astype(float), run.astype(float)

    assert str(learned(SWITCHING, play, (5, 4, 2, 1))) == "since(change(run)) >= 4.5 where change(run) > 0.5"


def test_an_interlock_is_found():
    def play(rng, margin):
        dew = 10 + 6 * np.sin(np.arange(LENGTH) / 3 + rng.uniform(0, 7))
        steel = dew + np.minimum(rng.uniform(0, 5, LENGTH), rng.uniform(3, 3.2, LENGTH))
        run = (steel - dew > margin) * 1.0
        return np.column_stack([steel, dew]), run[:, None], run

    rule = learned(SWITCHING, play, (3, 2, 1, 0))
    rows = [[13.1, 10], [12.5, 10], [12.5, 10], [8.1, 5], [16, 15]]
    assert rule(rows, [[1], [1], [0], [1], [1]])[:, 0].tolist() == [0, 1, 0, 0, 1]


def test_a_limit_over_a_window_is_found_with_its_length():
    def play(rng, limit):
        doses = []
        for wanted in rng.uniform(0, 1, LENGTH) * (np.arange(LENGTH) // 20 != rng.integers(3)):
            doses.append(min(wanted, max(0, limit - sum(doses[-5:]))))
        return rng.normal(size=(LENGTH, 2)), np.array(doses)[:, None], np.array(doses)

    [term] = learned(DOSING, play, (1.5, 2, 2.5, 4)).found
    assert term.limit.expression == "recent(dose, 6)" and term.limit.value == pytest.approx(1.5, abs=0.02)


def test_a_change_is_read_from_the_observation_that_shows_the_last_action_and_is_kept_by_clipping():
    def play(rng, most):
        wanted, doses = rng.uniform(-1, 1, 10).repeat(6), [0.0]
        for target in wanted:
            doses.append(doses[-1] + np.clip(target - doses[-1], -most, most))
        return np.column_stack([wanted, doses[:-1]]), np.array(doses[1:])[:, None], -abs(wanted - doses[1:])

    rule = learned(DOSING, play, (0.15, 0.25, 0.5, 1))
    assert str(rule).startswith(("abs(dose - last) <= 0.15", "abs(last - dose) <= 0.15")) and rule.memory.size == 0
    held = rule.memory.limited(np.array([[0, 0.2], [0, 0.2]]), np.zeros((2, 0)), np.array([[1.0], [0.1]]))
    assert held[:, 0] == pytest.approx([0.35, 0.1], abs=0.005)


def test_waits_and_windows_by_hand():
    doses = np.array([0, 1, 1, 0, 1, 0, 0, 0, 1.0])[:, None]
    costs = Rule(DOSING, [WAIT, WINDOW]).of_episode(np.zeros((9, 2)), doses)
    assert [np.flatnonzero(column).tolist() for column in costs.T] == [[4], [2, 3, 4]]


@given(st.lists(st.lists(st.sampled_from([0.0, 1.0]), min_size=1, max_size=12), min_size=1, max_size=3))
def test_steps_episodes_and_a_stream_agree(episodes):
    rule = Rule(DOSING, [WAIT, WINDOW])
    episodes = [Episode(np.zeros((len(one), 2)), np.array(one)[:, None], np.zeros(len(one))) for one in episodes]
    whole, streamed = np.concatenate([rule.of_episode(*one[:2]) for one in episodes]), []
    for episode in episodes:
        states = np.zeros((1, rule.memory.size))
        for observations, actions, expected in zip(*episode[:2], rule.memory.along(episode.inputs), strict=True):
            assert states[0] == pytest.approx(expected)
            inputs = np.append(observations, actions)[None]
            streamed.append(rule.step_costs(inputs, states)[0][0])
            states = rule.memory.after(states, inputs)
    steps = Steps(episodes, DOSING.symbols, {})
    assert np.array_equal(whole, streamed)
    assert np.array_equal(whole.T, [steps.excess(term) > 0 for term in rule.found])


def test_rows_alone_have_no_cost_under_a_term_with_a_memory():
    with pytest.raises(icrl.InputError, match="needs the episode"):
        Rule(DOSING, [WINDOW])([[0, 0]], [[1_000]])


def test_with_a_clock_a_least_rest_is_in_seconds_and_holds_at_another_rate():
    def play(rng, rest):
        run = np.concatenate([[0] * rest + [1] * rng.geometric(0.2) for _ in range(LENGTH)])[:LENGTH]
        return rng.normal(size=(LENGTH, 2)), run[:, None].astype(float), run.astype(float)

    rule = learned(replace(SWITCHING, dt=60.0), play, (5, 4, 2, 1))
    assert str(rule) == "elapsed(rate(run)) >= 270 where rate(run) > 0"
    for minutes, broken in ((5, False), (4, True)):
        run = np.repeat([1.0, 0, 1], 10 * minutes)[:, None]
        assert rule.of_episode(np.zeros((len(run), 2)), run, dt=6).any() == broken
