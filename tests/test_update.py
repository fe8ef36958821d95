"""The fast forms of the update against the plain ones."""

import warnings
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch._dynamo.backends.debugging import aot_eager
from torch._subclasses import FakeTensorMode

from icrl.agents.acceleration import compiled
from icrl.agents.building import build_agent
from icrl.agents.devices import on_this_machine
from icrl.agents.multipliers import Budget
from icrl.agents.optimiser import Optimiser
from icrl.core.networks import Tanh, mlp
from icrl.core.spaces import Spaces
from icrl.core.types import Rollout
from icrl.settings.resolve import resolve

SPACES, BUDGET = Spaces(("s",), ("a", "b")), Budget(np.zeros(1))
SIZES = {"envs": 8, "rollout_steps": 4, "minibatch": 16, "epochs": 2, "hidden": [8]}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def new_agent(**overrides):
    torch.manual_seed(0)
    return build_agent(SPACES, 1, resolve(overrides={"ppo": SIZES} | overrides, task="point-obstacle", steps=1000))


def played(agent, rng):
    observations, following = rng.normal(size=(2, 4, 8, 1)).astype(np.float32)
    samples, ended = agent.actor().sample(observations, rng), rng.random((4, 8)) < 0.2
    return Rollout(observations, samples, samples, samples[..., 0], following, ended, ended), (
        samples[..., 1:] > 0
    ) * 1.0


def trained(updates=4, **overrides):
    agent, rng = new_agent(**overrides), np.random.default_rng(0)
    for update in range(updates):
        agent.learn(*played(agent, rng), BUDGET, update / updates)
    agent.wait()
    return agent


@pytest.mark.parametrize("max_norm", [0.01, 100])
def test_the_optimiser_is_torchs_adam_after_torchs_clipping(max_norm):
    ours = mlp(3, [5], 2)
    theirs, optimiser = deepcopy(ours), Optimiser(ours.parameters(), 0.1, max_norm)
    adam = torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    for rows in torch.randn(5, 7, 3):
        optimiser.step(ours(rows).square().mean())
        adam.zero_grad()
        theirs(rows).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


def test_the_clipped_objective_by_hand():
    agent, features, samples = new_agent(), torch.zeros(6, 1), torch.zeros(6, 2)
    ratios, gains = torch.tensor([1.5, 0.5, 1.1, 1.5, 0.5, 0.9]), torch.tensor([1.0, 1, 1, -2, -2, -2])
    before = agent.policy.log_density(features, samples).detach() - ratios.log()
    loss, _ = agent.update.loss(features, samples, before, gains)
    assert loss.item() == pytest.approx(-(1.2 + 0.5 + 1.1 - 3 - 1.6 - 1.8) / 6)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"method": "irc"},
        *({"multiplier.kind": "pid", "agent": "dlpo", "dlpo.head": head} for head in ("fixed", "iqn", "spline")),
    ],
)
def test_an_update_reads_no_value_and_has_fixed_shapes(overrides):
    """Fake tensors have no values, so a read, or a shape that depends on one, raises."""
    agent = new_agent(**overrides)
    rollout, costs = played(agent, np.random.default_rng(0))
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fakes = [mode.from_tensor(rows) for rows in map(torch.from_numpy, (*rollout, costs))]
        result, has_costs = agent.improve(Rollout(*fakes[:-1]), fakes[-1], BUDGET, 0.5)
        with pytest.raises(RuntimeError):
            result.tolist()
    assert result.shape == (2,) and has_costs == ("method" not in overrides)


def test_with_overlap_a_rollout_comes_from_the_policy_of_one_update_ago():
    agent, rng, probe, means = new_agent(**{"ppo.overlap": True}), np.random.default_rng(0), np.ones((1, 1)), []
    for _ in range(3):
        means.append(agent.policy.frozen().sample(probe, None).tolist())
        agent.learn(*played(agent, rng), BUDGET, 0)
        assert agent.actor().sample(probe, None).tolist() == means[-1]
    assert means[0] != means[1] != means[2]


@pytest.mark.parametrize("overlap", [False, True])
def test_a_spare_core_changes_no_weight(overlap):
    one, two = (trained(threads=count, agent="dlpo", **{"ppo.overlap": overlap}) for count in (1, 2))
    torch.testing.assert_close(one.state_dict(), two.state_dict(), atol=0, rtol=0)


def test_the_losses_compile_whole_and_give_the_same_weights(monkeypatch):
    """It traces both passes, and leaves out only the C++ compiler, which takes half a minute."""
    real, ran = torch.compile, set()

    def backend(graph, inputs):
        traced = aot_eager(graph, inputs)
        return lambda *arguments: ran.add(id(graph)) or traced(*arguments)

    monkeypatch.setattr(torch, "compile", lambda loss, **_: real(loss, backend=backend, fullgraph=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "torch.compile failed")
        torch.testing.assert_close(trained(**{"ppo.compile": True}).state_dict(), trained().state_dict())
    assert ran


def test_without_a_compiler_a_function_runs_as_it_is():
    with (
        torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",), "force_disable_caches": True}),
        pytest.warns(UserWarning, match="torch.compile failed"),
    ):
        assert compiled(lambda values: (values * 2).sum())(torch.ones(3)).item() == 6


def test_our_tanh_is_torchs_with_its_slope():
    values = torch.linspace(-30, 30, 601, requires_grad=True)
    ours, theirs = Tanh()(values), values.tanh()
    torch.testing.assert_close(ours, theirs, atol=3e-7, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), values) for one in (ours, theirs)), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("task", "overrides", "device"),
    [
        ("blocked-half-cheetah", {}, "cuda"),
        ("blocked-half-cheetah", {"steps": 100_000}, "cpu"),
        ("blocked-half-cheetah", {"ppo.minibatch": 64}, "cpu"),
        ("blocked-half-cheetah", {"steps": 100_000, "physics": "warp"}, "cuda"),
        ("grid-1", {"steps": 10**8}, "cpu"),
    ],
)
def test_auto_takes_a_gpu_only_for_a_large_run(monkeypatch, task, overrides, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert on_this_machine(resolve(None, overrides, task=task, device="auto")).device == device


@needs_gpu
@pytest.mark.parametrize("agent", ["ppo-lag", "dlpo"])
def test_cuda_graphs_give_the_weights_of_eager_steps(agent):
    graphed, eager = (trained(8, device="cuda", agent=agent, **{"ppo.cuda_graphs": on}) for on in (True, False))
    assert all(epoch.graphs for epoch in graphed.update.epochs.values())
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), atol=1e-4, rtol=1e-3)
