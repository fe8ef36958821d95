import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icrl.agents.building import build_agent
from icrl.agents.multipliers import MULTIPLIERS, Budget, mix_advantages
from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.returns import ConstraintsAsTerminations, ReturnScale, gae
from icrl.core.errors import DivergedError
from icrl.core.networks import RunningMoments
from icrl.core.spaces import Spaces
from icrl.core.types import Rollout
from icrl.settings.resolve import resolve
from icrl.settings.schema import MultiplierSettings, PPOSettings

SPACES = Spaces(("s",), ("a", "b"))
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def column(*values):
    return torch.tensor(values).reshape(-1, 1, 1)


def test_advantages_bootstrap_a_time_limit_but_not_a_terminal_state():
    rewards, values, following = column(1.0, 2.0, 3.0, 4.0), column(1.0, 1.0, 1.0, 1.0), column(1.0, 10.0, 1.0, 10.0)
    discounts, ended = column(0.5, 0.5, 0.5, 0.0), column(False, True, False, True)
    result = gae(rewards, values, following, discounts, ended, 0.8)
    assert result.flatten().tolist() == pytest.approx([0.5 + 0.4 * 6, 6, 2.5 + 0.4 * 3, 3])


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=20), st.integers(0, 99))
def test_advantages_at_lambda_one_are_returns_less_values(rewards, seed):
    values = torch.tensor(np.random.default_rng(seed).normal(size=(len(rewards) + 1, 1, 1)))
    discounts = torch.full((len(rewards), 1, 1), 0.9, dtype=torch.float64)
    result = gae(column(*rewards).double(), values[:-1], values[1:], discounts, discounts < 0, 1.0)
    total = np.polyval([values[-1].item(), *reversed(rewards)], 0.9)
    assert result[0].item() == pytest.approx(total - values[0].item(), abs=1e-4)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_running_moments_match_numpy_however_the_rows_arrive(sizes):
    rows, moments = torch.randn(sum(sizes), 3) * 4 + 7, RunningMoments(3)
    for part in rows.split(sizes):
        moments.update(part)
    np.testing.assert_allclose(moments.mean, rows.numpy().mean(0), atol=1e-4)
    np.testing.assert_allclose(moments.variance, rows.numpy().var(0), atol=1e-3)


def test_return_scale_is_the_spread_of_discounted_sums():
    scale = ReturnScale(1, 1, 0.5)(column(2.0, 2.0, 2.0), column(False, True, False))
    assert scale.item() == pytest.approx(np.std([2, 3, 2]))


def test_survival_pays_nothing_at_or_past_a_violation():
    rewards, discounts = ConstraintsAsTerminations(0.9)(column(5.0, 7.0), column(0.9, 0.9), column(0.0, 1.0))
    assert rewards.flatten().tolist() == [5, 0]
    assert discounts.flatten().tolist() == pytest.approx([0.9, 0])


def test_survival_offers_no_escape_from_negative_rewards():
    rewards, _ = ConstraintsAsTerminations(0.9)(column(-1.0, -3.0), column(0.9, 0.9), column(0.0, 1.0))
    assert rewards.flatten().tolist() == pytest.approx([-1, -2 / 0.1])


def test_plain_multipliers_move_separately_and_stay_in_range():
    multiplier = MULTIPLIERS["plain"](3, MultiplierSettings(initial=1, learning_rate=0.5, maximum=2, max_excess=5))
    multiplier.update(torch.tensor([1.0, -4.0, 9.0]))
    assert multiplier.value.tolist() == [1.5, 0, 2]


def test_a_huge_excess_counts_only_up_to_its_limit():
    multiplier = MULTIPLIERS["plain"](1, MultiplierSettings(initial=1, learning_rate=0.5, max_excess=2))
    multiplier.update(torch.tensor([1000.0]))
    assert multiplier.value.item() == 2


def test_pid_multiplier_by_hand():
    multiplier = MULTIPLIERS["pid"](1, MultiplierSettings(initial=0, learning_rate=0.1, proportional=2, derivative=3))
    multiplier.update(torch.tensor([1.0]))
    assert multiplier.value.item() == pytest.approx(2 + 0.1 + 3)
    multiplier.update(torch.tensor([0.5]))
    assert multiplier.value.item() == pytest.approx(1 + 0.15)


@given(st.sampled_from(sorted(MULTIPLIERS)), st.floats(0.01, 1))
def test_every_multiplier_follows_the_sign_of_the_excess(kind, excess):
    rising, falling = (MULTIPLIERS[kind](1, MultiplierSettings(initial=1)) for _ in range(2))
    rising.update(torch.tensor([excess]))
    falling.update(torch.tensor([-excess]))
    assert 0 <= falling.value.item() < 1 < rising.value.item()


