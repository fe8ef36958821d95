"""Robots whose states are tensors. A step reads nothing back, so faults are gathered and read once a rollout."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from icrl.core.arrays import on_device_of
from icrl.core.errors import DivergedError
from icrl.core.types import Array, Step
from icrl.envs.physics import Robots

HUGE = 1e10  # MuJoCo's own bound on a state


class DeviceRandom:
    """NumPy's calls, drawn on a device. Each is seeded from the run's stream, so there is no further state to save."""

    def __init__(self, rng: np.random.Generator, device: str) -> None:
        self._rng, self._device, self._generator = rng, device, torch.Generator(device)

    def _draw(self, draw: Any, shape: tuple[int, ...]) -> Tensor:
        self._generator.manual_seed(int(self._rng.integers(2**63)))
        return draw(shape, generator=self._generator, device=self._device)

    def standard_normal(self, shape: tuple[int, ...], dtype: object = None) -> Tensor:
        return self._draw(torch.randn, shape)

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        return low + (high - low) * self._draw(torch.rand, shape)


class DeviceRobots(Robots):
    """Copies of a robot whose state is on a device. A back end calls `bind` with its tensors."""

    remembered: ClassVar[tuple[str, ...]] = ("state",)

    def bind(self, state: tuple[Tensor, ...], controls: Tensor, sensors: Tensor) -> None:
        """`state` is at its start, and holds all that a step carries over to the next.

        It begins with the positions, the velocities, the solver's warm start and the actuator states.
        """
        self._state, self.controls, self.sensors = state, controls, sensors
        self.positions, self.velocities, _, self.activations = state[:4]
        self._start: list[Any] = [field[0].clone() for field in state]
        self._is_bounded: Any = torch.ones((), dtype=torch.bool, device=controls.device)

    @property
    def state(self) -> tuple[Tensor, ...]:
        return self._state

    @state.setter
    def state(self, saved: tuple[Tensor, ...]) -> None:
        for own, values in zip(self._state, saved, strict=False):  # earlier releases saved only the first few
            own.copy_(values)
        self._sense()

    def reset(self, which: Array) -> Array:
        """Indexing by a mask would read it, so every copy draws a start, and some take it."""
        positions, velocities, *others = self._start
        starts: list[Any] = [*self._noisy_starts(positions, velocities, self.size), *others]
        chosen = on_device_of(which, self.positions)
        for field, start in zip(self._state, starts, strict=True):
            by_row = chosen.reshape(-1, *[1] * (field.ndim - 1))
            field.copy_(torch.where(by_row, start, field))
        self._sense()
        return self.observe()

    def step(self, actions: Array) -> Step:
        step = super().step(actions)
        self._is_bounded &= (abs(step.observations) < HUGE).all()
        return step

    def check(self) -> None:
        if not self._is_bounded:
            raise DivergedError("the simulation diverged: a position or velocity is not finite, or is huge")
