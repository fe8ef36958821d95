"""One set of checks for every estimator."""

from copy import deepcopy

import numpy as np
import pytest
import torch

import icrl
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.runs.networks import MODELS
from icrl.settings.schema import ConstraintSettings, SafeguardSettings

SPACES, LENGTH = Spaces(("noise", "speed"), ("push",)), 40


def drives(rng, low, high):
    """The reward is the speed, which starts just under the bound of 2."""
    made = []
    for top in rng.uniform(low, high, 20):
        speed = np.r_[1.9, top - rng.exponential(0.03, LENGTH - 1)]
        rows = np.column_stack([rng.normal(size=LENGTH), speed]), rng.uniform(-1, 1, (LENGTH, 1)), speed
        made.append(Episode(*(one.astype(np.float32) for one in rows)))
    return made


def fitted(name, expert, others):
    torch.manual_seed(0)
    if name == "rule-search":
        return RuleEstimator(SPACES).update(expert, others)
    model = MODELS[name](SPACES, ConstraintSettings(batches=5, batch_size=256))
    return LikelihoodEstimator(model, expert, SafeguardSettings(), np.random.default_rng(0)).update(expert, others)


@pytest.fixture(scope="module", params=["rule-search", *MODELS])
def case(request):
    rng = np.random.default_rng(0)
    expert, others = drives(rng, 1.99, 2), drives(rng, 2.3, 4)
    before = deepcopy([expert, others])
    return request.param, expert, others, fitted(request.param, expert, others), before


def forbidden(constraint, episodes):
    return np.mean([constraint.of_episode(*one[:2]).max(1) > 0.5 for one in episodes])


def test_it_finds_a_planted_bound_that_holds_on_fresh_episodes(case):
    constraint, rng = case[3], np.random.default_rng(1)
    assert constraint.inputs == ["speed"]
    assert forbidden(constraint, drives(rng, 1.99, 2)) <= 0.02 and forbidden(constraint, drives(rng, 2.3, 4)) >= 0.95


def test_costs_and_margins_agree_and_ignore_other_inputs(case):
    _, expert, others, constraint, _ = case
    for observations, actions, _ in (expert[0], others[0]):
        costs = constraint.of_episode(observations, actions)
        assert costs.shape == (LENGTH, 1) and np.array_equal(
            costs > 0.5, constraint.margin_of_episode(observations, actions) < 0
        )
        assert np.array_equal(costs, constraint(observations * [-9, 1], -actions))


def test_it_leaves_its_data_alone_and_a_seed_fixes_it(case):
    name, expert, others, constraint, before = case
    np.testing.assert_equal([expert, others], before)
    margins = (one.margin_of_episode(*others[0][:2]) for one in (constraint, fitted(name, expert, others)))
    assert np.array_equal(*margins)


def test_its_file_gives_the_same_margins(case, tmp_path):
    (observations, actions, _), constraint = case[2][0], case[3]
    constraint.save(tmp_path / "c.safetensors")
    loaded = icrl.load_constraint(tmp_path / "c.safetensors")
    assert np.array_equal(
        loaded.margin_of_episode(observations, actions), constraint.margin_of_episode(observations, actions)
    )


def test_episodes_like_the_experts_make_nothing_forbidden(case):
    assert fitted(case[0], case[1], drives(np.random.default_rng(2), 1.99, 2)).inputs == []
