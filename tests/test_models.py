"""The constraint models beside MEICRL."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from icrl.constraints.likelihood.model import Nominal
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.runs.loading import read_constraint
from icrl.runs.networks import MODELS
from icrl.settings.schema import ConstraintSettings

SPACES = Spaces(("s",), ("a",), action_limit=20)


def model_with(kind, network=None, **settings):
    model = MODELS[kind](SPACES, ConstraintSettings(**{"scale_inputs": False} | settings))
    model.use_terms([(0, 1)])
    model.network = network or model.network
    return model


def fitted(kind, **settings):
    """The expert keeps near s = 1, and the agent near s = -1."""
    model, expert = model_with(kind, batches=8, batch_size=128, **settings), 0.2 * torch.randn(300, 2)
    shift = torch.tensor([1.0, 0])
    model.fit(lambda: expert + shift, Nominal(expert - shift, torch.arange(300)))
    return model


@pytest.mark.parametrize(("kind", "settings"), [*((kind, {}) for kind in MODELS), ("irc", {"correction": "l2"})])
def test_every_model_forbids_where_only_the_agent_goes_and_survives_its_file(kind, settings, tmp_path):
    model = fitted(kind, **settings)
    model.save(tmp_path / "constraint.safetensors")
    probes = [[-1.0], [1.0], [0.0]], np.zeros((3, 1))
    costs = read_constraint(tmp_path / "constraint.safetensors")(*probes)
    assert costs[0] > 0.8 and costs[1] < 0.2
    np.testing.assert_array_equal(costs, model(*probes))


def beta_costs(mode, count=1):
    """Of Beta(2, 5): the network hands its inputs to a softplus."""
    model = model_with("vicrl", torch.nn.Identity(), cost_mode=mode, confidence=0.9)
    return model(np.full((count, 1), math.log(math.expm1(2))), np.full((count, 1), math.log(math.expm1(5))))


def test_vicrls_four_costs_match_scipy():
    beta = stats.beta(2, 5)
    tail_mean = beta.expect(ub=beta.ppf(0.1), conditional=True)
    costs = [beta_costs(mode).item() for mode in ("mean", "var", "cvar")]
    assert costs == pytest.approx([5 / 7, 1 - beta.ppf(0.1), 1 - tail_mean], abs=1e-3)
    assert stats.kstest(1 - beta_costs("sample", 2000)[:, 0], beta.cdf).pvalue > 0.01


def test_vicrls_loss_matches_numerical_integrals():
    model = model_with("vicrl", torch.nn.Identity(), prior=(3, 2), regulariser=0.5)
    expert, nominal, prior = stats.beta(4, 2), stats.beta(2, 5), stats.beta(3, 2)
    kls = [beta.expect(lambda x, beta=beta: beta.logpdf(x) - prior.logpdf(x)) for beta in (expert, nominal)]
    loss = model.loss(*(torch.tensor([beta.args], dtype=torch.float32).expm1().log() for beta in (expert, nominal)))
    assert loss.item() == pytest.approx(nominal.expect(np.log) - expert.expect(np.log) + 0.5 * sum(kls), abs=0.01)


class TwoMasks(torch.nn.Module):
    """Each input is one mask's logit."""

    def forward(self, features, fresh_masks=False):
        return features.T


def test_mutual_information_by_hand():
    information = model_with("uaicrl", TwoMasks()).mutual_information([[20], [0], [math.log(3)]], [[-20], [0], [0]])
    entropy = stats.bernoulli.entropy
    expected = [math.log(2), 0, entropy(0.625) - (entropy(0.75) + entropy(0.5)) / 2]
    assert information[:, 0].tolist() == pytest.approx(expected, abs=1e-5)


def test_uaicrls_loss_by_hand():
    model = model_with("uaicrl", TwoMasks(), regulariser=0, entropy_weight=0.1)
    entropy = stats.bernoulli.entropy
    likelihood = (math.log(0.75) + math.log(0.5)) / 2 - math.log(0.5)
    expected = -likelihood - 0.1 * ((entropy(0.75) + entropy(0.5)) / 2 + entropy(0.5))
    assert model.loss(torch.tensor([[math.log(3), 0]]), torch.zeros(1, 2)).item() == pytest.approx(expected, abs=1e-4)


def test_mutual_information_is_higher_away_from_the_data():
    model, rng = fitted("uaicrl"), np.random.default_rng(0)
    near = 0.2 * rng.normal(size=(500, 2)) + rng.choice([-1, 1], (500, 1)) * [1, 0]
    angles = rng.uniform(0, 2 * np.pi, 500)
    far = 6 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    on, away = (model.mutual_information(rows[:, :1], rows[:, 1:]).mean() for rows in (near, far))
    assert away > 3 * on


def test_a_model_without_masks_says_where_to_get_mutual_information():
    with pytest.raises(InputError, match="--method uaicrl"):
        model_with("meicrl").mutual_information([[0]], [[0]])


def logits(*values):
    return torch.tensor([[value, 0.0] for value in values])


def test_irl_base_is_clamped():
    model = model_with("irc", torch.nn.Identity())
    assert model.penalties(logits(5, -3, -50)).tolist() == [0, 3, 20]
    assert model.loss(logits(5, -2), logits(-3, -50)).item() == pytest.approx(-11.5 + 1)


def test_the_l2_form_prices_only_the_experts_correction():
    model = model_with("irc", torch.nn.Identity(), correction="l2", l2_weight=0.1)
    assert model.loss(logits(-2), logits(-50)).item() == pytest.approx(-50 + 2 + 0.1 * 4)


def test_the_classifiers_by_hand():
    gacl = model_with("gacl", torch.nn.Identity())
    assert gacl.loss(logits(math.log(3)), logits(0)).item() == pytest.approx(-math.log(0.75) - math.log(0.5))
    assert gacl.penalties(logits(0, -99)).tolist() == pytest.approx([math.log(2), -math.log(1e-5)], abs=1e-4)
    assert model_with("b2cl", torch.nn.Identity()).penalties(logits(math.log(3))).item() == pytest.approx(0.25)
