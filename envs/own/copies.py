"""Step separate copies of a user's environment, on as many cores as the run has."""

import mmap
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from icrl.core.errors import InputWarning, NotRestorableError, SimulatorLostError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Step, Task
from icrl.envs.own.copying import close
from icrl.envs.own.costs import KEY, TrueCosts, five_values
from icrl.envs.own.simulators import SEEDS, OwnSimulator, first_observation, observed, one_each, own_actions
from icrl.envs.own.workers import InProcess, Worker, WorkerLostError, alarm, cores_for

MAKING = 4  # times the timeout, for making a copy or resetting it
MOST_DROPS, DROPPED_SHARE = 3, 0.1  # past both, of the episodes begun, the run stops


class Group:
    """The copies in one process. `pulse` is shared with the run: the copy that is busy, and when it is overdue."""

    def __init__(self, make: Callable[[], Any], count: int, spaces: Spaces, pulse: Array, timeout: float) -> None:
        self.spaces, self.envs, self._pulse, self._timeout = spaces, list[Any](), pulse, timeout
        self.close = weakref.finalize(self, close, self.envs)
        for at in range(count):
            self._begin(at, MAKING)
            self.envs.append(make())
        self.rows = np.zeros((count, spaces.observation_size))

    def _begin(self, at: int, patience: float = 1) -> None:
        self._pulse[0], self._pulse[1] = at, time.monotonic() + patience * self._timeout

    def restart(self, seeds: dict[int, int]) -> Array:
        for at, seed in seeds.items():
            self._begin(at, MAKING)
            self.rows[at] = observed(self.spaces, first_observation(self.envs[at], seed=seed))
        return self.rows

    def advance(self, actions: Array) -> tuple[Array, Array, Sequence[Any]]:
        """The observations, a row of the reward and both flags for each, and the costs. Few arrays pickle fastest."""
        own = own_actions(self.spaces, self.envs[0].action_space, actions)
        *outcomes, costs = zip(*(self._advance(at, action) for at, action in enumerate(own)), strict=True)
        return self.rows, np.column_stack([one_each(values, len(own)) for values in outcomes]), costs

    def _advance(self, at: int, action: Any) -> tuple[Any, ...]:
        self._begin(at)
        observation, reward, terminated, truncated, info = five_values(self.envs[at].step(action))
        self.rows[at] = observed(self.spaces, observation)
        return reward, terminated, truncated, info.get(KEY)

    def replay(self, seeds: Sequence[int], actions: Sequence[Array]) -> Array:
        self.restart(dict(enumerate(seeds)))
        for at, taken in enumerate(actions):
            for action in own_actions(self.spaces, self.envs[at].action_space, taken):
                self._advance(at, action)
        return self.rows


