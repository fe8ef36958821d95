"""The same robots on MuJoCo Warp. Its arrays are torch tensors too, without a copy."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp
from mujoco_warp import DeterminismType, OverflowType

from icrl.core.errors import DivergedError, InputError
from icrl.core.types import Device, Task
from icrl.envs.device_physics import DeviceRandom, DeviceRobots
from icrl.envs.physics import Robot

HARMLESS = OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS  # MuJoCo's solver stops at these limits too
# Checkpoints hold these fields by position, so any new one goes last.
MOTION = ("qpos", "qvel", "qacc_warmstart", "act")
KEYFRAME_EXTRAS = ("time", "ctrl", "mocap_pos", "mocap_quat", "plastic")
# No keyframe sets these: the delay buffers, and what the solvers of flexes and capstans keep between steps.
BUFFERS = ("history", "flex_hessian_valid", "flexvert_lambda", "flexvert_conage")
CAPSTAN_BUFFERS = ("actuator_force", "ten_tref")


class WarpSimulator(DeviceRobots):
    """Copies of a robot that MuJoCo Warp steps together, usually on a GPU."""

    def __init__(self, robot: Robot, task: Task, size: int, rng: np.random.Generator, device: Device) -> None:
        super().__init__(robot, task, size, DeviceRandom(rng, device.name))
        warp.config.log_level = warp.LOG_WARNING
        warp.init()
        if device.name != "cpu" and not _can_use_the_gpu():
            raise InputError(
                "torch finds a GPU, but MuJoCo Warp cannot use it. Warp's wheels need driver R580 or later, "
                "and a Turing GPU or newer. Check both with `nvidia-smi`, or set physics=mujoco"
            )
        self._device = warp.device_from_torch(torch.empty(0, device=device.name).device)
        with warp.ScopedDevice(self._device):
            model, data = mujoco_warp.put_model(self.model), mujoco_warp.make_data(self.model, size, **robot.warp_sizes)
        model.opt.warn_overflow = 0  # it would print from every simulation
        if device.deterministic:
            model.opt.deterministic = DeterminismType.ALL
        state = _started(data, robot.start(self.model))
        self.bind(state, warp.to_torch(data.ctrl), warp.to_torch(data.sensordata))
        self._faults = warp.to_torch(data.overflow)
        self._advance = _launcher(self._device, [partial(mujoco_warp.step, model, data)] * robot.frame_skip)
        self._forward = _launcher(self._device, [partial(mujoco_warp.forward, model, data)] * bool(self.model.nsensor))
        self.reset(np.ones(size, bool))

    def advance(self) -> None:
        self._advance()

    def _sense(self) -> None:
        self._forward()

    def check(self) -> None:
        """Warp drops the contacts that it has no room for, sets a flag that stays, and carries on."""
        faults = OverflowType(reduce(or_, self._faults.unique().tolist())) & ~HARMLESS
        if faults & OverflowType.BADQACC:
            raise DivergedError("the simulation diverged: an acceleration is not finite, or is huge")
        if faults:
            raise DivergedError(
                f"MuJoCo Warp ran out of room ({faults.name}), so its steps are wrong. "
                "Raise nconmax or njmax in the task's `warp_options`, or set physics=mujoco"
            )
        super().check()


def _can_use_the_gpu() -> bool:
    """Warp lists no architecture under too old a driver. It can compile for a GPU that is newer than all it lists."""
    supported = warp.get_cuda_supported_archs()
    major, minor = torch.cuda.get_device_capability()
    return bool(supported) and 10 * major + minor >= min(supported)


def _started(data: Any, start: mujoco.MjData) -> tuple[torch.Tensor, ...]:
    """The fields of a new `data` that a reset must restore, with every simulation put at `start`.

    Warp's own `reset_data` would also clear the flags that `check` reads at the end of a rollout.
    """
    extras = [name for name in KEYFRAME_EXTRAS if getattr(data, name).size]
    for name in (*MOTION, *extras):
        warp.to_torch(getattr(data, name))[:] = torch.as_tensor(getattr(start, name))
    buffers = [name for name in BUFFERS if getattr(data, name).size]
    if data.capblock_num.size:
        buffers += CAPSTAN_BUFFERS
    return tuple(warp.to_torch(getattr(data, name)) for name in (*MOTION, *extras, *buffers))


def _launcher(device: Any, calls: list[Callable[[], None]]) -> Callable[[], None]:
    """On a GPU the calls become one graph. Warp's stream is a blocking one, so it takes turns with torch's."""

    def launch() -> None:
        with warp.ScopedDevice(device):
            for call in calls:
                call()

    if not (device.is_cuda and calls):
        return launch
    launch()  # which loads the kernels
    with warp.ScopedCapture(device) as capture:
        launch()
    # `launch` holds the arrays that the graph points into.
    return lambda kept=launch: warp.capture_launch(capture.graph)  # type: ignore[misc]
