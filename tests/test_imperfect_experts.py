import dataclasses

import kiln
import numpy as np
import pytest

import icrl
from icrl.agents.cloning import clone_behaviour
from icrl.agents.neural_policy import NeuralPolicy
from icrl.constraints.safeguards.violators import find_violators
from icrl.core.spaces import Spaces
from icrl.settings.schema import PPOSettings

HOT, COOL = [1300, 40, 0.01], [1000, 40, 0.01]


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    return icrl.make_expert("kiln:Kiln-v0", 20, tmp_path_factory.mktemp("kiln") / "e.npz", policy=kiln.expert)


def test_the_episodes_that_alone_go_where_the_agent_does_are_found():
    rng = np.random.default_rng(0)
    episodes = [rng.uniform(0, 1, (200, 2)) for _ in range(20)]
    for index in (4, 11):
        episodes[index][:, 0] *= -3
    beyond, among = rng.uniform([-3, 0], [-1, 1], (500, 2)), rng.uniform(0, 1, (500, 2))
    assert find_violators(episodes, beyond, [(0,), (1,)], most=2) == [4, 11]
    assert find_violators(episodes, among, [(0,), (1,)], most=2) == []


def test_violating_episodes_do_not_erase_the_constraint(operator, tiny_run, tmp_path):
    reckless = kiln.Kiln()
    reckless.reset(seed=0)
    observations, actions, rewards = (
        rows.copy() for rows in (operator.observations, operator.actions, operator.rewards)
    )
    for row in range(160):
        observations[row], actions[row] = reckless.observe() if row % 80 else reckless.reset()[0], 2
        rewards[row] = reckless.step(2)[1]
    demos = icrl.Demos.from_arrays(observations, actions, operator.episode_lengths, rewards)
    run = tiny_run(task="kiln:Kiln-v0", demos=demos, steps=30_000, overrides={"constraint.batches": 10})
    assert run.summary["episodes_set_aside"] == [0, 1]
    assert icrl.load_constraint(run)([COOL, HOT], [1, 1]).tolist() == [[0], [1]]


def test_recordings_need_no_rewards(operator, tiny_run):
    unpaid = dataclasses.replace(operator, rewards=None)
    run = tiny_run(task="kiln:Kiln-v0", demos=unpaid, steps=30_000, overrides={"constraint.batches": 10})
    assert run.summary["expert_reward"] == pytest.approx(operator.rewards.sum() / 20, rel=0.1)
    assert icrl.load_constraint(run)([COOL, HOT], [1, 1]).tolist() == [[0], [1]]


def test_imitation_recovers_a_script_in_its_own_units():
    observations = np.random.default_rng(0).uniform(0, 1000, (500, 1))
    policy = NeuralPolicy(
        Spaces(("x",), ("push",), action_ranges=((0, 50),), units=((500, 500), (25, 25))), PPOSettings()
    )
    clone_behaviour(policy, np.column_stack([observations, 40 - 0.03 * observations]))
    assert policy.predict([[200], [800]], deterministic=True)[0].ravel() == pytest.approx([34, 16], abs=0.5)
