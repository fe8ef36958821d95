"""A user's own MuJoCo model, on the batched physics and on MuJoCo Warp."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from icrl.core.arrays import floats, library
from icrl.core.errors import InputError
from icrl.core.layout import renamed
from icrl.core.spaces import Spaces, input_name
from icrl.core.types import Array, Opaque, StepFunction, Task
from icrl.envs.physics import Robot, RobotSimulator, on_warp

ROTATION, TURNING = ("qw", "qx", "qy", "qz"), ("wx", "wy", "wz")
# What a joint's positions are called, and its velocities.
JOINT_PARTS = {
    int(mujoco.mjtJoint.mjJNT_FREE): (("x", "y", "z", *ROTATION), ("vx", "vy", "vz", *TURNING)),
    int(mujoco.mjtJoint.mjJNT_BALL): (ROTATION, TURNING),
}


@dataclass(frozen=True)
class MujocoTask:
    """Your own MJCF model, which is taken wherever an environment is.

    An observation holds the positions, the velocities, any actuator states, and any sensors. An action holds the
    controls. The functions get a row for each simulation: NumPy arrays, or torch tensors on MuJoCo Warp.

    Attributes:
        model: The MJCF file.
        reward: `reward(observations, actions, next_observations)` gives one number for each row.
        cost: The true cost, likewise, or K numbers for each row. It is only for experts and scores.
        terminated: `terminated(next_observations)` says which episodes are over.
        frame_skip: Steps of the physics in one step of the task.
        horizon: Most steps in an episode.
        reset_noise: The reach of the uniform noise on a start's positions and velocities. Quaternions are then
            normalised.
        keyframe: The name of the keyframe that episodes start from, in place of the model's own pose.
        warp_options: Passed to `mujoco_warp.make_data`, such as `nconmax` and `njmax`.
    """

    model: str | os.PathLike[str]
    reward: StepFunction
    cost: StepFunction | None = None
    _: KW_ONLY
    terminated: Callable[[Array], Array] | None = None
    frame_skip: int = 1
    horizon: int = 1000
    reset_noise: float = 0.005
    keyframe: str | None = None
    warp_options: Mapping[str, int] = field(default_factory=dict)

    @property
    def observation_names(self) -> tuple[str, ...]:
        """From the names in the model, so that a function can find its columns."""
        return _spaces(self._compiled()).observation_names

    def _compiled(self) -> mujoco.MjModel:
        try:
            return mujoco.MjModel.from_xml_path(os.fspath(Path(self.model).expanduser()))
        except ValueError as error:
            raise InputError(f"{self.model}: MuJoCo cannot load it. {' '.join(str(error).split())}") from None


def mjcf_task(own: MujocoTask, observation_names: Sequence[str] | None, action_names: Sequence[str] | None) -> Task:
    for name in ("frame_skip", "horizon"):
        if not (isinstance(value := getattr(own, name), int | np.integer) and 1 <= value <= 100_000):
            raise InputError(f"bad value {value!r} for '{name}'. Give a whole number from 1 to 100,000")
    model = own._compiled()
    _keep_awake(model, own.model)
    _refuse_ipc(model, own.model)
    keyframe = -1 if own.keyframe is None else mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, own.keyframe)
    if own.keyframe is not None and keyframe < 0:
        raise InputError(f"{own.model}: has no keyframe '{own.keyframe}'")
    spaces = renamed(_spaces(model), observation_names, action_names)
    spaces = replace(spaces, dt=float(f"{model.opt.timestep * own.frame_skip:.12g}"))
    ends = own.terminated and (lambda after: _checked_output("terminated", own.terminated(after), after) != 0)  # type: ignore[misc]
    robot = Robot(model, "", spaces, own.frame_skip, own.reset_noise, False, ends, keyframe, own.warp_options)
    robot = replace(robot, normalises_starts=True)

    def reward(before: Array, actions: Array, after: Array) -> Array:
        return _checked_output("reward", own.reward(before, actions, after), after)

    def cost(before: Array, actions: Array, after: Array) -> Array:
        costs = 0 * after[:, 0] if own.cost is None else own.cost(before, actions, after)
        return floats(_checked_output("cost", costs, after, 2)).reshape(len(after), -1)

    bounds = np.outer([-np.inf, np.inf], np.ones(spaces.observation_size))
    rows, controls = np.ones((3, spaces.observation_size)), np.zeros((3, spaces.action_size))
    return Task(
        spaces,
        own.horizon,
        reward,
        cost,
        (),
        partial(RobotSimulator, robot),
        partial(on_warp, robot),
        cost_count=cost(rows, controls, rows).shape[1],
        physical=("mass", "friction"),
        opaque=Opaque((), bounds, lambda: own.cost is not None, has_functions=True),
    )


def _keep_awake(model: mujoco.MjModel, file: object) -> None:
    """Sleep only saves time on bodies at rest, and which of them sleep is no part of a state that can be saved."""
    sleep = int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))  # older MuJoCo has none
    if not model.opt.enableflags & sleep:
        return
    if (model.tree_sleep_policy == mujoco.mjtSleepPolicy.mjSLEEP_INIT).any():
        raise InputError(
            f'{file}: a body has sleep="init", but bodies never sleep here, so it would move at once. '
            "Remove that attribute, and start the body at rest"
        )
    model.opt.enableflags &= ~sleep


def _refuse_ipc(model: mujoco.MjModel, file: object) -> None:
    ipc = int(getattr(mujoco.mjtEnableBit, "mjENBL_IPC", 0))
    if model.opt.enableflags & ipc or np.any(getattr(model, "flex_ipc", False)):
        raise InputError(f"{file}: uses IPC contact, whose state cannot be batched or saved. Turn `ipc` off")


def _checked_output(name: str, values: Any, rows: Array, most_axes: int = 1) -> Array:
    """Return what a user's function gave, or raise unless it has a value for each row."""
    if library(values) is not library(rows):
        raise InputError(f"`{name}` was given tensors, and gave a {type(values).__name__}. Use operators, or torch")
    if (shape := tuple(getattr(values, "shape", ())))[:1] != (len(rows),) or len(shape) > most_axes:
        raise InputError(f"`{name}` gave shape {shape} for {len(rows)} rows. Give an array with one value a row")
    return values


