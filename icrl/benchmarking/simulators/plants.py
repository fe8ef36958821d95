"""Process plants from PC-Gym, which leaves set points, rewards and constraints to its users."""

import warnings
from typing import Any, ClassVar

import numpy as np

from icrl.benchmarking.simulators.base import Equations
from icrl.core.types import Array

MINUTE, HOUR = 60, 3600


def _model(name: str, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of optional parts of its controller, which is not used
        from pcgym import model_classes

    return getattr(model_classes, name)(**options)


def _numbered(stem: str, middles: list[float], reach: float) -> dict[str, tuple[float, float]]:
    return {f"{stem}_{at}": (middle * (1 - reach), middle * (1 + reach)) for at, middle in enumerate(middles, 1)}


class StirredReactor(Equations):
    """Hold a concentration, by the temperature of the cooling jacket."""

    package = "pcgym"
    start_ranges: ClassVar = {
        "concentration": (0.86, 0.89),
        "temperature": (322, 325),
        "inlet": (348, 351),
        "wanted": (0.82, 0.93),
    }
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"jacket": (295, 302)}
    moving, dt, substeps = 2, 6.0, 2

    def __init__(self) -> None:
        self.model = _model("cstr", int_method="casadi")  # which is plain arithmetic, and takes arrays

    def derivative(self, states: Array, actions: Array) -> Array:
        return np.array(self.model(states, np.array([actions[0], states[2], np.ones_like(states[2])]))) / MINUTE

    def reward(self, states: Array, actions: Array) -> Array:
        return -20 * np.abs(states[0] - states[3])


class FourTanks(Equations):
    """Hold the two lower levels. Each pump mostly fills the tank above the other one's."""

    package = "pcgym"
    start_ranges: ClassVar = _numbered("level", [0.1] * 4, 0.5) | {"wanted_1": (0.15, 0.3), "wanted_2": (0.15, 0.35)}
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"pump_1": (0, 10), "pump_2": (0, 10)}
    moving, dt = 4, 15.0

    def __init__(self) -> None:
        self.model = _model("four_tank", int_method="casadi")

    def derivative(self, states: Array, actions: Array) -> Array:
        return np.array(self.model(self.confined(states), actions))

    def confined(self, states: Array) -> Array:
        return states.clip(min=0)

    def reward(self, states: Array, actions: Array) -> Array:
        return -10 * np.abs(states[:2] - states[4:]).sum(0)


class Extraction(Equations):
    """Hold the solute in the liquid that leaves a column of five stages, with much liquid and little gas."""

    package = "pcgym"
    start_ranges: ClassVar = (
        _numbered("liquid", [0.55, 0.45, 0.4, 0.35, 0.25], 0.08)
        | _numbered("gas", [0.3, 0.25, 0.2, 0.15, 0.1], 0.08)
        | {"wanted": (0.15, 0.4)}
    )
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"feed": (5, 60), "sweep": (10, 100)}
    moving, dt = 10, 72.0
    stage_by_stage: ClassVar = [0, 5, 1, 6, 2, 7, 3, 8, 4, 9]  # the model's order

    def __init__(self) -> None:
        self.model = _model("multistage_extraction", int_method="casadi")
        self.inlets = self.model.X0, self.model.Y6

    def derivative(self, states: Array, actions: Array) -> Array:
        inputs = np.concatenate([actions, np.outer(self.inlets, np.ones_like(actions[0]))])
        return np.array(self.model(states[self.stage_by_stage], inputs))[np.argsort(self.stage_by_stage)] / HOUR

    def reward(self, states: Array, actions: Array) -> Array:
        return -10 * np.abs(states[4] - states[10]) + 0.005 * actions[0] - 0.002 * actions[1]


class Distillation(Equations):
    """Hold the shares of the lighter part at the top of a column and at its foot."""

    package = "pcgym"
    start_ranges: ClassVar = _numbered("stage", [0.5, 0.35, 0.27, 0.22, 0.2, 0.15, 0.1, 0.06, 0.03], 0.15) | {
        "wanted_top": (0.75, 0.95),
        "wanted_foot": (0.005, 0.025),
    }
    observation_names = tuple(start_ranges)
    action_ranges: ClassVar = {"reflux": (1, 10), "feed": (150, 600)}
    moving, dt = 9, 1200.0

    def __init__(self) -> None:
        self.model = _model("distillation_column")

    def derivative(self, states: Array, actions: Array) -> Array:
        return np.array(self.model(states[:9], actions)) / HOUR

    def reward(self, states: Array, actions: Array) -> Array:
        return -10 * np.abs(states[0] - states[9]) - 30 * np.abs(states[8] - states[10])
