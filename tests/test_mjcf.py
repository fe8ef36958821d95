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
from icrl.envs.physics import Batch
from icrl.envs.plain_batch import PlainBatch

QUIET = {"threads": 1, "progress": False}
needs_mujoco_4 = pytest.mark.skipif(mujoco.__version__.startswith("3."), reason="the model is written for MuJoCo 4")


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
        observations = dict(zip(mixer.MIXER.observation_names, rows.T, strict=True))
        tip = 0.3 * np.cos(observations["shaft"]) + 0.2 * np.cos(observations["shaft"] + observations["paddle"])
        assert observations["tip_sensor_0"] == pytest.approx(tip)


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


ARM = '<body><joint name="j"/><geom size=".1" pos=".2 0 0"/></body>'
MOTOR = '<actuator><motor name="m" joint="j" ctrlrange="-1 1"/></actuator>'
SLEEP = '<option><flag sleep="enable"/></option>'


def task_of(folder, bodies, rest, **options):
    (folder / "m.xml").write_text(f"<mujoco><worldbody>{bodies}</worldbody>{rest}</mujoco>")
    return task_from(icrl.MujocoTask(folder / "m.xml", lambda before, actions, after: after[:, 0], **options))


def started(task):
    simulator = task.simulate(2, np.random.default_rng(0))
    simulator.reset(np.ones(2, bool))
    return simulator


@pytest.mark.parametrize("plain", [False, True])
def test_every_episode_starts_from_the_whole_keyframe(tmp_path, monkeypatch, plain):
    if plain:
        monkeypatch.setattr("icrl.envs.physics.Batch", PlainBatch)
    sensors = '<framepos objtype="xbody" objname="g"/><framequat objtype="xbody" objname="g"/><clock/>'
    key = '<key name="k" time="5" ctrl=".5" mpos="4 5 6" mquat="0 1 0 0"/>'
    rest = f'{MOTOR}<sensor>{sensors}<actuatorfrc actuator="m"/></sensor><keyframe>{key}</keyframe>'
    simulator = started(task_of(tmp_path, ARM + '<body name="g" mocap="true"/>', rest, keyframe="k"))
    simulator.step(np.ones((2, 1)))
    fresh, going_on = simulator.reset(np.array([True, False]))[:, 2:]
    assert fresh == pytest.approx([4, 5, 6, 0, 1, 0, 0, 5, 0.5])
    assert going_on == pytest.approx([4, 5, 6, 0, 1, 0, 0, 5.002, 1])


def test_the_quaternions_of_a_noisy_start_are_rotations(tmp_path):
    bodies = ARM + '<body><freejoint/><geom size=".1"/><body><joint type="ball"/><geom size=".1"/></body></body>'
    starts = started(task_of(tmp_path, bodies, MOTOR, reset_noise=0.3)).observe()
    quaternions = starts[:, 4:12].reshape(4, 4)
    assert np.linalg.norm(quaternions, axis=1) == pytest.approx(1) and (quaternions[:, 1:] != 0).all()


@needs_mujoco_4
def test_each_input_of_an_actuator_is_an_action(tmp_path):
    pid = '<actuator><pid name="arm" joint="j" kp="1" kv=".1" ctrlrange="-2 2" velrange="-3 3"/></actuator>'
    task = task_of(tmp_path, ARM, pid + MOTOR + '<sensor><actuatorfrc actuator="m"/></sensor>')
    assert task.spaces.action_names == ("arm_pos_control", "arm_vel_control", "m_control")
    assert task.spaces.action_ranges == ((-2, 2), (-3, 3), (-1, 1))
    assert started(task).step(np.array([[2, 3, 0.5]] * 2)).observations[:, -1] == pytest.approx(0.5)
    with pytest.raises(icrl.InputError, match="'arm' has no limits on its input 'vel'"):
        task_of(tmp_path, ARM, pid.replace('velrange="-3 3"', "") + MOTOR)


@needs_mujoco_4
def test_a_model_with_sleep_steps_as_it_does_without(tmp_path):
    steps = [started(task_of(tmp_path, ARM, rest)).step(np.ones((2, 1))) for rest in (MOTOR, MOTOR + SLEEP)]
    assert steps[0].observations.tolist() == steps[1].observations.tolist()


@needs_mujoco_4
@pytest.mark.parametrize(
    ("body", "option", "message"),
    [
        ('<body sleep="init" pos="0 0 3"><freejoint/><geom size=".1"/></body>', SLEEP, "never sleep here"),
        ("", '<option integrator="discrete"><flag ipc="enable"/></option>', "uses IPC contact"),
    ],
)
def test_physics_whose_state_cannot_be_saved_is_refused(tmp_path, body, option, message):
    with pytest.raises(icrl.InputError, match=message):
        task_of(tmp_path, ARM + body, MOTOR + option)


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
    taken, step = [], Batch.step
    monkeypatch.setattr(Batch, "step", lambda self, **how: taken.append(len(self.state)) or step(self, **how))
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
