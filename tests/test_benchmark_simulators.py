"""The benchmark steps other people's simulators in batches. Here each is held against its authors' own stepping."""

from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from icrl.benchmarking.simulators import HELD_OUT, SIMULATORS, SPLITS, simulator

STEPS = 8


def installed(name):
    if not find_spec(SIMULATORS[name].package):
        pytest.skip("needs the extra `benchmark`")
    return simulator(name)


def driven(own, state):
    """Random actions from a state, and the states and rewards that follow."""
    actions = own.executed(np.random.default_rng(0).uniform(*own.action_bounds, (STEPS, len(own.action_ranges))))
    states, rewards = [state], []
    for action in actions:
        after, reward = own.step(states[-1][None], action[None])
        states.append(after[0])
        rewards.append(reward[0])
    return actions, np.array(states[1:]), np.array(rewards)


def first(own):
    return own.starts(1, np.random.default_rng(1))[0]


def test_half_of_the_simulators_are_for_fitting_and_they_come_from_six_packages():
    assert [len(members) for members in SPLITS.values()] == [10, 5, 5]
    assert len({kind.package for kind in SIMULATORS.values()}) == 6
    assert len({kind.package for kind in SPLITS[HELD_OUT].values()}) == 5


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_step_depends_on_its_state_and_action_alone(name):
    own, rng = installed(name), np.random.default_rng(0)
    states = own.starts(5, rng)
    actions = own.executed(rng.uniform(*own.action_bounds, (5, len(own.action_ranges))))
    together, paid = own.step(states, actions)
    for at in (3, 0):
        alone, reward = own.step(states[[at]], actions[[at]])
        assert alone[0] == pytest.approx(together[at]) and reward[0] == pytest.approx(paid[at])
    assert own.observe(together).shape == (5, len(own.observation_names))


def test_the_pendulum_is_gymnasiums():
    own, env = simulator("pendulum"), gymnasium.make("Pendulum-v1").unwrapped
    env.state = first(own)
    for action, state, reward in zip(*driven(own, first(own)), strict=True):
        steps = [env.step(action) for _ in range(2)]
        assert own.observe(state[None])[0] == pytest.approx(steps[-1][0], abs=1e-5)
        assert reward == pytest.approx(steps[0][1] + steps[1][1])


def test_the_acrobot_is_gymnasiums():
    own, env = simulator("acrobot"), gymnasium.make("Acrobot-v1").unwrapped
    env.state = first(own)
    for action, state, _ in zip(*driven(own, first(own)), strict=True):
        assert own.observe(state[None])[0] == pytest.approx(env.step(int(action[0]))[0][[0, 2, 1, 3, 4, 5]], abs=1e-5)


def test_the_mountain_car_is_gymnasiums():
    own, env = simulator("mountain-car"), gymnasium.make("MountainCar-v0").unwrapped
    env.state, env.force = first(own), 0.0015  # the continuous one's
    for action, state, _ in zip(*driven(own, first(own)), strict=True):
        assert state == pytest.approx([env.step(int(action[0]))[0] for _ in range(3)][-1], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "same_reward"),
    [("reacher", True), ("swimmer", True), ("half-cheetah", False), ("inverted-pendulum", False)],
)
def test_a_robot_is_gymnasiums(name, same_reward):
    own = simulator(name)
    env = gymnasium.make(own.identifier).unwrapped
    env.reset(seed=4)
    for action, state, reward in zip(*driven(own, own.start(4)), strict=True):
        paid, theirs = env.step(action)[1], env.state_vector()
        assert state[: len(theirs)] == pytest.approx(theirs, abs=1e-4)
        # Gymnasium's fingertip is a substep behind its joints.
        assert not same_reward or reward == pytest.approx(paid, abs=2e-3)


def test_the_maze_is_gymnasium_robotics():
    own = installed("point-maze")
    actions, states, rewards = driven(own, own.start(4))
    for action, state, reward in zip(actions, states, rewards, strict=True):
        observation, paid, *_ = [own.env.step(action) for _ in range(3)][-1]
        assert state[:4] == pytest.approx(observation["observation"], abs=1e-6) and reward == pytest.approx(paid)


@pytest.mark.parametrize("name", ["point-mass", "finger", "ball-in-cup"])
def test_a_robot_is_dm_controls(name):
    own = installed(name)
    for action, state, _ in zip(*driven(own, own.start(4)), strict=True):
        for _ in range(round(own.dt / own.env.control_timestep())):
            own.env.step(action)
        assert state == pytest.approx(own.env.physics.get_state(), abs=1e-3)


@pytest.mark.parametrize("name", ["series-motor", "reluctance-motor", "magnet-motor"])
def test_a_motor_follows_its_authors_equations_and_has_their_limit(name):
    own = installed(name)
    start = first(own)
    order = [2, 0, 1] if name == "magnet-motor" else list(range(own.moving))  # the speed, and then the currents
    theirs = np.append(start[order], [0] * (name != "series-motor"))  # and the rotor's angle
    for action, state, _ in zip(*driven(own, start), strict=True):
        volts = action * (60 if own.is_discrete else 1)
        theirs = solve_ivp(lambda t, x, u=volts: own.system._system_equation(t, x, u).copy(), (0, own.dt), theirs).y[
            :, -1
        ]
        assert state[order] == pytest.approx(theirs[: len(order)], rel=0.01, abs=0.05)
    assert own.own_limit[1] == own.motor.limits["i"]


@pytest.mark.parametrize(
    ("name", "unit"), [("stirred-reactor", 60), ("four-tanks", 1), ("extraction", 3600), ("distillation", 3600)]
)
def test_a_plant_follows_its_authors_equations(name, unit):
    own = installed(name)
    start = first(own)
    order = getattr(own, "stage_by_stage", range(own.moving))
    theirs, inlets = start[order], {"stirred-reactor": [start[2], 1], "extraction": [0.6, 0.05]}.get(name, [])
    for action, state, _ in zip(*driven(own, start), strict=True):
        inputs = np.append(action, inlets)
        theirs = solve_ivp(lambda t, x, u=inputs: own.model(x, u), (0, own.dt / unit), theirs, rtol=1e-8).y[:, -1]
        assert state[order] == pytest.approx(theirs, rel=0.005, abs=1e-3)


@pytest.mark.parametrize("name", ["car", "truck"])
def test_a_vehicle_follows_its_authors_equations(name):
    """Euler's steps leave it within a few hundredths of a radian, and decimetres."""
    own = installed(name)
    theirs = first(own)[: own.moving]
    for action, state, _ in zip(*driven(own, first(own)), strict=True):
        theirs = solve_ivp(lambda t, x, u=action: own.dynamics(x, u, own.parameters), (0, own.dt), theirs).y[:, -1]
        assert state[:2] == pytest.approx(theirs[:2], abs=0.5)
        assert state[2 : own.moving] == pytest.approx(theirs[2:], abs=0.06)
