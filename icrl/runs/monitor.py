"""Follow a run as it trains: write its record, and show its progress on stderr."""

import time
from collections import deque

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from icrl.core.types import Metrics
from icrl.runs.folder import RunWriter
from icrl.training.loop import Loop

SMOOTHING = 8  # updates
SHOWN = {"reward": "reward {:,.1f}", "cost": "cost {:.3f}", "violation_rate": "violations {:.2f}"}


class Monitor:
    def __init__(self, steps: int, writer: RunWriter | None, visible: bool) -> None:
        self.steps, self.writer, self.started = steps, writer, time.perf_counter()
        self.console = Console(stderr=True, quiet=not visible, markup=False, highlight=False)
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
        # Off a terminal, a line for each round takes the bar's place.
        self.bar = Progress(*columns, console=self.console, refresh_per_second=2, disable=not self.console.is_terminal)
        self._line = self.bar.add_task("starting", total=steps)
        self._latest: dict[str, deque[float]] = {key: deque(maxlen=SMOOTHING) for key in SHOWN}
        self._inputs: list[str] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def record(self, row: Metrics) -> None:
        if self.writer is not None:
            self.writer.record(row | {"seconds": round(self.seconds, 3)})
        for key, values in self._latest.items():
            if row.get(key) is not None:
                values.append(np.sum(row[key]))
        self.bar.update(self._line, completed=row["env_steps"], description=self._status())
        if row["kind"] == "round" and row["inputs"] != self._inputs:
            self._inputs = row["inputs"]
            self.console.print(f"After {row['env_steps']:,} steps the constraint uses: {', '.join(self._inputs)}")

    def checkpoint(self, loop: Loop) -> None:
        if self.writer is not None:
            self.writer.checkpoint(loop)
        if not self.console.is_terminal:
            left = self.seconds * (self.steps / loop.env_steps - 1)
            self.console.print(f"{loop.env_steps / self.steps:4.0%}  {self._status()}  {left:.0f} s left")

    def _status(self) -> str:
        return "  ".join(SHOWN[key].format(np.mean(values)) for key, values in self._latest.items() if values)
