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
from icrl.core.snapshot import capture, restore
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


DELAYED = """<mujoco><worldbody><body mocap="true"/><body><joint name="j"/><geom size=".1"/>
<body><joint type="ball"/><geom size=".1"/></body></body></worldbody>
<actuator><motor joint="j" ctrlrange="-1 1" delay="0.004" nsample="3"/></actuator>
<keyframe><key name="k" time="5" ctrl=".5" mpos="4 5 6" mquat="0 1 0 0"/></keyframe></mujoco>"""
CARRIED = ("time", "ctrl", "history", "mocap_pos", "mocap_quat", "qacc_warmstart")


@pytest.fixture
def stepped(tmp_path, monkeypatch):
    """A simulator after a step, and its fields. The step only adds 1 to them, since Warp's takes minutes to compile."""
    import warp

    fields = {}

    def step(model, data):
        for name in CARRIED:
            fields[name] = warp.to_torch(getattr(data, name)).add_(1)

    monkeypatch.setattr("mujoco_warp.step", step)
    (tmp_path / "m.xml").write_text(DELAYED)
    task = task_from(icrl.MujocoTask(tmp_path / "m.xml", lambda *rows: rows[0][:, 0], keyframe="k", reset_noise=0.3))
    simulator = task.on_warp(task, 2, np.random.default_rng(0), Device("cpu"))
    simulator.step(torch.ones(2, 1))
    return simulator, fields


def test_a_reset_restores_all_that_mujocos_does(stepped):
    simulator, fields = stepped
    start, before = simulator.robot.start(simulator.model), {name: field.clone() for name, field in fields.items()}
    observations = simulator.reset(np.array([True, False]))
    for name in CARRIED:
        np.testing.assert_allclose(fields[name][0], getattr(start, name), atol=1e-6, err_msg=name)
        assert fields[name][1].equal(before[name][1]), name
    assert observations[0, 1:5].norm().item() == pytest.approx(1)


def test_a_saved_state_holds_all_of_that_and_an_older_one_still_loads(stepped):
    simulator, fields = stepped
    saved, before = capture(simulator), {name: field.clone() for name, field in fields.items()}
    saved["state"] = tuple(field.clone() for field in saved["state"])
    simulator.reset(np.ones(2, bool))
    restore(simulator, saved | {"state": saved["state"][:4]})
    assert simulator.positions.equal(saved["state"][0]) and fields["time"].tolist() == [5, 5]
    restore(simulator, saved)
    assert all(fields[name].equal(before[name]) for name in CARRIED)


@pytest.mark.parametrize(("supported", "gpu"), [([], (8, 0)), ([75, 80], (7, 0))], ids=["old driver", "old GPU"])
def test_a_gpu_that_warp_cannot_use_is_named(monkeypatch, supported, gpu):
    monkeypatch.setattr("warp.get_cuda_supported_archs", lambda: supported)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: gpu)
    monkeypatch.setattr("icrl.envs.warp_physics.DeviceRandom", lambda rng, device: rng)
    task = TASKS["biased-pendulum"]
    with pytest.raises(icrl.InputError, match="R580 or later, and a Turing GPU"):
        task.on_warp(task, 1, np.random.default_rng(0), Device("cuda"))
