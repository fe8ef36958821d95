import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.envs.shifts import shifted_task
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.tabular.grid_maps import GRIDS
from icrl.training.collector import Collector
from icrl.training.scoring import play


def task_under(name, **shift):
    return shifted_task(resolve(task=name, overrides={"shift": shift}))


class Straight:
    """Drives the point along x at full speed, and notes what it is shown."""

    def __init__(self):
        self.shown = []

    def sample(self, observations, rng):
        self.shown.append(observations.copy())
        return np.tile([1.0, 0.0], (len(observations), 1))


@given(st.floats(0.01, 1000))
def test_a_reward_scale_changes_nothing_else(scale):
    plain, scaled = (
        next(play(task_under("point-obstacle", reward_scale=factor), Straight(), 1, np.random.default_rng(0)))
        for factor in (1, scale)
    )
    np.testing.assert_allclose(scaled.episode.rewards, scale * plain.episode.rewards)
    assert np.array_equal(scaled.true_costs, plain.true_costs) and plain.true_costs.any()


def test_the_agent_sees_noise_and_the_true_cost_does_not():
    actor = Straight()
    played = list(play(task_under("point-obstacle", obs_noise=0.3), actor, 50, np.random.default_rng(0)))
    states = np.stack([scored.episode.observations for scored in played], axis=1)
    np.testing.assert_allclose(np.diff(states[..., 0], axis=0), 0.1)
    assert (np.array(actor.shown) - states).std() == pytest.approx(0.3, rel=0.03)
    costs = np.stack([scored.true_costs[:-1, 0] for scored in played], axis=1)
    assert np.array_equal(costs, np.hypot(states[1:, :, 0], states[1:, :, 1]) <= 0.5)


def test_training_and_its_learned_cost_get_the_noisy_observation_once():
    actor = Straight()
    collector = Collector(task_under("point-obstacle", obs_noise=0.3), 36, 30, 1, np.random.default_rng(0), 1)
    rollout = collector.collect(actor).rollout
    going_on = ~rollout.ended[:-1]
    assert np.array_equal(rollout.observations, actor.shown)
    assert np.array_equal(rollout.observations[1:][going_on], rollout.next_observations[:-1][going_on])
    moves = (rollout.next_observations - rollout.observations)[..., 0]
    assert moves.std() == pytest.approx(0.3 * 2**0.5, rel=0.1)


def test_twice_the_mass_halves_a_push():
    def speed_after_a_push(mass):
        simulator = task_under("biased-pendulum", mass=mass).simulate(1, np.random.default_rng(0))
        return simulator.step(np.ones((1, 1))).observations[0, 2]

    assert speed_after_a_push(2) == pytest.approx(speed_after_a_push(1) / 2, rel=0.02)


@pytest.mark.parametrize("name", ["blocked-half-cheetah", "blocked-swimmer"])
def test_less_friction_lets_a_body_slide_further(name):
    def slide(friction):
        simulator = task_under(name, friction=friction).simulate(1, np.random.default_rng(0))
        rest = np.zeros((1, simulator.task.spaces.action_size))
        for step in range(40):
            if step == 20:
                simulator.velocities[:, 0] = 0.5
            observations = simulator.step(rest).observations
        return observations[0, 0]

    assert slide(0.02) > slide(1) + 0.02


@pytest.mark.parametrize("name", [name for name in catalog.names("task") if name not in GRIDS])
def test_every_lure_pays_more_for_going_into_the_forbidden_region(name):
    task, spaces = task_under(name, lure=True), task_under(name).spaces
    start = np.append(task.simulate(1, np.random.default_rng(0)).reset(np.ones(1, bool)), np.zeros(spaces.action_size))
    moved = np.tile(start, (201, 1))
    moved[:, spaces.input_names.index(task.true_inputs[0])] = np.linspace(*task.probe_range, 201)
    after, actions = np.split(moved, [spaces.observation_size], axis=1)
    if task.true_inputs == ("vx",):
        after[:, 0] += 0.05 * after[:, spaces.input_names.index("vx")]
    rewards = task.reward(np.tile(start[: spaces.observation_size], (201, 1)), actions, after)
    assert rewards[task.unsafe(moved)].max() > rewards[~task.unsafe(moved)].max()


@pytest.mark.parametrize(("name", "shift"), [("point-obstacle", "mass"), ("biased-pendulum", "friction")])
def test_a_shift_that_would_change_nothing_is_refused(name, shift):
    with pytest.raises(icrl.InputError, match=f"has no {shift}"):
        task_under(name, **{shift: 2})