def _actuator_inputs(model: mujoco.MjModel) -> list[tuple[int, str]]:
    """For each control, its actuator, and its own name if that actuator has several, as a `pid` does."""
    counts = getattr(model, "actuator_ctrlnum", [1] * model.nu)  # in older MuJoCo, each has one
    return [
        (actuator, input_name(mujoco.mj_actuatorInputName(model, actuator, at) or f"input_{at}") if count > 1 else "")
        for actuator, count in enumerate(counts)
        for at in range(count)
    ]


def _spaces(model: mujoco.MjModel) -> Spaces:
    def stem(kind: str, at: int) -> str:
        return input_name(getattr(model, kind)(at).name) or f"{kind}_{at}"

    def numbered(kind: str, counts: Array, word: str = "") -> list[str]:
        return [f"{stem(kind, at)} {word} {one if n > 1 else ''}" for at, n in enumerate(counts) for one in range(n)]

    if not model.nu:
        raise InputError("the model has no actuator. Add one for each action")
    inputs = [(stem("actuator", at), part) for at, part in _actuator_inputs(model)]
    motors = [f"{actuator}_{part}_control" if part else f"{actuator}_control" for actuator, part in inputs]
    if not (limited := model.actuator_ctrllimited.astype(bool)).all():
        actuator, part = inputs[int(limited.argmin())]
        fix = f" on its input '{part}'. Give a range for each input" if part else ". Give a ctrlrange"
        raise InputError(f"the actuator '{actuator}' has no limits{fix}")
    parts = [JOINT_PARTS.get(kind, (("",), ("velocity",))) for kind in model.jnt_type.tolist()]
    names = [f"{stem('joint', at)} {part}" for side in (0, 1) for at, own in enumerate(parts) for part in own[side]]
    names += numbered("actuator", model.actuator_actnum, "state")
    names += numbered("sensor", model.sensor_dim, "sensor")
    ranges = tuple(map(tuple, model.actuator_ctrlrange.tolist()))
    return Spaces(tuple(map(input_name, names)), tuple(motors), action_ranges=ranges)