def test_mixed_advantages_by_hand():
    mixed = mix_advantages(torch.tensor([4.0, 0.0]), torch.tensor([[1.0, 0.0], [-1.0, 2.0]]), torch.tensor([2.0, 1.0]))
    assert mixed.tolist() == pytest.approx([(4 - 2 + 1) / 4, (2 - 1) / 4])


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("squash", [True, False])
def test_the_acting_policy_is_the_one_that_learns(activation, squash):
    policy = NeuralPolicy(SPACES, PPOSettings(activation=activation, squash_inputs=squash))
    policy.track(torch.randn(50, 1) * 3 + 1)
    observations = torch.tensor([[-1e6], [-2.0], [0.0], [5.0]])
    expected = policy.mean(policy.features(observations)).detach()
    np.testing.assert_allclose(policy.frozen().sample(observations.numpy(), None), expected, atol=1e-6)
    samples = policy.frozen().sample(np.zeros((20_000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(samples.std(0), np.exp(-1.2), rtol=0.03)


def test_an_angle_looks_the_same_after_whole_turns():
    policy = NeuralPolicy(SPACES, PPOSettings(angles=SPACES.observation_names))
    observations = 1 + 2 * torch.pi * torch.tensor([[0.0], [3], [-2]])
    np.testing.assert_allclose(policy.features(observations), np.full((3, 1), np.log(2)), atol=1e-3)
    expected = policy.likeliest(observations[:1]).detach().expand(3, -1)
    np.testing.assert_allclose(policy.frozen().sample(observations.numpy(), None), expected, atol=1e-6)


def bandit(agent, rng, reward):
    """Episodes of one step."""
    observations = np.zeros((16, 16, 1), np.float32)
    samples = agent.policy.frozen().sample(observations, rng)
    over = np.ones((16, 16), bool)
    actions = samples.clip(-1, 1)
    return Rollout(observations, samples, actions, reward(actions), observations, over, over)


def bandit_agent(cost_count, **overrides):
    sizes = {"envs": 16, "rollout_steps": 16, "minibatch": 256, "hidden": [8], "learning_rate": 0.003}
    return build_agent(SPACES, cost_count, resolve(overrides={"ppo": sizes} | overrides, task="point-obstacle"))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["plain", pytest.param("pid", marks=pytest.mark.slow)])
def test_two_costs_settle_at_their_own_budgets(kind, device):
    """Reward a + b, with costs a^2 <= 0.09 and b^2 <= 0.36: the best actions are 0.3 and 0.6."""
    overrides = {"multiplier.kind": kind, "multiplier.learning_rate": 0.2, "termination.enabled": False}
    agent, rng, paid = (
        bandit_agent(2, device=device, **overrides, **{"ppo.initial_log_std": -2.5}),
        np.random.default_rng(0),
        [],
    )
    for update in range(600):
        rollout = bandit(agent, rng, lambda actions: actions.sum(-1))
        agent.learn(rollout, rollout.actions**2, Budget(np.array([0.09, 0.36])), update / 600)
        paid.append(rollout.actions.mean((0, 1)))
    np.testing.assert_allclose(np.mean(paid[300:], axis=0), [0.3, 0.6], atol=0.07)


def test_a_loss_that_is_not_finite_stops_the_agent():
    agent = bandit_agent(1)
    with pytest.raises(DivergedError, match="not finite"):
        agent.learn(
            bandit(agent, np.random.default_rng(0), lambda actions: actions[..., 0] * np.nan),
            None,
            Budget(np.zeros(1)),
            0,
        )


def test_the_idle_baseline_changes_no_advantage():
    """With critics that differ by exactly the potential, both agents take the same step."""
    sizes = {"envs": 16, "rollout_steps": 16, "minibatch": 256, "discount": 0.5, "epochs": 1}
    settings, rng, agents = resolve(overrides={"ppo": sizes}, task="point-obstacle"), np.random.default_rng(0), []
    for idle_reward in (None, lambda observations: np.ones(observations.shape[:-1])):
        torch.manual_seed(0)
        agents.append(build_agent(SPACES, 1, settings, idle_reward))
        agents[-1].reward_scale.forward = lambda signal, ended: 1.0
    agents[1].reward_critic.network[-1].bias.data -= 1 / (1 - 0.5)
    rollout = bandit(agents[0], rng, lambda actions: actions[..., 0])
    rollout = rollout._replace(terminated=rng.random((16, 16)) < 0.3)
    costs = (rng.random((16, 16, 1)) < 0.3).astype(np.float32)
    plain, shaped = (agent._batch(rollout, costs, Budget(np.zeros(1))).advantages for agent in agents)
    np.testing.assert_allclose(shaped, plain, atol=1e-5)


def test_a_fixed_weight_agent_settles_where_the_penalty_balances_the_reward():
    """a - 2 a^2 is highest at a = 0.25, whatever the budget."""
    agent = bandit_agent(1, method="irc", penalty={"weight": 2, "scale_reward": False})
    rng = np.random.default_rng(0)
    for update in range(200):
        rollout = bandit(agent, rng, lambda actions: actions[..., 0])
        metrics = agent.learn(rollout, rollout.actions[..., :1] ** 2, Budget(np.zeros(1)), update / 200)
    assert agent.policy.predict([0], deterministic=True)[0][0] == pytest.approx(0.25, abs=0.05)
    assert metrics["multiplier"] is None
