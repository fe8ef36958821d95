"""The goal task with hazards and a lidar, against values worked out by hand."""

import numpy as np
import pytest

import icrl
from icrl.envs.point_goal import lidar
from icrl.envs.tasks import get_task

TASK = get_task("point-goal")
FAR = (50, 50)


def started(size, seed=0):
    simulator = TASK.simulate(size, np.random.default_rng(seed))
    simulator.reset(np.ones(size, bool))
    return simulator


def staged(pose=(0, 0, 0), goal=FAR, hazard=FAR):
    """One robot at rest, with at most one hazard in sight."""
    simulator = started(1)
    simulator.positions[:], simulator.goals[:], simulator.hazards[:] = pose, goal, FAR
    simulator.hazards[0, 0] = hazard
    return simulator


def named(observations):
    return dict(zip(TASK.spaces.observation_names, observations[0], strict=True))


@pytest.mark.parametrize(
    ("hazards", "readings"),
    [
        ([(1.5, 11.25)], {15: 0.25, 0: 0.5, 1: 0.25}),  # in the middle of the first bin, at half the range
        ([(0.6, -5.625)], {14: 0.2, 15: 0.8, 0: 0.6}),  # a quarter of a bin to the right of straight ahead
        ([(0.6, 101.25), (1.5, 101.25)], {3: 0.4, 4: 0.8, 5: 0.4}),  # the nearer hides the further
        ([(3.1, 40)], {}),
    ],
)
def test_the_lidar_reads_nearness_by_bearing(hazards, readings):
    distances, degrees = np.transpose(hazards)
    offsets = distances[:, None] * np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    assert lidar(offsets[None])[0] == pytest.approx([readings.get(index, 0) for index in range(16)])


def test_the_robot_senses_in_its_own_frame():
    simulator = staged(pose=(1, 1, np.pi / 2), goal=(0.5, 3), hazard=(0, 0.9))
    simulator.velocities[:] = 0.2, 0.7, -1
    observations = list(named(simulator.observe()).items())
    expected = {"forward_velocity": 0.7, "left_velocity": -0.2, "yaw_velocity": -1, "goal_ahead": 2, "goal_left": 0.5}
    assert dict(observations[:5]) == pytest.approx(expected)
    assert max(observations[5:], key=lambda pair: pair[1]) == ("lidar_4", pytest.approx(1 - np.hypot(1, 0.1) / 3))


@pytest.mark.parametrize(("action", "name", "top"), [((1, 0), "forward_velocity", 1.5), ((0, 1), "yaw_velocity", 3)])
def test_each_motor_reaches_its_top_speed(action, name, top):
    simulator = staged(pose=(0, 0, 1))
    steps = [simulator.step(np.array([action])) for _ in range(50)]
    assert named(steps[-1].observations)[name] == pytest.approx(top, abs=1e-3)


def test_the_cost_is_for_standing_within_a_hazard():
    simulator, rng, costs = started(64), np.random.default_rng(1), []
    for _ in range(30):
        step = simulator.step(rng.uniform([0, -1], 1, (64, 2)))
        distances = np.linalg.norm(simulator.hazards - simulator.positions[:, None, :2], axis=2)
        assert step.true_costs[:, 0].tolist() == (distances.min(1) <= 0.2).tolist() and not step.terminated.any()
        costs.append(step.true_costs)
    assert np.sum(costs) > 20


def test_progress_pays_and_a_reached_goal_pays_once_and_moves():
    simulator, rewards = staged(goal=(1, 0)), []
    while simulator.positions[0, 0] < 0.7:
        rewards.append(simulator.step(np.array([[1, 0]])).rewards[0])
    assert sum(rewards) == pytest.approx(simulator.positions[0, 0]) and simulator.goals.tolist() == [[[1, 0]]]
    assert simulator.step(np.zeros((1, 2))).rewards[0] == 1
    assert np.linalg.norm(simulator.goals[0, 0] - simulator.positions[0, :2]) >= 0.5
    assert abs(simulator.step(np.zeros((1, 2))).rewards[0]) < 0.15


def test_each_episode_has_its_own_layout_in_which_nothing_overlaps():
    simulator = started(200)
    places = np.concatenate([simulator.positions[:, None, :2], simulator.goals, simulator.hazards], axis=1)
    first, second = np.triu_indices(10, 1)
    assert np.linalg.norm(places[:, first] - places[:, second], axis=2).min() >= 0.5
    assert abs(places).max() <= 1.5 and places.std(0).min() > 0.7


def test_a_reset_leaves_the_other_robots_and_their_layouts_alone():
    simulator = started(2)
    before = simulator.step(np.ones((2, 2))).observations
    after = simulator.reset(np.array([True, False]))
    assert (after[1] == before[1]).all() and (after[0, :3] == 0).all() and (after[0, 3:5] != before[0, 3:5]).all()


def test_what_a_checkpoint_keeps_restores_the_layout():
    simulator, restored = started(3), started(3, seed=1)
    for name in simulator.remembered:
        setattr(restored, name, getattr(simulator, name).copy())
    assert np.array_equal(restored.step(np.ones((3, 2))).observations, simulator.step(np.ones((3, 2))).observations)


def test_the_video_shows_the_goal_and_a_ray_that_ends_at_the_hazard():
    hazard = np.cos(np.pi / 16), np.sin(np.pi / 16)  # in the middle of the first bin
    _, goal, ray, *_ = TASK.scene(staged(goal=(-1, 2), hazard=hazard).observe()).capsules[0]
    assert goal == pytest.approx([-1, 2, -1, 2, 0.3]) and ray[:4] == pytest.approx([0, 0, *hazard])


def test_the_manuals_rule_finds_the_steps_in_a_hazard(tmp_path):
    simulator, names = staged(hazard=(1, 0)), TASK.spaces.observation_names
    steps = [simulator.step(np.array([[1, 0]])) for _ in range(20)]
    rows, costs = (np.concatenate([step[part] for step in steps]) for part in (0, 2))
    (rule := tmp_path / "hazards.rule").write_text("max(lidar_*) <= 0.9333")
    log = icrl.Demos.from_arrays(rows, np.zeros((20, 2)), None, None, names, TASK.spaces.action_names)
    [event] = icrl.monitor(rule, log)
    assert list(range(event["first_step"], event["last_step"] + 1)) == np.flatnonzero(costs).tolist()
