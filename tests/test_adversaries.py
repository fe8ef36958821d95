"""What the rule search's experiments rest on: a tuned clone, and a fair guess of the expert's return."""

import numpy as np
import pytest

from icrl.agents.adversary import Adversary, Scaling
from icrl.agents.tuning import EvolutionStrategy
from icrl.constraints.rules.returns import ExpertReturn
from icrl.core.spaces import Spaces
from icrl.core.types import Episode


def test_evolution_turns_a_clone_that_holds_one_speed_into_one_that_holds_a_better():
    rng, spaces = np.random.default_rng(0), Spaces(("speed", "wind"), ("pedal",))
    observations = rng.uniform(0, 2, (2000, 2))
    pedals, clone = 0.5 * (1 - observations[:, :1]), Adversary(spaces, Scaling.of(observations, spaces), rng)
    clone.clone(observations, pedals)

    def last_speeds(actor):
        speeds = np.zeros(24)
        for _ in range(30):
            speeds = speeds + actor.sample(np.column_stack([speeds, np.ones(24)]), None)[:, 0]
        return speeds

    evolution = EvolutionStrategy(clone, pedals, rng)
    assert last_speeds(evolution.best) == pytest.approx(1, abs=0.05)
    for _ in range(12):
        evolution.generation(lambda offspring: -abs(last_speeds(offspring) - 1.5), 24, 1)
    assert last_speeds(evolution.best) == pytest.approx(1.5, abs=0.05)


def test_a_clone_that_fails_on_some_seeds_makes_no_gain_of_the_experts_own_return():
    def episodes(starts, returns):
        return [
            Episode(np.array([[at]]), np.zeros((1, 1)), np.array([paid]))
            for at, paid in zip(starts, returns, strict=True)
        ]

    starts = np.linspace(0, 1, 30)
    expert, failing = episodes(starts, 100 + 10 * starts), np.where(starts > 0.8, -1000, 100 + 10 * starts)
    baseline = ExpertReturn(expert, episodes(starts, failing), episodes(starts, 0 * starts))
    assert baseline.gains(expert, np.arange(30)) == pytest.approx(0, abs=0.1)
