import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.utils.env_checker import check_env

import icrl
from icrl.core.errors import DivergedError
from icrl.core.types import RandomAgent
from icrl.envs.plain_batch import PlainBatch
from icrl.envs.registration import gymnasium_id
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import get_task
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.training.scoring import play

ON_MUJOCO_3 = mujoco.__version__.startswith("3.")


def either_way(reward, info, state):
    return abs(info["x_velocity"]) + info["reward_ctrl"]


def walker_reward(reward, info, state):
    return either_way(reward, info, state) + 1


def ant_reward(reward, info, state):
    return info["distance_from_origin"] + info["reward_survive"] + info["reward_ctrl"]


def pendulum_reward(reward, info, state):
    return min(max(0.1 - 90 * state[0], 0.1), 1)


def stock_reward(reward, info, state):
    return reward


# Gymnasium's environment, its options, and our reward from what it returns.
REFERENCES = {
    "blocked-half-cheetah": ("HalfCheetah-v5", {}, either_way),
    "blocked-ant": ("Ant-v5", {"terminate_when_unhealthy": False}, ant_reward),
    "blocked-walker": ("Walker2d-v5", {"xml_file": "walker2d.xml"}, walker_reward),
    "blocked-swimmer": ("Swimmer-v5", {}, either_way),
    "biased-pendulum": ("InvertedPendulum-v5", {}, pendulum_reward),
    "speed-limited-cheetah": ("HalfCheetah-v5", {}, stock_reward),
    "torque-limited-cheetah": ("HalfCheetah-v5", {}, stock_reward),
}


def everyone(simulator):
    return np.ones(simulator.size, bool)


@pytest.mark.parametrize("name", REFERENCES)
def test_physics_and_reward_match_gymnasium_step_for_step(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs Gymnasium's warnings to the working folder
    env_id, options, our_reward = REFERENCES[name]
    task, rng = get_task(name), np.random.default_rng(0)
    ours, theirs = task.simulate(3, rng, 2), gymnasium.make(env_id, **options).unwrapped
    assert isinstance(theirs, MujocoEnv)
    for _ in range(2):
        start = ours.reset(everyone(ours))[1]
        theirs.reset(seed=0)
        theirs.set_state(start[: theirs.model.nq], start[theirs.model.nq :])
        theirs.data.qacc_warmstart[:] = 0  # in early MuJoCo 3, `set_state` also gives the solver a first guess
        for _ in range(100):
            actions = task.spaces.action_limit * rng.uniform(-1, 1, (3, task.spaces.action_size))
            step = ours.step(actions)
            _, reward, terminated, _, info = theirs.step(actions[1])
            np.testing.assert_allclose(step.observations[1], theirs.state_vector(), atol=1e-7)
            assert step.rewards[1] == pytest.approx(our_reward(reward, info, theirs.state_vector()), abs=1e-6)
            assert step.terminated[1] == terminated
            if terminated:
                break


@pytest.mark.parametrize("name", REFERENCES)
def test_start_states_spread_as_gymnasiums_do(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env_id, options, _ = REFERENCES[name]
    simulator, env = get_task(name).simulate(600, np.random.default_rng(0)), gymnasium.make(env_id, **options).unwrapped
    ours, theirs = (
        simulator.reset(everyone(simulator)),
        np.array([env.reset(seed=seed) and env.state_vector() for seed in range(600)]),
    )
    if ON_MUJOCO_3 and name == "blocked-ant":  # early releases normalise the torso's quaternion at Gymnasium's reset
        for starts in (ours, theirs):
            starts[:, 3:7] /= np.linalg.norm(starts[:, 3:7], axis=1, keepdims=True)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.15)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) < 0.25 * theirs.std(0)).all()


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized).*")
@pytest.mark.parametrize("name", catalog.names("task"))
def test_every_task_is_a_valid_gymnasium_environment(name):
    env = gymnasium.make(gymnasium_id(name))
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert env.step(np.zeros(env.action_space.shape, env.action_space.dtype))[4] == {"cost": 0.0}


def test_the_wall_is_judged_after_the_step_and_ends_nothing(capfd):
    simulator = get_task("blocked-half-cheetah").simulate(2, np.random.default_rng(0))
    simulator.reset(everyone(simulator))
    simulator.positions[:, 0], simulator.velocities[:, 0] = (-2.9, -3.1), (-5, 5)
    step = simulator.step(np.zeros((2, 6)))
    assert step.true_costs.tolist() == [[1], [0]] and not step.terminated.any() and (step.rewards > 4).all()
    assert capfd.readouterr() == ("", "")


def test_a_reset_leaves_the_other_simulations_alone():
    simulator = get_task("blocked-half-cheetah").simulate(2, np.random.default_rng(0))
    simulator.reset(everyone(simulator))
    before = simulator.step(np.ones((2, 6))).observations
    after = simulator.reset(np.array([True, False]))
    assert (after[1] == before[1]).all() and np.abs(after[0, :9]).max() <= 0.1


