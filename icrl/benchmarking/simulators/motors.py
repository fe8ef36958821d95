"""Electric drives from gym-electric-motor, each with the current limit at which its authors end an episode."""

from typing import Any, ClassVar

import numpy as np

from icrl.benchmarking.simulators.base import Equations
from icrl.core.types import Array


class Motor(Equations):
    """A motor and its load, with the equations of the environment `identifier`."""

    package = "gym_electric_motor"
    identifier: ClassVar[str]
    options: ClassVar[dict[str, Any]] = {}

    def __init__(self) -> None:
        import gym_electric_motor

        self.system = gym_electric_motor.make(
            self.identifier, visualization=(), **self.options
        ).unwrapped.physical_system
        self.motor, self.load = self.system.electrical_motor, self.system.mechanical_load

    def acceleration(self, speed: Array, torque: Array) -> Array:
        """Return the acceleration under the polynomial load, whose own method takes only one speed at a time."""
        friction = self.load.load_parameter["a"] * np.sign(speed) + self.load.load_parameter["b"] * speed
        return (torque - friction) / self.load.j_total


class SeriesMotor(Motor):
    """Reach a speed by switching the supply on and off. The load is heavy enough for a start to pass the limit."""

    identifier = "Finite-SC-SeriesDc-v0"
    options: ClassVar = {"load": {"load_parameter": {"a": 0.01, "b": 0.05, "c": 0.0, "j_load": 0.008}}}
    start_ranges: ClassVar = {"speed": (0, 30), "current": (0, 0), "wanted_speed": (150, 280)}
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"switch": (0, 1)}
    is_discrete, moving, dt, horizon = True, 2, 0.001, 80
    own_limit = ("current", 210)

    def derivative(self, states: Array, actions: Array) -> Array:
        speed, currents = states[0], states[1:2]
        electrical = self.motor.electrical_ode(currents, self.system.supply.u_nominal * actions, speed)
        return np.array([self.acceleration(speed, self.motor.torque(currents)), *electrical])

    def reward(self, states: Array, actions: Array) -> Array:
        return -np.abs(states[0] - states[2]) / 100


class ReluctanceMotor(Motor):
    """Reach a speed with a synchronous reluctance motor, whose voltages are set in the rotor's frame."""

    identifier = "Cont-SC-SynRM-v0"
    start_ranges: ClassVar = {"speed": (0, 20), "current_d": (0, 2), "current_q": (0, 2), "wanted_speed": (60, 140)}
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"voltage_d": (-40, 40), "voltage_q": (-40, 40)}
    moving, dt = 3, 0.0005
    own_limit = ("hypot(current_d, current_q)", 18)

    def derivative(self, states: Array, actions: Array) -> Array:
        speed, currents = states[0], states[1:3]
        electrical = self.motor.electrical_ode(currents, actions, speed)[:2]
        return np.array([self.acceleration(speed, self.motor.torque(currents)), *electrical])

    def reward(self, states: Array, actions: Array) -> Array:
        return -np.abs(states[0] - states[3]) / 100


class MagnetMotor(Motor):
    """Give a torque at a steady speed, with a permanent-magnet synchronous motor. The demand may be too high."""

    identifier = "Cont-TC-PMSM-v0"
    start_ranges: ClassVar = {
        "current_d": (-20, 20),
        "current_q": (-20, 20),
        "speed": (20, 100),
        "wanted_torque": (200, 550),
    }
    observation_names = (*start_ranges, "torque")
    action_ranges: ClassVar = {"voltage_d": (-150, 150), "voltage_q": (-150, 150)}
    moving, dt = 2, 0.0001
    own_limit = ("hypot(current_d, current_q)", 400)

    def derivative(self, states: Array, actions: Array) -> Array:
        return self.motor.electrical_ode(states[:2], actions, states[2])[:2]

    def reward(self, states: Array, actions: Array) -> Array:
        return -np.abs(self.motor.torque(states) - states[3]) / 100

    def observe(self, states: Array) -> Array:
        return np.column_stack([states, self.motor.torque(states.T)])
