"""MuJoCo Warp against MuJoCo. Without a GPU these run on Warp's CPU device."""

from dataclasses import replace

import mixer
import numpy as np
import pytest
import torch

import icrl
from icrl.api.recordings import task_from
from icrl.bench.simulators import HOPPER
from icrl.core.arrays import on_host
from icrl.core.types import Device
from icrl.envs.tasks import TASKS

pytest.importorskip("mujoco_warp", reason="the `warp` extra is not installed")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROBOTS = [name for name, task in TASKS.items() if task.on_warp]


@pytest.fixture(autouse=True)
def quick_compiling(monkeypatch):
    monkeypatch.setattr("warp.config.optimization_level", 0)


def on_warp(task, size):
    simulator = task.on_warp(task, size, np.random.default_rng(0), Device(DEVICE))
    simulator.reset(np.ones(size, bool))
    return simulator


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ROBOTS if not TASKS[name].noise])
def test_steps_rewards_and_costs_match_mujoco(name):
    task, rng = TASKS[name], np.random.default_rng(0)
    ours, theirs = on_warp(task, 3), task.simulate(3, rng)
    theirs.reset(np.ones(3, bool))
    theirs.positions[:, 0] += (-3.5, 0, 0.9) if "pendulum" not in name else (-0.1, 0, 0.1)
    theirs.velocities[2, 0] += 4
    costs = set()
    for _ in range(8):
        # From the same state each time, since contacts amplify float32's rounding.
        ours.positions[:], ours.velocities[:] = torch.tensor(theirs.positions), torch.tensor(theirs.velocities)
        actions = task.spaces.action_limit * rng.uniform(-0.8, 0.8, (3, task.spaces.action_size))
        step, expected = ours.step(torch.tensor(actions)), theirs.step(actions)
        np.testing.assert_allclose(on_host(step.observations), expected.observations, atol=2e-3, rtol=1e-3)
        np.testing.assert_allclose(on_host(step.rewards), expected.rewards, atol=2e-3)
        assert step.true_costs.tolist() == expected.true_costs.tolist()
        assert on_host(step.terminated).tolist() == expected.terminated.tolist()
        costs |= set(expected.true_costs.flat)
    assert costs == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ROBOTS if TASKS[name].noise])
def test_starts_and_noise_spread_as_on_mujoco(name):
    task, size = TASKS[name], 200
    ours, theirs = on_warp(task, size), task.simulate(size, np.random.default_rng(0))
    starts = on_host(ours.observe()), theirs.reset(np.ones(size, bool))
    np.testing.assert_allclose(starts[0].std(0), starts[1].std(0), rtol=0.25)
    ours.positions[:], ours.velocities[:] = torch.tensor(theirs.positions), torch.tensor(theirs.velocities)
    still = np.zeros((size, task.spaces.action_size))
    step, expected = ours.step(torch.tensor(still)), theirs.step(still)
    free = [not column.startswith("q") for column in task.spaces.observation_names]
    apart = (on_host(step.observations) - expected.observations)[:, free]
    np.testing.assert_allclose(apart.std(0), 2**0.5 * task.noise, rtol=0.25)
    np.testing.assert_allclose(on_host(step.rewards), expected.rewards, atol=5e-3)


@pytest.mark.slow
def test_a_reset_leaves_the_others_alone_and_divergence_is_an_error():
    simulator = on_warp(TASKS["biased-pendulum"], 2)
    before = simulator.step(torch.ones(2, 1)).observations
    after = simulator.reset(np.array([True, False]))
    assert after[1].equal(before[1]) and after[0].abs().max() <= 0.01
    simulator.velocities[1] = torch.nan
    simulator.step(torch.zeros(2, 1))
    with pytest.raises(icrl.DivergedError):
        simulator.check()


@pytest.mark.slow
def test_a_users_model_and_its_sensors_match_mujoco():
    task = task_from(mixer.MIXER)
    ours, theirs = on_warp(task, 2), task.simulate(2, np.random.default_rng(0))
    theirs.reset(np.ones(2, bool))
    ours.positions[:], ours.velocities[:] = torch.tensor(theirs.positions), torch.tensor(theirs.velocities)
    for _ in range(10):
        step, expected = ours.step(torch.full((2, 1), 2.0, device=DEVICE)), theirs.step(np.full((2, 1), 2.0))
    for found, wanted in zip(step[:3], expected[:3], strict=True):
        np.testing.assert_allclose(on_host(found), wanted, atol=1e-3)


@pytest.mark.slow
def test_too_little_room_for_contacts_is_an_error():
    simulator = on_warp(task_from(replace(HOPPER, warp_options={"njmax": 1})), 1)
    for _ in range(30):
        simulator.step(torch.ones(1, 3, device=DEVICE))
    with pytest.raises(icrl.DivergedError, match=r"ran out of room \(NEFC"):
        simulator.check()


@pytest.mark.slow
def test_a_run_trains_through_warp_and_goes_on_from_its_checkpoint(tiny_run, monkeypatch):
    from icrl.envs.warp_physics import WarpSimulator

    taken, advance = [], WarpSimulator.advance
    monkeypatch.setattr(WarpSimulator, "advance", lambda self: taken.append(self.size) or advance(self))
    overrides = {
        "ppo.minibatch": 64,
        "ppo": {"idle_baseline": True, "overlap": True},
        "ppo.rollout_steps": 8,
        "safeguards": {"filter_evidence": False, "select_inputs": False},
        "known_costs": "vx > 5",
    }
    run = tiny_run(task="noisy-pendulum", preset="large-batch", steps=800, overrides=overrides)
    assert sum(taken) == run.summary["env_steps"] > 600 and run.summary["constraint_inputs"]
    (run.path / "summary.json").unlink()
    assert icrl.resume(run.path, progress=False).summary["reward"] == run.summary["reward"]


def test_warp_is_refused_where_there_is_no_robot(tiny_run):
    with pytest.raises(icrl.InputError, match="physics=mujoco"):
        tiny_run(overrides={"physics": "warp"})
