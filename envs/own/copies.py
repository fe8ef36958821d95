"""Step separate copies of a user's environment in one process."""

import time
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from icrl.core.errors import NotRestorableError, SimulatorLostError
from icrl.core.types import Array, Step, Task
from icrl.envs.own.copying import close
from icrl.envs.own.costs import KEY, TrueCosts, five_values
from icrl.envs.own.simulators import SEEDS, OwnSimulator, first_observation, observed, one_each, own_actions
from icrl.envs.own.workers import alarm

RESET_PATIENCE = 4  # times the timeout, for making a copy or resetting it
# The copy that is busy, its episode's seed and steps so far, when it is overdue, and which call of a job this is.
HEARTBEAT = np.dtype([("copy", int), ("seed", int), ("steps", int), ("due", float), ("call", int)])

# Each copy's seed and its actions since, the observations, and whether a true cost has been seen.
Episodes = tuple[list[int], list[Array], Array, bool]


class Copies(OwnSimulator):
    """Steps copies of an environment in turn. An episode is stored as its seed and its actions, and is replayed.

    Only the copies in `own` are made. The others stand still, and pay nothing.
    """

    remembered: ClassVar[tuple[str, ...]] = ("episodes",)

    def __init__(
        self,
        make: Callable[[], Any],
        costs: TrueCosts,
        task: Task,
        size: int,
        rng: np.random.Generator,
        own: slice = slice(None),
        heartbeat: Array | None = None,
    ) -> None:
        assert task.opaque is not None
        super().__init__(costs, task, task.opaque.copies or size, rng)
        self.own, self._timeout = own, task.opaque.timeout
        self._heartbeat = np.zeros(1, HEARTBEAT) if heartbeat is None else heartbeat
        self._call = 0
        self._seeds, self._lengths = np.zeros((2, self.size), int)
        self._taken: list[Array] = []  # the actions of the latest steps, as far back as the oldest episode goes
        self._envs: dict[int, Any] = {}
        self.close = weakref.finalize(self, close, self._envs.values())
        for index in range(self.size)[own]:
            self._begin(index, RESET_PATIENCE)
            self._envs[index] = make()

    def reset(self, which: Array) -> Array:
        self._draw_seeds(which)
        self._restart(which)
        return self._finite(self._rows)

    def step(self, actions: Array) -> Step:
        with alarm(self._timeout / 4, self._stop_if_hung):
            return self._advance(actions)

    def _draw_seeds(self, which: Array) -> None:
        """One is drawn for every copy, so that no copy's seed depends on which others restart."""
        self._seeds[which] = self.rng.integers(SEEDS, size=self.size)[which]

    def _restart(self, which: Array) -> None:
        self._lengths[which] = 0
        self._forget_finished()
        for index in np.flatnonzero(which).tolist():
            if index in self._envs:
                self._start_copy(index)

    def _forget_finished(self) -> None:
        del self._taken[: len(self._taken) - self._lengths.max()]

    def _advance(self, actions: Array) -> Step:
        results = map(self._step_copy, self._envs, self._own_actions(actions[self.own]))
        rewards, terminated, truncated, own_costs = zip(*results, strict=True)
        # The copies of other processes get zeros, and no cost.
        outcomes, costs = np.zeros((3, self.size)), [None] * self.size
        outcomes[:, self.own] = [one_each(values, len(self._envs)) for values in (rewards, terminated, truncated)]
        costs[self.own] = own_costs
        self._taken.append(actions.copy())
        self._lengths += 1
        return self._step(self._rows, outcomes[0], costs, *outcomes[1:])

    def _own_actions(self, actions: Array) -> Any:
        return own_actions(self.spaces, next(iter(self._envs.values())).action_space, actions)

    def _start_copy(self, index: int) -> None:
        self._begin(index, RESET_PATIENCE)
        self._rows[index] = observed(self.spaces, first_observation(self._envs[index], seed=int(self._seeds[index])))

    def _step_copy(self, index: int, action: Any) -> tuple[Any, ...]:
        self._begin(index)
        observation, reward, terminated, truncated, info = five_values(self._envs[index].step(action))
        self._rows[index] = observed(self.spaces, observation)
        return reward, terminated, truncated, info.get(KEY)

    def _begin(self, index: int, patience: float = 1) -> None:
        """Note which copy is about to be called, and when that call counts as hung."""
        due = time.monotonic() + patience * self._timeout
        self._heartbeat[0] = index, self._seeds.item(index), self._lengths.item(index), due, self._call

    def _stop_if_hung(self) -> None:
        if time.monotonic() > self._heartbeat[0]["due"]:
            raise SimulatorLostError(self._describe_fault(self._heartbeat[0], "hung"))

    def _describe_fault(self, heartbeat: Array, fault: object) -> str:
        where = f"after {heartbeat['steps']:,} steps of the episode of reset(seed={heartbeat['seed']})"
        limit = f", past the {self._timeout:g} s of `env.timeout`" if str(fault) == "hung" else ""
        return f"copy {heartbeat['copy']} of the environment {fault} {where}{limit}"

    @property
    def episodes(self) -> Episodes:
        taken = np.reshape(self._taken, (-1, self.size, self.spaces.action_size))
        actions = [taken[len(taken) - length :, index] for index, length in enumerate(self._lengths)]
        return self._seeds.tolist(), actions, self._rows, self.costs.seen

    @episodes.setter
    def episodes(self, saved: Episodes) -> None:
        if not self.replay(saved):
            raise NotRestorableError

    def take_over(self, saved: Episodes) -> None:
        """Adopt the record of these episodes, and leave the environments as they are."""
        self._seeds[:], actions, self._rows[:], seen = saved
        self._lengths[:], self.costs.seen = list(map(len, actions)), self.costs.seen or seen
        taken = np.zeros((self._lengths.max(), self.size, self.spaces.action_size))
        for index, rows in enumerate(actions):
            taken[len(taken) - len(rows) :, index] = rows
        self._taken = list(taken)

    def replay(self, saved: Episodes) -> bool:
        """Play the episodes again, and return whether they lead to the same observations."""
        self.take_over(saved)
        _, actions, rows, _ = saved
        for index in self._envs:
            self._start_copy(index)
            for action in self._own_actions(actions[index]):
                self._step_copy(index, action)
        return np.array_equal(self._rows, rows)
