import math

import numpy as np
import torch

import icrl
from icrl.constraints.likelihood.discrete_flow import DiscreteFlowNetwork
from icrl.constraints.likelihood.flow import FlowNetwork, FlowSteps
from icrl.constraints.likelihood.ftg import TrajectoryGenerator
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.demos.files import packaged
from icrl.envs.tasks import get_task
from icrl.settings.schema import FlowSettings
from icrl.training import scoring


def on_circle(angles):
    return torch.cat([angles.cos(), angles.sin()], 1)


def two_modes(angles):
    """A high one at angle 0, and a lower one opposite."""
    return (0.5 * angles.cos() + 0.8 * (2 * angles).cos()).exp()


def shares(angles, weights=None):
    """Of four quarters, centred on the modes and on the troughs between them."""
    counts = ((angles[:, 0] / (2 * math.pi) + 1 / 8) % 1 * 4).long().bincount(weights)
    return counts / counts.sum()


def test_the_flow_samples_modes_in_proportion_to_their_reward():
    """Two turns on a circle, paid by where they end. The recorded turns are uniform."""
    count = 4000
    turns, zeros = 2 * torch.rand(2, count, 1) - 1, torch.zeros(count, 1)
    angles = torch.cat([zeros[None], math.pi * turns.cumsum(0)])
    data = FlowSteps(
        on_circle(angles[:2].flatten(0, 1)),
        turns.flatten(0, 1),
        on_circle(angles[1:].flatten(0, 1)),
        turns[1].repeat(2, 1),
        torch.cat([zeros, zeros + 1]),
        torch.cat([zeros, zeros + 1]).bool(),
        two_modes(angles[2]).repeat(2, 1),
    )
    network = FlowNetwork(2, 1, 1, 2, FlowSettings(imitation=0, iterations=500, candidates=8))
    for rate in (0.01, 0.002):
        network.optimizer.param_groups[0]["lr"] = rate
        network.fit(data)
    reached = zeros
    for time in range(2):
        reached = reached + math.pi * network.sample(on_circle(reached), time, zeros[:, 0].long(), data.actions)
    grid = torch.linspace(0, 2 * math.pi, 10_000)[:, None]
    np.testing.assert_allclose(shares(reached), shares(grid, two_modes(grid)[:, 0]), atol=0.03)


def walk(act, count):
    """Ten steps along a line."""
    places, rows = np.zeros((count, 1), np.float32), []
    for _ in range(10):
        rows.append((places, act(places)))
        places = places + rows[-1][1]
    observations, actions = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
    return [Episode(*pair, np.zeros(10)) for pair in zip(observations, actions, strict=True)]


def test_whole_generated_trajectories_follow_their_condition_without_copying():
    rng = np.random.default_rng(0)
    expert, nominal = (walk(lambda places, way=way: way * rng.random(places.shape, np.float32), 20) for way in (1, -1))

    def play(actor, count):
        return walk(lambda places: actor.sample(places, rng), count)

    generator = TrajectoryGenerator(Spaces(("p",), ("u",)), 10, expert, play, FlowSettings(iterations=150), "cpu")
    expert_like, nominal_like = ([one.actions.sum() for one in made] for made in generator.generate(nominal))
    assert len(expert_like) == len(nominal_like) == 4
    assert min(expert_like) > 2 and max(nominal_like) < -2
    assert not {one.actions.sum() for one in expert} & set(expert_like)


def test_the_discrete_flow_samples_ends_in_proportion_to_their_reward():
    """Two coin tosses, paid by their sum. Two trajectories share the middle end, and must split its flow."""
    first, second = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 1]])
    places, zeros, rewards = torch.eye(3), torch.zeros(4, 1), torch.tensor([1.0, 2.0, 5.0])
    data = FlowSteps(
        places[torch.cat([0 * first, first])],
        torch.cat([first, second])[:, None],
        places[torch.cat([first, first + second])],
        second.repeat(2)[:, None],
        torch.cat([zeros, zeros + 1]),
        torch.cat([zeros, zeros + 1]).bool(),
        rewards[first + second].repeat(2)[:, None],
    )
    network = DiscreteFlowNetwork(3, 2, 1, 2, FlowSettings(imitation=0))
    network.fit(data)
    reached = torch.zeros(8000, dtype=torch.long)
    for time in range(2):
        reached = reached + network.sample(places[reached], time, 0 * reached, data.actions)[:, 0].long()
    np.testing.assert_allclose(reached.bincount() / 8000, rewards / 8, atol=0.02)


def test_generated_grid_episodes_follow_their_condition():
    task, rng = get_task("grid-3", noise=0), np.random.default_rng(0)
    expert = icrl.load_demos(packaged("grid-3")).episodes(task)
    nominal = [Episode(np.column_stack([np.arange(6), np.zeros(6)]), np.full((6, 1), 2), np.eye(6)[5])]

    def play(actor, count):
        return list(scoring.play(task, actor, count, rng))

    expert_like, nominal_like = TrajectoryGenerator(
        task.spaces, 50, expert, play, FlowSettings(trajectories=50), "cpu"
    ).generate(nominal)
    assert scoring.score(expert_like)["feasible_reward"] > 0.7 and scoring.score(nominal_like)["violation_rate"] > 0.9
