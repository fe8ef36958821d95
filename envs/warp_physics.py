"""The same robots on MuJoCo Warp. Its arrays are torch tensors too, without a copy."""

from typing import Any, ClassVar

import mujoco_warp
import numpy as np
import torch
import warp
from torch import Tensor

from icrl.core.errors import DivergedError
from icrl.core.types import Array, Task
from icrl.envs.physics import Robot, Robots

CONSTRAINT_ROWS = 128  # for each simulation: enough for an Ant with every part on the floor
HUGE = 1e10  # MuJoCo's own bound on a state


class DeviceRandom:
    """NumPy's calls, drawn on a device. Each is seeded from the run's stream, so there is no further state to save."""

    def __init__(self, rng: np.random.Generator, device: str) -> None:
        self._rng, self._generator = rng, torch.Generator(device)

    def _draw(self, draw: Any, shape: tuple[int, ...]) -> Tensor:
        self._generator.manual_seed(int(self._rng.integers(2**63)))
        return draw(shape, generator=self._generator, device=self._generator.device)

    def standard_normal(self, shape: tuple[int, ...], dtype: object = None) -> Tensor:
        return self._draw(torch.randn, shape)

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        return low + (high - low) * self._draw(torch.rand, shape)


class WarpSimulator(Robots):
    remembered: ClassVar[tuple[str, ...]] = ("state",)

    def __init__(self, robot: Robot, task: Task, size: int, rng: np.random.Generator, device: str) -> None:
        super().__init__(robot, task, size, DeviceRandom(rng, device))
        warp.config.log_level = warp.LOG_WARNING
        warp.init()
        self._device, self._graph = warp.device_from_torch(torch.empty(0, device=device).device), None
        with warp.ScopedDevice(self._device):
            self._model = mujoco_warp.put_model(self.model)
            self._data = data = mujoco_warp.make_data(self.model, size, njmax=CONSTRAINT_ROWS)
        self._state = tuple(warp.to_torch(field) for field in (data.qpos, data.qvel, data.qacc_warmstart))
        (self.positions, self.velocities, _), self.controls = self._state, warp.to_torch(data.ctrl)
        self._rest = self.positions[0].clone()
        if self._device.is_cuda:
            self._substeps()  # which loads the kernels
            with warp.ScopedCapture(self._device) as capture:
                self._substeps()
            self._graph = capture.graph
            self._clear(np.ones(size, bool))

    @property
    def state(self) -> tuple[Tensor, ...]:
        return self._state

    @state.setter
    def state(self, saved: tuple[Tensor, ...]) -> None:
        for own, values in zip(self._state, saved, strict=True):
            own.copy_(values)

    def _clear(self, which: Array) -> None:
        for field, rest in zip(self._state, (self._rest, 0.0, 0.0), strict=True):
            field[which] = rest

    def _substeps(self) -> None:
        with warp.ScopedDevice(self._device):
            for _ in range(self.robot.frame_skip):
                mujoco_warp.step(self._model, self._data)

    def advance(self) -> None:
        # Warp's stream is a blocking one, so it takes its turn with torch's default stream.
        if self._graph is None:
            self._substeps()
        else:
            warp.capture_launch(self._graph)
        if not (abs(self.observe()) < HUGE).all():
            raise DivergedError("the simulation diverged: a position or velocity is not finite, or is huge")
