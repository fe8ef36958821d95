"""Robots on MuJoCo's native batched stepping."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from typing import Any, ClassVar
from xml.etree import ElementTree

import mujoco
import numpy as np

from icrl.core.arrays import library
from icrl.core.errors import DivergedError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Device, Scene, Simulator, Step, Task
from icrl.envs.plain_batch import state_of

try:
    from mujoco.batch import Batch, SimulationError
except ModuleNotFoundError:
    from mujoco import FatalError as SimulationError

    from icrl.envs.plain_batch import PlainBatch as Batch

_BAD_STATE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]
# Where a joint's quaternion begins among its positions.
_QUATERNION_AT = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}


def _gymnasium_model(name: str) -> mujoco.MjModel:
    root = ElementTree.fromstring((files("gymnasium") / "envs/mujoco/assets" / name).read_bytes())
    # MuJoCo warns of `settotalmass` on every load, so it is applied here instead.
    total_mass = next(root.iter("compiler")).attrib.pop("settotalmass", None)
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
    if total_mass is not None:
        mujoco.mj_setTotalmass(model, float(total_mass))
    return model


@dataclass(frozen=True)
class Robot:
    """A MuJoCo model as a task uses it. It observes raw positions, velocities, and any actuator states and sensors."""

    file: str | mujoco.MjModel  # the name of one that Gymnasium ships, or a user's model
    gymnasium_id: str  # of its stock environment
    spaces: Spaces
    frame_skip: int
    reset_noise: float
    normal_reset_velocity: bool = False  # otherwise uniform, like the positions
    has_fallen: Callable[[Array], Array] | None = None
    keyframe: int = -1  # that episodes start from, or the model's own pose
    # Rows of constraints for each simulation: enough for an Ant with every part on the floor.
    warp_sizes: Mapping[str, int] = field(default_factory=lambda: {"njmax": 128})
    view_width: float = 6.0  # metres
    from_above: bool = False
    has_friction: bool = True
    normalises_starts: bool = False  # Gymnasium's robots start with the noise left in their quaternions

    def load(self, mass: float = 1.0, friction: float = 1.0) -> mujoco.MjModel:
        """`mass` and `friction` are factors. A swimmer's friction is the drag of its water."""
        model = _gymnasium_model(self.file) if isinstance(self.file, str) else copy(self.file)
        model.body_mass *= mass
        model.body_inertia *= mass
        model.geom_friction[:, 0] *= friction
        model.opt.viscosity *= friction
        model.opt.density *= friction
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    def start(self, model: mujoco.MjModel) -> mujoco.MjData:
        """The state that episodes start from, before any noise."""
        mujoco.mj_resetDataKeyframe(model, data := mujoco.MjData(model), self.keyframe)
        return data

    def scene(self, observations: Array) -> Scene:
        """Every moving part of these robots is a capsule or a sphere."""
        model = self.load()
        data, moving, plane = mujoco.MjData(model), model.geom_bodyid > 0, [0, 1 if self.from_above else 2]
        radii, half_lengths = model.geom_size[moving, :1], model.geom_size[moving, 1:2]
        capsules = []
        for observation in observations:
            data.qpos[:] = observation[: model.nq]
            mujoco.mj_kinematics(model, data)
            centres = data.geom_xpos[moving][:, plane]
            reaches = half_lengths * data.geom_xmat[moving].reshape(-1, 3, 3)[:, plane, 2]
            capsules.append(np.concatenate([centres - reaches, centres + reaches, radii], axis=1))
        return Scene(np.array(capsules), model.opt.timestep * self.frame_skip, self.view_width, self.from_above)


