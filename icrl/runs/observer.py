"""Follow a run as it trains: write its record, and show its progress on stderr."""

import time
import warnings
from collections import deque
from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from icrl.core.errors import Interrupted
from icrl.core.types import Metrics
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint, fixed_settings
from icrl.runs.writer import RunWriter
from icrl.settings.schema import Settings
from icrl.training.loop import Loop

QUIET_SECONDS = 60  # at most, between two lines of progress
SMOOTHING = 8  # the figures that are shown are means over so many updates
FRESH_EPISODES = "The environment's state could not be restored, so the run goes on from fresh episodes."
SHOWN = {"reward": "reward {:,.1f}", "cost": "cost {:.3f}", "violation_rate": "violations {:.2f}"}


class RunObserver:
    """Writes a run's record and its checkpoints, shows its progress, and stops it after a signal."""

    def __init__(
        self,
        settings: Settings,
        writer: RunWriter | None,
        visible: bool,
        signals: Sequence[int] = (),
        earlier_seconds: float = 0.0,
    ) -> None:
        """`signals` is the list of `noting_signals`, which fills as they come. Without a `writer`, nothing is saved."""
        self.steps, self.writer, self._signals = settings.steps, writer, signals
        self.started = time.perf_counter() - earlier_seconds
        self._interval, self._saved_at = settings.checkpoint_seconds, earlier_seconds
        self.console = Console(stderr=True, quiet=not visible, markup=False, highlight=False, soft_wrap=True)
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
        # Off a terminal, a line for each round takes the bar's place.
        self.bar = Progress(*columns, console=self.console, refresh_per_second=2, disable=not self.console.is_terminal)
        self._line = self.bar.add_task("starting", total=self.steps)
        self._latest: dict[str, deque[float]] = {key: deque(maxlen=SMOOTHING) for key in SHOWN}
        self._inputs = list[str]()  # of the constraint, as they were last shown
        self._shown_steps, self._shown_at = 0, earlier_seconds
        self._config: Metrics = {}  # the run's, once a checkpoint has read it

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def record(self, row: Metrics) -> None:
        if self.writer is not None:
            self.writer.record(row | {"seconds": round(self.seconds, 3)})
        for key, values in self._latest.items():
            if row.get(key) is not None:
                values.append(np.sum(row[key]))
        self.bar.update(self._line, completed=row["env_steps"], total=self.steps, description=self._status())
        if row["kind"] == "resume":
            self.console.print(f"Going on from {row['env_steps']:,} steps.")
        if row["kind"] == "resume" and not row["same_episodes"]:
            self.warn(FRESH_EPISODES)
        if "attacked" in row:
            who = "An adversary from the fitted model" if row["in_model"] else "An adversary"
            self.console.print(f"{who} gains {row['gain']:.3g} over the expert where {row['attacked']}.")
        elif row["kind"] == "round" and row["inputs"] != self._inputs:
            self._inputs = row["inputs"]
            self.console.print(f"After {row['env_steps']:,} steps the constraint uses: {', '.join(self._inputs)}")

    def warn(self, message: str) -> None:
        if self.console.quiet:
            warnings.warn(message, stacklevel=1)
        else:
            self.console.print(message)

    def between_updates(self, loop: Loop, round_over: bool) -> None:
        self.steps = loop.planned_steps
        stopping = bool(self._signals)
        if self.writer is not None and (round_over or stopping or self.seconds - self._saved_at >= self._interval):
            self._checkpoint(loop, self.writer)
        if stopping:
            raise Interrupted(signal_number=self._signals[0])
        is_due = loop.env_steps != self._shown_steps if round_over else self.seconds - self._shown_at > QUIET_SECONDS
        if is_due and not self.console.is_terminal:
            self._shown_steps, self._shown_at = loop.env_steps, self.seconds
            left = self.seconds * (self.steps / max(1, loop.env_steps) - 1)
            self.console.print(f"{loop.env_steps / self.steps:4.0%}  {self._status()}  {left:.0f} s left")

    def _checkpoint(self, loop: Loop, writer: RunWriter) -> None:
        self._config = self._config or fixed_settings(writer.path / folder.CONFIG)
        Checkpoint.of(loop, self.seconds, writer.recorded_bytes(), self._config).save(writer.path / folder.CHECKPOINT)
        self._saved_at = self.seconds

    def _status(self) -> str:
        return "  ".join(SHOWN[key].format(np.mean(values)) for key, values in self._latest.items() if values)
