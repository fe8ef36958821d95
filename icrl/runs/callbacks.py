"""Hand a run's progress to the user's callbacks, and to TensorBoard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from icrl.agents.policy import Policy
from icrl.constraints.constraint import Constraint
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.runs import folder, names
from icrl.training.loop import Loop, Observer


@dataclass(frozen=True)
class Progress:
    """What a callback gets. The policy and the constraint are the run's own, and go on changing."""

    metrics: Metrics  # a line of metrics.jsonl
    policy: Policy
    constraint: Constraint | None
    path: Path


Callback = Callable[[Progress], object]


def checked_callbacks(callbacks: Callback | Sequence[Callback]) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("'callbacks' must be functions of one argument, an icrl.Progress.")
    return listed  # type: ignore[return-value]


class CallbackObserver:
    """Adds callbacks to an observer. They are called between updates, where no other thread is changing the agent."""

    def __init__(self, observer: Observer, callbacks: Sequence[Callback], path: Path) -> None:
        self._observer, self._callbacks, self._path = observer, callbacks, path
        self._rows: list[Metrics] = []

    def record(self, row: Metrics) -> None:
        self._observer.record(row)
        self._rows.append(row)

    def between_updates(self, loop: Loop, round_over: bool) -> None:
        rows, self._rows = self._rows, []
        if self._callbacks:
            for row in rows:
                self._call(loop, row)
        self._observer.between_updates(loop, round_over)

    def _call(self, loop: Loop, row: Metrics) -> None:
        """A callback stops the training by returning False. One that returns nothing does not."""
        loop.agent.wait()
        progress = Progress(dict(row), loop.policy, loop.constraint, self._path)
        with torch.random.fork_rng(devices=[]):  # so that watching a run does not change it
            answers = [callback(progress) for callback in self._callbacks]
        if any(answer is not None and not answer for answer in answers):
            loop.stop()


@contextmanager
def tensorboard_of(run: Path) -> Iterator[Callback]:
    """A callback that writes to TensorBoard. It first rewrites the run's record, so no resumed step shows twice."""
    from torch.utils.tensorboard import SummaryWriter

    def write(row: Metrics) -> None:
        for name, value in names.grouped(row).items():
            if "/" in name and not name.endswith("/seconds") and row["kind"] != "resume":
                add = writer.add_text if isinstance(value, str) else writer.add_scalar
                add(name, value, row[names.STEPS])

    for earlier in (run / folder.TENSORBOARD).glob("events.out.tfevents.*"):
        earlier.unlink()
    with SummaryWriter(str(run / folder.TENSORBOARD), flush_secs=10) as writer:
        for row in folder.read_metrics(run):
            write(row)
        yield lambda progress: write(progress.metrics)