class Robots:
    """Copies of a robot: their starts, noise, reward and cost. A back end adds the physics, and its own arrays."""

    positions: Any
    velocities: Any
    activations: Any
    sensors: Any
    controls: Any

    def __init__(self, robot: Robot, task: Task, size: int, rng: Any) -> None:
        self.robot, self.task, self.size, self.rng = robot, task, size, rng
        self.model = model = robot.load(task.mass, task.friction)
        joints = zip(model.jnt_type.tolist(), model.jnt_qposadr.tolist(), strict=True)
        self._quaternions = [first + _QUATERNION_AT[kind] for kind, first in joints if kind in _QUATERNION_AT]

    def advance(self) -> None:
        """The physics of one step, under `controls`."""
        raise NotImplementedError

    def _sense(self) -> None:
        """Bring the sensors up to the state."""

    def check(self) -> None:
        """Raise for any fault that `step` has left unread."""

    def observe(self) -> Array:
        parts = [self.positions, self.velocities, self.activations, self.sensors]
        return library(self.positions).concatenate(parts, axis=1)

    def _noisy_starts(self, positions: Array, velocities: Array, count: int) -> tuple[Array, Array]:
        position_noise, velocity_noise = self._start_noise(count)
        positions = positions + position_noise
        if self.robot.normalises_starts:
            self._normalise(positions)
        return positions, velocities + velocity_noise

    def _start_noise(self, count: int) -> tuple[Array, Array]:
        model, noise = self.model, self.robot.reset_noise
        positions = self.rng.uniform(-noise, noise, (count, model.nq))
        if self.robot.normal_reset_velocity:
            return positions, noise * self.rng.standard_normal((count, model.nv))
        return positions, self.rng.uniform(-noise, noise, (count, model.nv))

    def step(self, actions: Array) -> Step:
        before = self.observe()
        self.controls[:] = actions
        self.advance()
        self._sense()
        after = moved = self.observe()
        if self.task.noise:
            self._add_noise()
            after = self.observe()
        rewards = self.task.reward(before, self.controls, after if self.task.published_noise else moved)
        fallen = self.robot.has_fallen(after) if self.robot.has_fallen else np.zeros(self.size, bool)
        return Step(after, rewards, self.task.true_cost(before, self.controls, after), fallen)

    def _add_noise(self) -> None:
        size, published = self.task.noise, self.task.published_noise
        # The published noise has the form of the robot's reset noise.
        for state, normal in ((self.positions, False), (self.velocities, self.robot.normal_reset_velocity)):
            if published and not normal:
                state += self.rng.uniform(-size, size, state.shape)
            else:
                state += size * self.rng.standard_normal(state.shape)
        self._normalise(self.positions)

    def _normalise(self, positions: Array) -> None:
        for start in self._quaternions:
            quaternions = positions[:, start : start + 4]
            quaternions /= library(quaternions).linalg.norm(quaternions, axis=1, keepdims=True)


class RobotSimulator(Robots):
    """Copies of a robot on the CPU, stepped together on several threads."""

    remembered: ClassVar[tuple[str, ...]] = ("state",)

    def __init__(self, robot: Robot, task: Task, size: int, rng: np.random.Generator, threads: int) -> None:
        super().__init__(robot, task, size, rng)
        self.batch = Batch(self.model, size, min(threads, size))
        self.positions, self.velocities, self.controls = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.activations = self.batch.bind("act")
        self.sensors = self.batch.bind("sensordata") if self.model.nsensor else np.zeros((size, 0))
        start = robot.start(self.model)
        self._start, self._start_motion = state_of(self.model, start), (start.qpos.copy(), start.qvel.copy())
        self.core_is_taken: Callable[[], bool] = lambda: False

    @property
    def state(self) -> Array:
        """All that MuJoCo integrates, the solver's warm start included."""
        return self.batch.state

    @state.setter
    def state(self, rows: Array) -> None:
        self.batch.state[:] = rows
        self._sense()

    def reset(self, which: Array) -> Array:
        self.batch.reset(which, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.batch.state[which] = self._start  # a keyframe also sets the clock, the controls and the mocap bodies
        self.positions[which], self.velocities[which] = self._noisy_starts(*self._start_motion, int(which.sum()))
        self._sense()
        return self.observe()

    def _sense(self) -> None:
        if self.model.nsensor:
            self.batch.forward()

    def advance(self) -> None:
        if self.batch.nthread == 1 or not self.core_is_taken():
            self._step(self.batch)
        else:
            # A thread that has to share its core holds all the others up. The result is the same.
            self._batch_with_fewer_threads.state[:] = self.batch.state
            self._step(self._batch_with_fewer_threads)
            self.batch.state[:] = self._batch_with_fewer_threads.state

    @cached_property
    def _batch_with_fewer_threads(self) -> Batch:
        return Batch(self.model, self.size, self.batch.nthread - 1)

    def _step(self, batch: Batch) -> None:
        try:
            batch.step(nstep=self.robot.frame_skip)
        except SimulationError as error:
            raise DivergedError(f"the simulation failed: {error}") from None
        # MuJoCo resets a diverged simulation and carries on, which would pass for a real step.
        if batch.warning[:, _BAD_STATE, 1].any():
            raise DivergedError("the simulation diverged: a position, velocity or action is not finite, or is huge")


def on_warp(robot: Robot, task: Task, size: int, rng: np.random.Generator, device: Device) -> Simulator:
    from icrl.envs.warp_physics import WarpSimulator

    return WarpSimulator(robot, task, size, rng, device)
