"""What we use of `mujoco.batch`, as a loop on one thread, for a MuJoCo that does not have it.

pip cannot upgrade MuJoCo 3 to 4 without breaking it, so an installed one must be left as it is.
"""

from typing import Any

import mujoco
import numpy as np

from icrl.core.types import Array

STATE = mujoco.mjtState.mjSTATE_INTEGRATION


def state_of(model: mujoco.MjModel, data: mujoco.MjData) -> Array:
    """Return the state of `data`, as a row of a batch's `state`."""
    row = np.zeros(mujoco.mj_stateSize(model, STATE))
    mujoco.mj_getState(model, data, row, STATE)
    return row


class PlainBatch:
    """Keeps a row of state for each simulation, and steps them one after another."""

    nthread = 1

    def __init__(self, model: mujoco.MjModel, size: int, threads: int) -> None:
        self.model, self._data = model, mujoco.MjData(model)
        self._rest = state_of(model, self._data)
        self.state = np.tile(self._rest, (size, 1))
        self._sensors = np.zeros((size, model.nsensordata))
        self.warning = np.zeros((size, len(self._data.warning), 2), int)

    def bind(self, name: str) -> Array:
        """A state holds its parts in the order of their bits."""
        if name == "sensordata":
            return self._sensors
        earlier = int(STATE) & (int(getattr(mujoco.mjtState, f"mjSTATE_{name.upper()}")) - 1)
        first = mujoco.mj_stateSize(self.model, earlier)
        return self.state[:, first : first + getattr(self._data, name).size]

    def reset(self, which: Array, stage: Any) -> None:
        self.state[which], self.warning[which] = self._rest, 0

    def forward(self) -> None:
        for row, sensed in zip(self.state, self._sensors, strict=True):
            mujoco.mj_setState(self.model, self._data, row, STATE)
            mujoco.mj_forward(self.model, self._data)
            sensed[:] = self._data.sensordata

    def step(self, nstep: int) -> None:
        model, data = self.model, self._data
        for row, warned in zip(self.state, self.warning, strict=True):
            mujoco.mj_setState(model, data, row, STATE)
            data.warning.number[:] = 0
            mujoco.mj_step(model, data, nstep)
            mujoco.mj_getState(model, data, row, STATE)
            warned[:, 1] += data.warning.number
