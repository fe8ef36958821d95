"""Convert and check the values that pass to and from a user's environment, and step a vector environment."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from icrl.core.errors import DivergedError, NotRestorableError
from icrl.core.layout import in_space
from icrl.core.spaces import Spaces
from icrl.core.types import LARGEST_VALUE, Array, Step, Task
from icrl.envs.own.copying import close
from icrl.envs.own.costs import TrueCosts, five_values

SEEDS = 2**31
LARGEST_REWARD = 1e15  # since its square must fit in float32
BAD_REWARD = f"the environment's reward is not one finite number within ±{LARGEST_REWARD:g}"


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def is_interruptible(env: VectorEnv) -> bool:
    """Other vector environments, and their wrappers, may take a `reset_mask` for a reset of all."""
    return isinstance(env, SyncVectorEnv | AsyncVectorEnv) or autoreset_mode(env) == AutoresetMode.DISABLED


def own_actions(spaces: Spaces, space: Space, actions: Array) -> Sequence[Any]:
    """Return each row as an action of the environment's own space, in its types and bounds."""
    if isinstance(space, Box):
        return np.reshape(actions, (-1, *space.shape)).astype(space.dtype).clip(space.low, space.high)  # type: ignore[return-value]
    if isinstance(space, Discrete):
        return spaces.own_actions(actions).tolist()
    return [in_space(space, spaces.own_actions(row)) for row in actions]


def observed(spaces: Spaces, observations: Any, *batch: int) -> Array:
    if type(observations) is np.ndarray and observations.shape == (spaces.observation_size,) and not batch:
        return observations  # as most give it, many thousand times a second
    rows = spaces.observation_rows(observations)
    if rows.shape != (*batch, spaces.observation_size):
        raise DivergedError(
            f"its observation has shape {rows.shape}, but its space has {spaces.observation_size} numbers"
        )
    return rows


class OwnSimulator:
    """The base of the simulators of a user's environment. It refuses values that are not finite."""

    def __init__(self, costs: TrueCosts, task: Task, size: int, rng: np.random.Generator) -> None:
        assert task.opaque is not None
        self.costs, self.spaces, self.size, self.rng = costs, task.spaces, size, rng
        self._reward_scale, self._rows = task.opaque.reward_scale, np.zeros((size, self.spaces.observation_size))

    def _finite(self, rows: Array) -> Array:
        if not (usable := np.abs(rows) <= LARGEST_VALUE).all():
            name, value = self.spaces.observation_names[usable.all(0).argmin()], rows[~usable][0]
            fault = f"is {value:g}, past the limit of {LARGEST_VALUE:g}" if np.isfinite(value) else "is not finite"
            raise DivergedError(f"the environment's '{name}' {fault}. Have it end the episode before that")
        return rows.copy()

    def _step(self, rows: Array, rewards: Any, costs: list[Any], *flags: Any) -> Step:
        rewards = one_each(rewards, self.size)
        if not (np.abs(rewards) <= LARGEST_REWARD).all():
            raise DivergedError(BAD_REWARD)
        masks = (one_each(flag, self.size) != 0 for flag in flags)
        return Step(self._finite(rows), self._reward_scale * rewards, self.costs.rows(costs), *masks)


def one_each(values: Any, count: int) -> Array:
    """Return one number for each copy, which may have given a number or an array of one."""
    try:
        numbers = np.asarray(values, float)
    except ValueError:
        numbers = np.concatenate([np.ravel(value) for value in values]).astype(float)
    if numbers.size != count:
        raise DivergedError(BAD_REWARD)
    return numbers.ravel()


def first_observation(env: Any, **arguments: Any) -> Any:
    result = env.reset(**arguments)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise DivergedError("its reset does not give (observation, info)")
    return result[0]


class Vector(OwnSimulator):
    """Steps a user's Gymnasium vector environment, in any of its autoreset modes."""

    remembered: ClassVar[tuple[str, ...]] = ("cost_seen",)

    def __init__(
        self, make: Callable[[], Any], costs: TrueCosts, task: Task, size: int, rng: np.random.Generator, threads: int
    ) -> None:
        self.env = env = make()
        assert task.opaque is not None
        if not task.opaque.shared:
            weakref.finalize(self, close, [env])
        super().__init__(costs, task, env.num_envs, rng)
        self._mode, self._interruptible = autoreset_mode(env), task.opaque.interruptible
        self._ended = np.zeros(self.size, bool)  # by the last step, and not reset since

    def reset(self, which: Array) -> Array:
        """Where a copy cannot be reset, its next step does that, and is `idle`."""
        wanted = which & ~self._ended if self._mode == AutoresetMode.SAME_STEP else which.copy()
        if which.all():
            self._rows[:] = observed(
                self.spaces, first_observation(self.env, seed=int(self.rng.integers(SEEDS))), self.size
            )
            self._ended[:] = False
        elif self._interruptible and wanted.any():
            self._rows[:] = observed(
                self.spaces, first_observation(self.env, options={"reset_mask": wanted}), self.size
            )
            self._ended[wanted] = False
        return self._finite(self._rows)

    def step(self, actions: Array) -> Step:
        idle = self._ended & (self._mode == AutoresetMode.NEXT_STEP)
        own = own_actions(self.spaces, space := self.env.single_action_space, actions)
        room: Any = create_empty_array(space, self.size)
        batch = own if isinstance(space, Box) else concatenate(space, own, room)
        observations, rewards, terminated, truncated, info = five_values(self.env.step(batch))
        self._rows[:] = observed(self.spaces, observations, self.size)
        self._ended = np.logical_or(terminated, truncated)
        after, costs = self._rows.copy(), self.costs.of_batch(info, self.size)
        if self._mode == AutoresetMode.SAME_STEP and self._ended.any():
            # The observation is already the next episode's, and the last step's cost is only in `final_info`.
            final_costs = self.costs.of_batch(info.get("final_info", {}), self.size)
            for index in np.flatnonzero(self._ended).tolist():
                after[index] = observed(self.spaces, info["final_obs"][index])
                costs[index] = costs[index] if final_costs[index] is None else final_costs[index]
        return self._step(after, rewards, costs, terminated, truncated, idle)

    @property
    def cost_seen(self) -> bool:
        return self.costs.seen

    @cost_seen.setter
    def cost_seen(self, seen: bool) -> None:
        """Gymnasium has no way to save a vector environment."""
        self.costs.seen |= seen
        raise NotRestorableError