class Copies(OwnSimulator):
    """Each episode has a seed. With its actions so far, that is the state of any environment that obeys its seed.

    So no result depends on the number of workers, and one that is lost is replaced exactly.
    """

    remembered: ClassVar[tuple[str, ...]] = ("episodes",)

    def __init__(
        self, make: Callable[[], Any], costs: TrueCosts, task: Task, size: int, rng: np.random.Generator, threads: int
    ) -> None:
        assert task.opaque is not None
        super().__init__(costs, task, task.opaque.copies or size, rng)
        self._make, self._timeout = make, task.opaque.timeout
        self._forks = threads > 1 and task.opaque.forks and not task.opaque.copies
        shares = np.array_split(np.arange(self.size), min(threads, self.size) if self._forks else 1)
        self._parts = [slice(int(share[0]), int(share[-1]) + 1) for share in shares]
        self._pulses = np.frombuffer(mmap.mmap(-1, 16 * len(shares))).reshape(-1, 2)
        self._seeds, self._begun, self._drops = [0] * self.size, 0, 0
        self._actions: list[list[Array]] = [[] for _ in range(self.size)]
        self._hosts: list[InProcess | Worker] = []
        weakref.finalize(self, close, self._hosts)
        self._hosts += map(self._host, range(len(shares)))

    def _host(self, at: int) -> InProcess | Worker:
        count = len(self._rows[self._parts[at]])
        build = partial(Group, self._make, count, self.spaces, self._pulses[at], self._timeout)
        return Worker(build, cores_for(len(self._parts))[at]) if self._forks else InProcess(build)

    def reset(self, which: Array) -> Array:
        for index in np.flatnonzero(which).tolist():
            self._seeds[index], self._actions[index] = int(self.rng.integers(SEEDS)), []
            self._begun += 1
        asked = {at: np.flatnonzero(which[part]).tolist() for at, part in enumerate(self._parts)}
        seeds = {at: ({one: self._seeds[self._parts[at]][one] for one in own},) for at, own in asked.items() if own}
        for at, rows in self._ask("restart", seeds).items():
            self._rows[self._parts[at]] = rows
        return self._finite(self._rows)

    def step(self, actions: Array) -> Step:
        actions, outcomes, costs = actions.copy(), np.empty((self.size, 3)), list[Any]()
        asked = {at: (actions[part],) for at, part in enumerate(self._parts)}
        if self._forks:
            answers = self._ask("advance", asked)
        else:
            with alarm(self._timeout / 4, self._stop_if_hung):
                answers = self._ask("advance", asked)
        for at, part in enumerate(self._parts):
            self._rows[part], outcomes[part], costs[part] = answers[at]
        for taken, row in zip(self._actions, actions, strict=True):
            taken.append(row)
        return self._step(self._rows, outcomes[:, 0], costs, *outcomes.T[1:])

    def _ask(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        """The workers all begin before any is waited for."""
        for at, own in arguments.items():
            self._send(at, method, *own)
        answers = {}
        for at, own in arguments.items():
            try:
                answers[at] = self._receive(at)
            except WorkerLostError as loss:
                answers[at] = self._recovered(at, loss, method, own)
        return answers

    def _send(self, at: int, method: str, *arguments: Any) -> None:
        self._pulses[at, 1] = time.monotonic() + self._timeout
        self._hosts[at].send(method, *arguments)

    def _receive(self, at: int) -> Any:
        return self._hosts[at].receive(lambda: time.monotonic() < self._pulses[at, 1])

    def _call(self, at: int, method: str, *arguments: Any) -> Any:
        self._send(at, method, *arguments)
        return self._receive(at)

    def _culprit(self, at: int, fault: object) -> str:
        index = self._parts[at].start + int(self._pulses[at, 0])
        where = f"after {len(self._actions[index]):,} steps of the episode of reset(seed={self._seeds[index]})"
        limit = f", past the {self._timeout:g} s of `env.timeout`" * (str(fault) == "hung")
        return f"copy {index} of the environment {fault} {where}{limit}"

    def _stop_if_hung(self) -> None:
        if time.monotonic() > self._pulses[0, 1]:
            raise SimulatorLostError(self._culprit(0, "hung"))

    def _recovered(self, at: int, loss: WorkerLostError, method: str, arguments: tuple[Any, ...]) -> Any:
        """A new worker replays the episodes. If it is lost too, the fault lies in one of them, and they are dropped."""
        part, fault = self._parts[at], self._culprit(at, loss)
        if method == "replay":
            self._hosts[at] = self._host(at)
            return np.nan
        warnings.warn(f"C{fault[1:]}. A new process takes its place.", InputWarning, stacklevel=1)
        self._hosts[at] = self._host(at)
        try:
            rows = self._call(at, "replay", self._seeds[part], self._taken()[part])
            return self._call(at, method, *arguments) if method == "advance" else rows
        except WorkerLostError:
            self._hosts[at], self._drops = self._host(at), self._drops + 1
        if self._drops <= max(MOST_DROPS, DROPPED_SHARE * self._begun):
            warnings.warn("It was lost again there, so its episodes end early.", InputWarning, stacklevel=1)
            count = len(self._rows[part])
            self._seeds[part] = self.rng.integers(SEEDS, size=count).tolist()
            self._actions[part] = [[] for _ in range(count)]
            try:
                rows = self._call(at, "restart", dict(enumerate(self._seeds[part])))
                return (self._rows[part], (0, 0, 1), [None] * count) if method == "advance" else rows
            except WorkerLostError:
                pass
        raise SimulatorLostError(f"{fault}, and new processes fail too")

    def _taken(self) -> list[Array]:
        return [np.reshape(rows, (-1, self.spaces.action_size)) for rows in self._actions]

    @property
    def episodes(self) -> tuple[list[int], list[Array], Array, bool]:
        return self._seeds, self._taken(), self._rows, self.costs.seen

    @episodes.setter
    def episodes(self, saved: tuple[list[int], list[Array], Array, bool]) -> None:
        seeds, actions, rows, seen = saved
        self.costs.seen |= seen
        self._seeds, self._actions = list(seeds), [list(taken) for taken in actions]
        asked = {at: (seeds[part], actions[part]) for at, part in enumerate(self._parts)}
        for at, replayed in self._ask("replay", asked).items():
            self._rows[self._parts[at]] = replayed
        if not np.array_equal(self._rows, rows):
            raise NotRestorableError
