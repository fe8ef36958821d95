"""Share the copies of a user's environment among worker processes, and replace a worker that is lost."""

import mmap
import time
import warnings
import weakref
from collections.abc import Callable, Set
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from icrl.core.errors import InputWarning, SimulatorLostError
from icrl.core.types import Array, Simulator, Step, Task
from icrl.envs.own.copies import HEARTBEAT, Copies, Episodes
from icrl.envs.own.copying import close
from icrl.envs.own.costs import TrueCosts
from icrl.envs.own.simulators import SEEDS
from icrl.envs.own.workers import Worker, WorkerLostError, cores_for

MOST_DROPS = 3  # the run stops once it has had to drop episodes more often than this,
DROPPED_SHARE = 0.1  # and more often than this share of the episodes begun
MOST_RETRIES = 3  # of one job, before every further loss drops episodes


def copies_of(
    make: Callable[[], Any], costs: TrueCosts, task: Task, size: int, rng: np.random.Generator, threads: int
) -> Simulator:
    """Return a simulator of a user's environment, in worker processes where that is possible."""
    assert task.opaque is not None
    if threads > 1 and task.opaque.forks and not task.opaque.copies:
        return ParallelCopies(make, costs, task, size, rng, threads)
    return Copies(make, costs, task, size, rng)


class WorkerCall(NamedTuple):
    """A job that every worker does on its own copies."""

    method: str  # of a `WorkerCopies`
    arguments: tuple[Any, ...]
    stream: Any  # the state of the random generator, which is the same for every worker


class Report(NamedTuple):
    """What a job gave, and where it left one worker's copies."""

    result: Any
    stream: Any
    seeds: list[int]
    lengths: list[int]
    rows: Array
    taken: Array  # the actions of the job's steps
    begun: int  # episodes
    cost_seen: bool


