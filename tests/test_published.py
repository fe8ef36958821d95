"""The published form of PPO-Lagrangian, and the preset that takes it."""

import math

import numpy as np
import pytest
import torch
import yaml

from icrl.agents.building import new_agent
from icrl.agents.multipliers import Budget
from icrl.agents.published import PublishedPPO, published_policy_loss, scaled_step_by_step
from icrl.agents.returns import ReturnScale
from icrl.core.types import Rollout
from icrl.envs.tasks import get_task
from icrl.runs.folder import read_settings
from icrl.settings.resolve import resolve
from icrl.training.collector import Collector

TASK = "blocked-half-cheetah"
SIZES = {"ppo.envs": 2, "ppo.rollout_steps": 4, "ppo.epochs": 1, "ppo.minibatch": 8}


def paper_agent(method="meicrl", **overrides):
    torch.manual_seed(0)
    return new_agent(get_task(TASK), 1, resolve(None, SIZES | overrides, task=TASK, method=method, preset="paper"))


def played(agent):
    """Four steps in two simulations, each of which is cut off by a time limit. The actions are the mean ones."""
    observations = np.random.default_rng(0).normal(3, 5, (4, 2, 18)).astype(np.float32)
    actor, ended = agent.actor(), np.ones((4, 2), bool)
    samples = np.stack([actor.sample(rows, None) for rows in observations])
    return Rollout(observations, samples, samples, np.ones((4, 2)), observations, ~ended, ended)


def test_the_policys_loss_by_hand():
    # The advantages become +-1/sqrt(2) and +-1. The reward's ratios are clipped to 1.2 and 0.8, and the cost's are not.
    ratio, reward, cost = torch.tensor([1.5, 0.5]), torch.tensor([7.0, 3.0]), torch.tensor([[6.0], [4.0]])
    loss = published_policy_loss(ratio, reward, cost, torch.tensor([3.0]), 0.2)
    assert loss.item() == pytest.approx((3 * (1.5 - 0.5) - (1.2 - 0.8) / math.sqrt(2)) / 2 / 4)


def test_each_step_is_scaled_by_the_returns_so_far():
    # The returns are 1 and 3, with a spread of 1, and then also 0.5 + 6.5 and 1.5 + 3.5, with a spread of sqrt(5).
    rewards = torch.tensor([[1.0, 3.0], [6.5, 3.5]])[..., None]
    scaled = scaled_step_by_step(ReturnScale(2, 1, 0.5), rewards, torch.zeros(2, 2, 1, dtype=torch.bool))
    assert scaled.flatten().tolist() == pytest.approx([1, 3, 6.5 / math.sqrt(5), 3.5 / math.sqrt(5)])


def test_the_update_sees_each_step_as_the_actor_did_and_nothing_follows_a_time_limit():
    agent = paper_agent()
    rollout = played(agent)
    batch = agent.published_batch(rollout, torch.zeros(4, 2, 1))
    assert batch.features[:2].abs().flatten().tolist() == pytest.approx([1] * 36, abs=1e-3)
    torch.testing.assert_close(agent.policy.mean(batch.features), batch.samples)
    assert batch.reward_targets.flatten().tolist() == pytest.approx([1] * 8, abs=1e-5)
    assert batch.cost_targets.flatten().tolist() == pytest.approx([0] * 8, abs=1e-5)


def test_one_limit_holds_for_the_gradient_of_all_three_networks():
    agent = paper_agent(**{"ppo.max_gradient_norm": 0.01})
    agent.learn(played(agent), np.ones((4, 2, 1)), Budget(np.zeros(1)), 0)
    state = agent.optimiser.state
    means = torch.cat([mean.flatten() for mean in state[1 : 1 + len(state) // 2]])
    assert len(means) == sum(weight.numel() for weight in agent.parameters()) - 1  # all but the multiplier
    assert means.norm().item() == pytest.approx(0.1 * 0.01, rel=1e-3)  # Adam's mean takes a tenth of the gradient


def test_the_multiplier_moves_only_after_the_update():
    agents, costs = [paper_agent(**{"multiplier.learning_rate": rate}) for rate in (0, 1)], np.eye(4, 2)[..., None]
    for agent in agents:
        torch.manual_seed(0)
        agent.learn(played(agent), costs, Budget(np.zeros(1)), 0)
    torch.testing.assert_close(*(agent.policy.state_dict() for agent in agents), atol=0, rtol=0)
    assert [agent.multiplier.value.item() for agent in agents] == pytest.approx(
        [1, math.log(1 + (math.e - 1) * math.e)]
    )


@pytest.mark.parametrize(
    ("method", "overrides", "is_published"),
    [
        *((method, {}, True) for method in ("meicrl", "vicrl", "b2cl", "oracle", "unconstrained")),
        *((method, {}, False) for method in ("uaicrl", "gacl", "irc")),
        ("meicrl", {"enforcement": "termination"}, False),
        ("meicrl", {"ppo.published": False}, False),
    ],
)
def test_the_preset_takes_it_unless_more_is_asked_for(method, overrides, is_published):
    assert isinstance(paper_agent(method, **overrides), PublishedPPO) == is_published


@pytest.mark.parametrize("method", ["meicrl", "unconstrained"])
def test_every_round_begins_with_whole_new_episodes(tiny_run, monkeypatch, method):
    collect, steps_left = Collector.collect, []

    def noting(collector, *arguments):
        steps_left.append(collector.steps_left.tolist())
        return collect(collector, *arguments)

    monkeypatch.setattr(Collector, "collect", noting)
    overrides = SIZES | {"rounds.count": 2, "rounds.fresh_episodes": False, "eval_episodes": 1}
    tiny_run(task=TASK, method=method, preset="paper", steps=32, overrides=overrides)
    assert steps_left == [[1000, 1000], [996, 996]] * 2


def test_a_stored_run_of_the_preset_keeps_the_settings_that_it_began_with(tmp_path):
    config = resolve(task=TASK, method="meicrl", preset="paper").model_dump(mode="json")
    newer = [("ppo", "published"), ("constraint", "weights_seed"), ("constraint", "kl_in_logs")]
    assert [config[section].pop(key) for section, key in newer] == [True, 0, False]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    settings = resolve(inherited=read_settings(tmp_path).model_dump()).model_dump()
    assert [settings[section][key] for section, key in newer] == [False, None, True]
