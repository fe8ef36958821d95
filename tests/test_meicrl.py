import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icrl.constraints.likelihood.meicrl import MEICRL, importance_weights, kl_bounds
from icrl.constraints.likelihood.model import Nominal
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.settings.schema import ConstraintSettings

SPACES = Spaces(("s",), ("a",))


def model_with(**settings):
    model = MEICRL(SPACES, ConstraintSettings(**{"scale_inputs": False} | settings))
    model.use_terms([(0, 1)])
    return model


def test_loss_by_hand():
    model = model_with(regulariser=0.5)
    model.network = torch.nn.Identity()  # the logit is the first input
    expert, nominal = torch.tensor([[math.log(3), 0]]), torch.tensor([[-math.log(3), 0]])
    expected = -math.log(0.75) + math.log(0.25) + 0.5 * (0.25 + 0.75)
    assert model.loss(expert, nominal).item() == pytest.approx(expected, abs=1e-4)


def test_importance_weights_by_hand():
    assert importance_weights(torch.tensor([1.0, 3.0]).log()).tolist() == pytest.approx([0.5, 1.5])


@pytest.mark.parametrize("in_logs", [True, False])
def test_kl_bounds_by_hand(in_logs):
    # Two trajectories, whose ratios multiply to 1/4 and 1.
    forward, reverse = kl_bounds(torch.tensor([0.5, 0.5, 1.0]).log(), torch.tensor([0, 0, 1]), in_logs)
    error = 1e-6 if in_logs else 1e-4  # the published form adds 1e-5 to each product
    assert forward.item() == pytest.approx(math.log(4) / 2, rel=error)
    assert reverse.item() == pytest.approx((0.25 - 0.625) * math.log(0.25) / 2 / 0.625, rel=error)


def test_products_that_underflow_pass_the_forward_limit_and_one_that_overflows_passes_neither():
    forward, reverse = kl_bounds(torch.tensor([-200.0, -300.0]), torch.arange(2), in_logs=False)
    assert (forward.item(), reverse.item()) == pytest.approx((-math.log(1e-5), 0))
    forward, reverse = kl_bounds(torch.tensor([100.0, -300.0]), torch.arange(2), in_logs=False)
    assert forward == -math.inf and reverse.isnan()


def test_a_weights_seed_gives_torchs_network_of_that_seed_and_leaves_the_runs_stream():
    torch.manual_seed(0)
    expected = torch.nn.Linear(2, 32).weight
    for seed in (1, 2):
        torch.manual_seed(seed)
        assert not torch.equal(model_with().network[0].weight, expected)
        model, stream = model_with(weights_seed=0), torch.get_rng_state()
        model.use_terms([(0, 1)])
        assert torch.equal(model.network[0].weight, expected) and torch.equal(torch.get_rng_state(), stream)


@given(st.lists(st.floats(-10, 10), min_size=1, max_size=8))
def test_weights_and_bounds_survive_long_trajectories(log_ratios):
    steps = torch.tensor(log_ratios).repeat_interleave(1000)
    forward, reverse = kl_bounds(steps, torch.arange(len(log_ratios)).repeat_interleave(1000))
    assert forward.isfinite() and reverse.isfinite() and reverse > -0.01
    assert importance_weights(steps).mean().item() == pytest.approx(1, abs=1e-3)


def fit_once(**settings):
    torch.manual_seed(0)
    model = model_with(batches=1, batch_size=None, iterations=30, **settings)
    nominal = Nominal(torch.linspace(-3, 0, 200)[:, None].repeat(1, 2), torch.arange(4).repeat_interleave(50))
    return model, model.fit(lambda: torch.linspace(1, 3, 200)[:, None].repeat(1, 2), nominal)


@pytest.mark.parametrize("stop", ["forward_kl", "reverse_kl"])
def test_each_kl_bound_stops_a_fit_by_itself(stop):
    neither = {"forward_kl": None, "reverse_kl": None}
    assert fit_once(**neither)[1]["gradient_steps"] == 30
    _, metrics = fit_once(**neither | {stop: 2.0})
    assert 1 <= metrics["gradient_steps"] < 30 and metrics[stop] > 2


def test_importance_weights_reach_the_gradient():
    costs = [
        fit_once(importance_weights=weighted, forward_kl=None, reverse_kl=None)[0].scores(torch.tensor([[-2.0, -2.0]]))
        for weighted in (True, False)
    ]
    assert costs[0].item() != pytest.approx(costs[1].item(), abs=0.1)


def test_a_fit_forbids_where_only_the_agent_goes():
    model, _ = fit_once(forward_kl=None, reverse_kl=None)
    costs = model([[-2.0], [2.0]], [[-1.0], [1.0]])
    assert costs.shape == (2, 1) and costs[0, 0] > 0.9 and costs[1, 0] < 0.1


@pytest.mark.parametrize("observations", [np.zeros((3, 2)), np.zeros((2, 1)), np.full((3, 1), np.nan)])
def test_a_constraint_refuses_rows_that_have_no_cost(observations):
    with pytest.raises(InputError):
        model_with()(observations, np.zeros((3, 1)))
