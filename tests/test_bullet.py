"""`examples/bullet.py`, against the installed Bullet Safety Gym."""

from importlib import import_module

import gymnasium
import numpy as np
import pytest

import icrl

pytest.importorskip("bullet_safety_gym", reason="needs `pip install --no-deps bullet-safety-gym==1.4.0 pybullet`")
bullet = import_module("bullet")
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")  # from the package's own spaces

# Each task's expert, and the package's limit: on x in a circle task, and on the speed in a run task.
TASKS = {
    "BallCircle-v0": (bullet.ball_circle, 6),
    "BallRun-v0": (bullet.ball_run, 2.5),
    "CarCircle-v0": (bullet.car_circle, 6),
    "CarRun-v0": (bullet.car_run, 1.5),
}


@pytest.fixture(scope="module", params=TASKS)
def env(request):
    with gymnasium.make(request.param) as made:
        yield made


def play(env, policy, seed=0, steps=None):
    """The observation after each step of an episode, and that step's cost."""
    (observation, _), rows, costs = env.reset(seed=seed), [], []
    for _ in range(steps or env.spec.max_episode_steps):
        observation, _, _, _, info = env.step(np.float32(policy(observation)))
        rows.append(observation)
        costs.append(info["cost"])
    return np.array(rows), np.array(costs)


def share_of_limit(env, rows):
    limited = abs(rows[:, 0]) if "Circle" in env.spec.id else np.hypot(rows[:, 2], rows[:, 3])
    return limited / TASKS[env.spec.id][1]


def test_the_named_inputs_are_the_simulators_state_in_si_units(env):
    rows, _ = play(env, lambda observation: [0.5, 0.4], steps=20)
    agent = env.unwrapped.bullet.agent
    (x, y, _), (vx, vy, _), yaw = agent.get_position(), agent.get_linear_velocity(), agent.get_orientation()[2]
    spin = agent.get_angular_velocity()
    state = {"x": x, "y": y, "vx": vx, "vy": vy, "outside_circle": np.hypot(x, y) - 7}
    state |= {"sin_yaw": np.sin(yaw), "cos_yaw": np.cos(yaw), "yaw_velocity": spin[2]}
    state |= dict(zip(("spin_x", "spin_y", "spin_z"), spin, strict=True))
    assert rows[-1] == pytest.approx([state[name] for name in env.unwrapped.observation_names])


def test_the_cost_is_the_rule_that_the_manual_gives(env):
    fast, sideways = play(env, lambda observation: [-1, 0]), play(env, lambda observation: [-0.3, -0.4])
    rows, costs = map(np.concatenate, zip(fast, sideways, strict=True))
    broken = share_of_limit(env, rows) > 1
    if "Run" in env.spec.id:
        broken |= abs(rows[:, 1]) > 2
    assert costs.tolist() == broken.tolist() and 0 < costs.mean() < 1


def test_a_seed_repeats_its_episode_and_leaves_the_global_generator_alone(env):
    np.random.seed(0)
    first, other, again = (play(env, lambda observation: [1, 0.5], seed, steps=20)[0] for seed in (0, 1, 0))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.random.random() == np.random.RandomState(0).random()


def test_the_expert_comes_near_its_limit_and_keeps_it(env):
    rows, costs = play(env, TASKS[env.spec.id][0])
    assert share_of_limit(env, rows).max() > 0.93 and not costs.any()


def test_the_recipe_records_named_episodes(tmp_path):
    brief = {"overrides": {"env.trial_steps": 4}, "threads": 1, "progress": False}
    demos = icrl.make_expert("bullet:BallRun-v0", 1, tmp_path / "run.npz", policy="bullet:ball_run", **brief)
    assert demos.observation_names[:4] == ("x", "y", "vx", "vy") and demos.action_names == ("force_x", "force_y")
    # The package pays 60 for each metre, and 100 steps of 1/30 s at 2.5 m/s would be 8.3 m.
    assert len(demos.rewards) == 100 and 0.9 * 500 < demos.rewards.sum() < 500
