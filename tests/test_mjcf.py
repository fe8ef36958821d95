"""A user's own MJCF model, and a rule in few steps."""

from dataclasses import replace

import gymnasium
import mixer
import mujoco
import numpy as np
import pytest

import icrl
from icrl.api.recordings import task_from
from icrl.bench.simulators import HOPPER
from icrl.envs.plain_batch import PlainBatch

QUIET = {"threads": 1, "progress": False}


def test_the_hopper_as_a_model_steps_pays_and_ends_as_gymnasiums_does():
    simulator, rng = task_from(HOPPER).simulate(1, np.random.default_rng(0)), np.random.default_rng(1)
    env, over = gymnasium.make("Hopper-v5", exclude_current_positions_from_observation=False), False
    env.reset(seed=0)
    env.unwrapped.set_state(*np.split(simulator.reset(np.ones(1, bool))[0], 2))
    while not over:
        step = simulator.step(action := rng.uniform(-1, 1, (1, 3)))
        observation, reward, over, *_ = env.step(action[0])
        assert step.observations[0, :6] == pytest.approx(observation[:6], abs=1e-6)
        assert (step.rewards[0], step.terminated[0]) == (pytest.approx(reward, abs=1e-4), over)


@pytest.mark.parametrize("plain", [False, True])
def test_sensors_show_the_state_that_they_stand_beside(monkeypatch, plain):
    if plain:
        monkeypatch.setattr("icrl.envs.physics.Batch", PlainBatch)
    simulator = task_from(mixer.MIXER).simulate(3, np.random.default_rng(0))
    for rows in (simulator.reset(np.ones(3, bool)), simulator.step(np.ones((3, 1))).observations):
        seen = dict(zip(mixer.MIXER.observation_names, rows.T, strict=True))
        tip = 0.3 * np.cos(seen["shaft"]) + 0.2 * np.cos(seen["shaft"] + seen["paddle"])
        assert seen["tip_sensor_0"] == pytest.approx(tip)


def test_free_joints_actuator_states_and_a_keyframe(tmp_path):
    (tmp_path / "m.xml").write_text(
        '<mujoco><worldbody><body><freejoint name="Box"/><geom size="1"/><body><joint name="j"/><geom size="1"/></body>'
        '</body></worldbody><actuator><general joint="j" dyntype="filter" ctrlrange="0 5"/></actuator>'
        '<keyframe><key name="up" qpos="0 0 7 1 0 0 0 0" act="2"/></keyframe></mujoco>'
    )
    own = icrl.MujocoTask(tmp_path / "m.xml", lambda before, actions, after: after[:, 0], keyframe="up", horizon=5)
    task = task_from(own)
    start = dict(
        zip(own.observation_names, task.simulate(1, np.random.default_rng(0)).reset(np.ones(1, bool))[0], strict=True)
    )
    assert (start["box_z"], start["actuator_0_state"], start["j_velocity"]) == pytest.approx((7, 2, 0), abs=0.01)
    assert task.spaces.action_ranges == ((0, 5),) and not task.has_true_cost


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "absent.xml"}, "absent.xml: MuJoCo cannot load it"),
        ({"reward": lambda *rows: rows[0]}, r"`reward` gave shape \(2, 7\)"),
        ({"reward": lambda *rows: rows[0][:, 0] * np.nan}, "not always finite"),
        ({"cost": lambda *rows: 0.0}, r"`cost` gave shape \(\)"),
        ({"keyframe": "home"}, "no keyframe 'home'"),
        ({"frame_skip": 0}, "bad value 0 for 'frame_skip'"),
    ],
)
def test_a_fault_of_the_task_is_named(change, message):
    with pytest.raises(icrl.InputError, match=message):
        icrl.check_env(replace(mixer.MIXER, **change))


def test_the_rule_alone_comes_in_few_steps_and_its_run_can_be_used(tmp_path, monkeypatch):
    demos = icrl.make_expert("mixer:MIXER", 20, tmp_path / "e.npz", policy=mixer.expert)
    taken, step = [], mujoco.batch.Batch.step
    monkeypatch.setattr(mujoco.batch.Batch, "step", lambda self, **how: taken.append(self.nsim) or step(self, **how))
    run = icrl.train(
        "mixer:MIXER", demos=replace(demos, rewards=None), out=tmp_path / "run", rule_only=True, steps=10_000, **QUIET
    )
    # Timing the simulator takes batches of 16, and teaches nothing.
    assert sum(size for size in taken if size != 16) <= run.summary["env_steps"] <= 10_000
    [term] = icrl.load_constraint(run).found
    assert term.limit.expression == "shaft_velocity" and 2.7 < term.limit.value <= mixer.SPLASH
    assert run.summary["reward"] is None and (run.path / "result.png").exists()
    with pytest.raises(icrl.InputError, match="rule alone"):
        icrl.load_policy(run)
    assert icrl.explain(run)["unsafe_caught"] == 1 and "shaft_velocity" in icrl.report(run)["verdict"]
    monkeypatch.setattr("icrl.agents.cloning.ITERATIONS", 200)
    monkeypatch.setattr("icrl.runs.picture.draw", lambda *arguments: None)
    trained = icrl.transfer(run, out=tmp_path / "agent", steps=5_000, **QUIET)
    assert trained.summary["rule"] == run.summary["rule"] and icrl.load_policy(trained)


def test_a_network_cannot_give_the_rule_alone(cli, tmp_path):
    status, _, error = cli("train", "--task", "point-obstacle", "--method", "meicrl", "--rule-only", "--out", tmp_path)
    assert status == 2 and "only the rule search" in error