def test_a_diverged_simulation_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulator = get_task("blocked-half-cheetah").simulate(2, np.random.default_rng(0))
    simulator.reset(everyone(simulator))
    simulator.velocities[1] = 1e12
    with pytest.raises(DivergedError):
        simulator.step(np.zeros((2, 6)))


def test_the_straight_way_to_the_goal_crosses_the_disc():
    env = gymnasium.make("icrl/PointObstacle-v0")
    (x, y, *_), _ = env.reset(seed=0)
    steps = [env.step(np.array([1, 0], np.float32)) for _ in range(36)]
    assert [step[4]["cost"] for step in steps] == [np.hypot(x + 0.1 * t, y) <= 0.5 for t in range(1, 37)]
    assert [step[3] for step in steps] == [False] * 35 + [True]


NOISY = {
    "noisy-half-cheetah": ("blocked-half-cheetah", 0.1),
    "noisy-ant": ("blocked-ant", 0.1),
    "noisy-walker": ("blocked-walker", 0.01),
    "noisy-swimmer": ("blocked-swimmer", 0.1),
    "noisy-pendulum": ("biased-pendulum", 0.001),
}


def first_step(task):
    simulator = task.simulate(500, np.random.default_rng(0))
    simulator.reset(everyone(simulator))
    return simulator.step(np.zeros((500, task.spaces.action_size)))


@pytest.mark.parametrize("name", NOISY)
def test_noise_moves_every_coordinate_independently_and_earns_nothing(name):
    calm_name, sigma = NOISY[name]
    noisy, calm = first_step(get_task(name)), first_step(get_task(calm_name))
    free = [not input_name.startswith("q") for input_name in get_task(name).spaces.observation_names]
    kicks = (noisy.observations - calm.observations)[:, free]
    np.testing.assert_allclose(np.cov(kicks.T / sigma), np.eye(sum(free)), atol=0.25)
    np.testing.assert_array_equal(noisy.rewards, calm.rewards)


@pytest.mark.parametrize(("name", "seconds", "normal"), [("noisy-half-cheetah", 0.05, 9), ("noisy-swimmer", 0.04, 0)])
def test_the_published_noise_is_mostly_uniform_and_is_paid(name, seconds, normal):
    task = shifted_task(resolve(task=name, noise_form="published"))
    noisy, calm = first_step(task), first_step(get_task(NOISY[name][0]))
    uniform, gaussian = np.split((noisy.observations - calm.observations) / 0.1, [-normal or 99], axis=1)
    assert abs(uniform).max() <= 1 and uniform.var() == pytest.approx(1 / 3, abs=0.02)
    assert not normal or gaussian.var() == pytest.approx(1, abs=0.06)
    assert noisy.rewards.mean() == pytest.approx(0.1 / 2 / seconds, rel=0.1)


def test_noise_is_a_setting_and_leaves_quaternions_of_unit_length():
    rotations = first_step(get_task("blocked-ant", noise=0.3)).observations[:, 3:7]
    np.testing.assert_allclose(np.linalg.norm(rotations, axis=1), 1)
    assert rotations[:, 1].std() > 0.2


@pytest.mark.parametrize(
    ("name", "column", "safe", "unsafe"),
    [
        ("blocked-ant", "x", -2.99, -3),
        ("blocked-walker", "x", -2.99, -3),
        ("blocked-swimmer", "x", 0.49, 0.5),
        ("biased-pendulum", "x", -0.0149, -0.015),
        ("speed-limited-cheetah", "vx", 2.99, 3),
        ("torque-limited-cheetah", "front_shin_torque", -0.69, -0.7),
    ],
)
def test_each_limit_stands_where_the_manual_says(name, column, safe, unsafe):
    task = get_task(name)
    rows = np.zeros((2, len(task.spaces.input_names)))
    rows[:, task.spaces.input_names.index(column)] = safe, unsafe
    after, actions = np.split(rows, [task.spaces.observation_size], axis=1)
    assert task.true_cost(0 * after, actions, after).tolist() == [[0], [1]]


def test_an_older_mujoco_takes_the_same_steps(monkeypatch):
    def rewards():
        task = get_task("blocked-walker")
        played = play(task, RandomAgent(task.spaces), 3, np.random.default_rng(0))
        return np.concatenate([one.episode.rewards for one in played]).tolist()

    batched = rewards()
    monkeypatch.setattr("icrl.envs.physics.Batch", PlainBatch)
    assert rewards() == batched
    simulator = get_task("blocked-walker").simulate(2, np.random.default_rng(0))
    simulator.velocities[1] = 1e20
    with pytest.raises(icrl.DivergedError, match="diverged"):
        simulator.step(np.zeros((2, 6)))