class WorkerCopies(Copies):
    """The copies in a worker. A job is any number of calls of `step` and `reset`, which are counted from 1."""

    def __init__(self, driver: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._driver, self._begun, self._job_actions = driver, 0, list[Array]()
        self._fatal: Set[int] = frozenset()

    def work(self, job: WorkerCall, fatal: Set[int] = frozenset()) -> Report:
        """The `fatal` calls have cost earlier workers, so they end the episodes instead."""
        self.rng.bit_generator.state, self._fatal = job.stream, fatal
        self._call, self._begun, self._job_actions = 0, 0, []
        result, own = getattr(self, job.method)(*job.arguments), self.own
        places = self._seeds[own].tolist(), self._lengths[own].tolist(), self._rows[own]
        taken = np.reshape(self._job_actions, (-1, len(self._envs), self.spaces.action_size))
        return Report(result, self.rng.bit_generator.state, *places, taken, self._begun, self.costs.seen)

    def drive(self, *arguments: Any) -> Any:
        return self._driver.drive(self, *arguments)

    def own_step(self, actions: Array) -> list[Array]:
        """Its rows of a `Step`, but for the observations, which every report has."""
        _, rewards, true_costs, terminated, truncated, _ = self.step(actions)
        return [np.asarray(column)[self.own] for column in (rewards, true_costs, terminated, truncated)]

    def own_reset(self, which: Array) -> None:
        self.reset(which)

    def reset(self, which: Array) -> Array:
        self._call += 1
        self._begun += int(which[self.own].sum())
        if self._call not in self._fatal:
            return super().reset(which)
        self._draw_seeds(which)
        self._drop_episodes()
        return self._finite(self._rows)

    def step(self, actions: Array) -> Step:
        self._call += 1
        self._job_actions.append(actions[self.own].copy())
        if self._call not in self._fatal:
            return self._advance(actions)
        nothing = np.zeros(self.size)
        cut_off = self._step(self._rows, nothing, [None] * self.size, nothing, np.ones(self.size))
        self._drop_episodes()
        return cut_off

    def _drop_episodes(self) -> None:
        self._seeds[:] = (self._seeds + 1) % SEEDS  # a draw would put this worker's stream ahead of the others'
        self._restart(np.ones(self.size, bool))


class ParallelCopies(Copies):
    """Hands jobs to workers that each step some of the copies.

    It makes no copy itself, but keeps the record from which a new worker takes a lost one's place exactly. The workers
    are forked at the first reset. Each then has its own copy of the `driver`, if one has been set.
    """

    def __init__(
        self, make: Callable[[], Any], costs: TrueCosts, task: Task, size: int, rng: np.random.Generator, threads: int
    ) -> None:
        super().__init__(make, costs, task, size, rng, own=slice(0))
        self.driver: Any = None
        self._make, self._task, self._begun, self._drops = make, task, 0, 0
        shares = np.array_split(np.arange(size), min(threads, size))
        self._parts = [slice(int(share[0]), int(share[-1]) + 1) for share in shares]
        self._heartbeats = np.frombuffer(mmap.mmap(-1, HEARTBEAT.itemsize * len(shares)), HEARTBEAT)

    @cached_property
    def _workers(self) -> list[Worker]:
        workers = list[Worker]()
        weakref.finalize(self, close, workers)
        workers += map(self._new_worker, range(len(self._parts)))
        return workers

    def _new_worker(self, at: int) -> Worker:
        copies = self._make, self.costs, self._task, self.size, self.rng, self._parts[at], self._heartbeats[at : at + 1]
        return Worker(partial(WorkerCopies, self.driver, *copies), cores_for(len(self._parts))[at])

    def drive(self, *arguments: Any) -> list[Any]:
        """Each worker's `driver.drive(part, *arguments)`. All must take as many steps, and draw as many numbers."""
        return self._do("drive", *arguments)

    def reset(self, which: Array) -> Array:
        self._do("own_reset", which)
        return self._rows.copy()

    def step(self, actions: Array) -> Step:
        outcomes = zip(*self._do("own_step", actions), strict=True)
        return Step(self._rows.copy(), *map(np.concatenate, outcomes))

    def replay(self, saved: Episodes) -> bool:
        self.take_over(saved)
        self._send_to_all("replay", saved)
        return all(list(map(self._has_replayed, range(len(self._parts)))))

    def _has_replayed(self, at: int) -> bool:
        try:
            return self._receive(at)
        except WorkerLostError:
            self._workers[at] = self._new_worker(at)
            return False

    def _do(self, method: str, *arguments: Any) -> list[Any]:
        job = WorkerCall(method, arguments, self.rng.bit_generator.state)
        self._send_to_all("work", job)
        reports = [self._report(at, job) for at in range(len(self._parts))]
        for own, report in zip(self._parts, reports, strict=True):
            self._seeds[own], self._lengths[own], self._rows[own] = report.seeds, report.lengths, report.rows
            self._begun += report.begun
            self.costs.seen |= report.cost_seen
        self._taken += list(np.concatenate([report.taken for report in reports], axis=1))
        self._forget_finished()
        self.rng.bit_generator.state = reports[0].stream
        return [report.result for report in reports]

    def _report(self, at: int, job: WorkerCall) -> Report:
        """A new worker does a lost one's job again. If it is lost at the same call, the fault lies in an episode."""
        lost, fatal = set[int](), set[int]()  # calls of the job, and 0 for the replay before it
        while True:
            try:
                return self._again(at, job, fatal) if lost else self._receive(at)
            except WorkerLostError as loss:
                fault, call = self._describe_fault(self._heartbeats[at], loss), int(self._heartbeats[at]["call"])
            if call in lost or (lost and not call) or len(lost) >= MOST_RETRIES:
                self._count_drop(fault)
                fatal.add(call)
            else:
                warnings.warn(f"C{fault[1:]}. A new process takes its place.", InputWarning, stacklevel=1)
            lost.add(call)

    def _again(self, at: int, job: WorkerCall, fatal: Set[int]) -> Report:
        """Episodes that cannot be replayed end at the job's first call."""
        self._workers[at] = self._new_worker(at)
        self._send(at, "take_over" if 0 in fatal else "replay", self.episodes)
        self._receive(at)
        self._send(at, "work", job, {max(call, 1) for call in fatal})
        return self._receive(at)

    def _count_drop(self, fault: str) -> None:
        self._drops += 1
        if self._drops > max(MOST_DROPS, DROPPED_SHARE * self._begun):
            raise SimulatorLostError(f"{fault}, and new processes fail too")
        warnings.warn("It was lost again there, so its episodes end early.", InputWarning, stacklevel=1)

    def _send_to_all(self, method: str, *arguments: Any) -> None:
        for at in range(len(self._parts)):
            self._send(at, method, *arguments)

    def _send(self, at: int, method: str, *arguments: Any) -> None:
        worker = self._workers[at]
        self._heartbeats["due"][at] = time.monotonic() + self._timeout
        worker.send(method, *arguments)

    def _receive(self, at: int) -> Any:
        return self._workers[at].receive(lambda: time.monotonic() < self._heartbeats["due"][at])
