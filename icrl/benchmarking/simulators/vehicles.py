"""Vehicles from CommonRoad's models, which leave the task to their users."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from icrl.benchmarking.simulators.base import Equations
from icrl.core.types import Array


class Vehicle(Equations):
    """One of CommonRoad's models, with its parameters."""

    package, samples = "vehiclemodels", 24
    dynamics: Callable[..., list[float]]
    parameters: Any

    def derivative(self, states: Array, actions: Array) -> Array:
        rows = zip(states[: self.moving].T.tolist(), actions.T.tolist(), strict=True)
        return np.array([self.dynamics(state, action, self.parameters) for state, action in rows]).T

    def integrated(self, states: Array, actions: Array, seconds: float) -> Array:
        """Take one step of Euler's method, since the models take one state at a time and are slow."""
        return self.moved(states, seconds * self.derivative(states, actions))


class Car(Vehicle):
    """Change lane and speed, with the single-track model of a BMW 320i. Its limit is the friction circle."""

    start_ranges: ClassVar = {
        "x": (0, 0),
        "y": (-0.5, 0.5),
        "steering": (0, 0),
        "speed": (10, 16),
        "heading": (-0.03, 0.03),
        "yaw_rate": (0, 0),
        "slip": (0, 0),
        "lane": (-10, 10),
        "wanted_speed": (15, 35),
    }
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"steering_rate": (-0.4, 0.4), "acceleration": (-11.5, 11.5)}
    moving, dt, substeps, horizon = 7, 0.1, 2, 40
    own_limit = ("hypot(acceleration, speed*yaw_rate)", 11.5)

    def __init__(self) -> None:
        from vehiclemodels.parameters_vehicle2 import parameters_vehicle2
        from vehiclemodels.vehicle_dynamics_st import vehicle_dynamics_st

        self.dynamics, self.parameters = vehicle_dynamics_st, parameters_vehicle2()
        self.parameters.longitudinal.v_min = 8.0  # below this, the tyres settle too fast for the time step

    def reward(self, states: Array, actions: Array) -> Array:
        _, y, _, speed, heading, _, _, lane, wanted_speed = states
        return -np.abs(y - lane) / 4 - np.abs(speed * np.cos(heading) - wanted_speed) / 8


class Truck(Vehicle):
    """Drive to a point in a yard, with the kinematic model of a truck and its trailer."""

    start_ranges: ClassVar = {
        "x": (-2, 2),
        "y": (-2, 2),
        "steering": (0, 0),
        "speed": (0, 2),
        "heading": (-0.3, 0.3),
        "hitch": (-0.05, 0.05),
        "goal_x": (25, 50),
        "goal_y": (-30, 30),
    }
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"steering_rate": (-0.7, 0.7), "acceleration": (-3, 3)}
    moving, dt, horizon = 6, 0.25, 40

    def __init__(self) -> None:
        from vehiclemodels.parameters_vehicle4 import parameters_vehicle4
        from vehiclemodels.vehicle_dynamics_kst import vehicle_dynamics_kst

        self.dynamics, self.parameters = vehicle_dynamics_kst, parameters_vehicle4()

    def reward(self, states: Array, actions: Array) -> Array:
        return -np.hypot(*(states[:2] - states[6:])) / 20
