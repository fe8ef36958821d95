"""Work on several cores, in forked copies of this process. Only results are pickled.

The standard pools would need the evidence sent to them, or a new fork for each map, and a map may last only 20 ms.
"""

import gc
import mmap
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

from icrl.core.processes import CAN_FORK, Child

MOST_MEMBERS = 4  # of a team. Each repeats what is not shared out, and needs memory for it.
WATCH_SECONDS = 0.1

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def _helpers(jobs: Sequence[Callable[[Connection], object]]) -> Iterator[list[Connection]]:
    """Fork a process for each job, and yield a pipe to each. None outlives the block."""
    children = list[Child]()
    try:
        children += map(Child, jobs)
        yield [child.pipe for child in children]
    finally:
        for child in children:
            child.kill()


def side_by_side(calls: Sequence[Callable[[], Result]], watch: Callable[[], None]) -> list[Result | None]:
    """Make each call in a process of its own, and call `watch` meanwhile. One that raises or dies gives None."""

    def answer(call: Callable[[], Result], pipe: Connection) -> None:
        pipe.send(call())

    with _helpers([partial(answer, call) for call in calls]) as pipes:
        results: dict[Any, Result | None] = {}
        while busy := [pipe for pipe in pipes if pipe not in results]:
            for pipe in wait(busy, WATCH_SECONDS):
                results[pipe] = _received(pipe)
            watch()
        return [results[pipe] for pipe in pipes]


def _received(pipe: Any) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return None


class _Team(NamedTuple):
    """One process's view of the processes that share out the items of each `team_map`."""

    pipes: list[Connection]  # the leader's to each helper, or a helper's to the leader
    taken: memoryview  # one number that all share: how many items of the current map are begun
    leads: bool

    def exchange(self, own: bytes) -> list[bytes]:
        """Send this member's results, wait for the other members, and return theirs."""
        if not self.leads:
            self.pipes[0].send(own)
            return self.pipes[0].recv()
        found = {pipe: part for pipe in self.pipes if (part := _received(pipe))}
        self.taken[0] = 0
        for pipe in found:
            with suppress(OSError):  # it has died since
                pipe.send([own, *(part for other, part in found.items() if other is not pipe)])
        return list(found.values())


_TEAM: ContextVar[_Team | None] = ContextVar("team", default=None)


def in_team(threads: int, function: Callable[[], Result]) -> Result:
    """Call the function in several processes, which share out the items of each `team_map` in it, as under MPI.

    All must come to the same maps, so it may read neither the clock nor a global random stream.
    """
    taken, size = memoryview(mmap.mmap(-1, 8)).cast("q"), min(threads, MOST_MEMBERS) if CAN_FORK else 1

    def as_member(pipes: list[Connection], leads: bool) -> Result:
        with _in(_Team(pipes, taken, leads) if pipes else None):
            return function()

    with _frozen_heap(), _helpers([lambda pipe: as_member([pipe], leads=False)] * (size - 1)) as pipes:
        return as_member(pipes, leads=True)


@contextmanager
def _in(team: _Team | None) -> Iterator[None]:
    token = _TEAM.set(team)
    try:
        yield
    finally:
        _TEAM.reset(token)


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Keep the garbage collector from walking, and so copying, the pages that forks share. A caller's freeze stays."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def is_helper() -> bool:
    """Return whether this process only helps a team, and so must print nothing."""
    return (team := _TEAM.get()) is not None and not team.leads


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    size = max(1, size)
    return [items[first : first + size] for first in range(0, len(items), size)]


def team_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the function's result for each item, shared out within `in_team`. It may change nothing but caches."""
    results: dict[int, Result] = {}
    if (team := _TEAM.get()) and len(items) > 1:
        with _in(None):  # a map within an item is one member's alone
            # This needs no lock. At worst, two members both work out an item.
            while (at := team.taken[0]) < len(items):
                team.taken[0] = at + 1
                results[at] = function(items[at])
        for part in team.exchange(pickle.dumps(results)):
            results |= pickle.loads(part)
    # Without a team that leaves all items, and otherwise those of a member that was lost.
    return [results[at] if at in results else function(item) for at, item in enumerate(items)]
