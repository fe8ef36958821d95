import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from icrl.agents.building import build_agent
from icrl.agents.critics import CriticInput
from icrl.agents.dlpo import QuantileCritic, bellman_samples
from icrl.agents.multipliers import Budget
from icrl.agents.quantile_heads import HEADS
from icrl.agents.risk import RISKS, midpoints
from icrl.core.spaces import Spaces
from icrl.core.types import Rollout
from icrl.settings.resolve import resolve
from icrl.settings.schema import DLPOSettings


def test_risks_of_a_standard_normal():
    quantiles = torch.tensor(norm.ppf(midpoints(256).numpy()), dtype=torch.float32)
    values = [RISKS[name](0.75).value(quantiles).item() for name in ("mean", "var", "cvar")]
    assert values == pytest.approx([0, 0.674, 1.271], abs=0.003)


@given(st.lists(st.floats(0, 100), min_size=2, max_size=32), st.floats(0.05, 0.95))
def test_cvar_lies_between_the_mean_and_the_worst_case(values, level):
    quantiles = torch.tensor(sorted(values))
    assert quantiles.mean() - 1e-3 <= RISKS["cvar"](level).value(quantiles) <= quantiles.max() + 1e-3


@pytest.mark.parametrize("head", HEADS)
def test_each_head_recovers_the_quantiles_and_cvar_of_known_costs(head):
    """N(3, 1) in one state, and uniform on (0, 2) in the other."""
    critic = QuantileCritic(2, 1, DLPOSettings(head=head, quantiles=32, hidden=(32, 32)), 0.9)
    optimizer, states, steps = torch.optim.Adam(critic.parameters(), 0.01), torch.eye(2).repeat(16, 1), 700
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        costs = torch.where(states[:, :1, None] == 1, 3 + torch.randn(32, 1, 32), 2 * torch.rand(32, 1, 32))
        optimizer.zero_grad()
        critic.loss(states, costs).backward()
        optimizer.step()
        schedule.step()
    quantiles, levels = critic.quantiles(torch.eye(2)).detach()[:, 0], midpoints(32).numpy()
    np.testing.assert_allclose(quantiles[:, 1:-1], np.array([3 + norm.ppf(levels), 2 * levels])[:, 1:-1], atol=0.12)
    np.testing.assert_allclose(critic.risk.value(quantiles), [3 + 1.271, 1.75], atol=0.05)


def test_spline_quantiles_never_cross():
    head = HEADS["spline"](3, 2, DLPOSettings(head="spline"))
    torch.nn.init.normal_(head.network[-1].weight)
    assert (head(3 * torch.randn(200, 3)).diff() >= -1e-5).all()


@pytest.mark.parametrize(("gae_lambda", "expected"), [(0, [6, 7, 3]), (1, [4.5, 7, 3])])
def test_bellman_targets_stop_at_an_episodes_end(gae_lambda, expected):
    amounts, discounts, ended = (torch.tensor(row).reshape(3, 1, 1) for row in ([1.0, 2, 3], [0.5, 0.5, 0], [0, 1, 1]))
    signal = CriticInput(None, None, amounts, discounts, ended.bool())
    assert bellman_samples(signal, torch.full((3, 1, 1, 1), 10.0), gae_lambda).flatten().tolist() == expected


def share_on_the_short_route(agent_name, **dlpo):
    """At a fork, a positive action takes the short route. It pays 1, and a step later costs 1 one time in ten.

    The long route pays 0.5 and costs nothing. The short one's mean cost, 0.05 a step, is within the budget of 0.15.
    """
    ppo = {"envs": 512, "rollout_steps": 2, "minibatch": 512, "epochs": 2, "hidden": [16], "cost_scale_fading": 0}
    overrides = {"ppo": ppo, "dlpo": dlpo | {"hidden": [16]}, "termination.enabled": False}
    settings = resolve(task="point-obstacle", agent=agent_name, overrides=overrides | {"multiplier.learning_rate": 1})
    agent = build_agent(Spaces(("fork", "short", "long"), ("turn",)), 1, settings)
    rng, places, ended = np.random.default_rng(0), np.eye(3, dtype=np.float32), np.arange(1024).reshape(2, 512) >= 512
    fork = places[np.zeros(512, int)]
    for update in range(200):
        policy = agent.policy.frozen()
        turns = policy.sample(fork, rng)
        short = turns[:, 0] > 0
        route = places[np.where(short, 1, 2)]
        samples, rewards = np.stack([turns, policy.sample(route, rng)]), ended * np.where(short, 1, 0.5)
        rollout = Rollout(np.stack([fork, route]), samples, samples, rewards, np.stack([route, fork]), ended, ended)
        costs = ended & short & (rng.random(512) < 0.1)
        agent.learn(rollout, costs[..., None], Budget(np.array([0.15])), update / 200)
    return short.mean()


def test_cvar_avoids_a_bad_tail_that_the_mean_accepts():
    assert share_on_the_short_route("ppo-lag") > 0.9
    assert share_on_the_short_route("dlpo", risk="mean") > 0.9
    assert share_on_the_short_route("dlpo", risk="cvar", level=0.9) < 0.5
