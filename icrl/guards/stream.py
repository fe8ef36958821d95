"""Check a rule one step at a time."""

import warnings
from collections import deque
from collections.abc import Mapping
from numbers import Real
from statistics import median
from typing import Any

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.core.arguments import PathLike, as_path, check_dt
from icrl.core.errors import InputError, InputWarning
from icrl.core.spaces import input_name, leaves, numbered_names, symbol
from icrl.core.types import Metrics
from icrl.demos import names
from icrl.demos.table import unit_of, without_unit
from icrl.demos.units import SECONDS_IN, check_units
from icrl.guards.breaches import has_ended, judged, longest_tick, reason
from icrl.guards.target import Target
from icrl.language.judging import FORBIDDEN, UNKNOWN, Cells, Judgement, judge_step
from icrl.language.specification import Specification

TICKS = 9  # the latest, whose median is the stream's usual one

Row = dict[str, float]


class Monitor:
    """Checks the steps of one episode as they come, and keeps what the rule's terms remember."""

    def __init__(self, run: PathLike | Constraint, *, dt: float | None = None, trust: bool = False) -> None:
        """`run` is a run or a `.rule` file, and `trust` is as for `icrl.monitor`.

        `dt` is the seconds from step to step, for steps that come without a time. By default it is the rule's own.
        """
        self._target = Target.of(run) if isinstance(run, Constraint) else Target.read(as_path(run), trust)
        self._dt = self._target.rule.time_step(check_dt(dt), "the steps")
        # Nothing says how long a first step lasts that comes with a time alone, until the second does.
        self._first_dt = dt or self._target.rule.step or 0.0
        self._rules: dict[tuple[str, ...], Specification] = {}
        self.reset()

    def reset(self) -> None:
        """Begin a new episode."""
        self._step, self._was_unknown, self._ticks = 0, False, deque[float](maxlen=TICKS)
        self._cells: Cells | None = None
        self._last: tuple[Row, float | None] = {}, None
        # By term: its event's start, its last breach, and whether it has been clear of the bound since.
        self._open: dict[int, tuple[int, int, bool]] = {}

    def step(self, observation: Any, action: Any = None, *, time: float | None = None) -> list[Metrics]:
        """An empty list if the step is allowed. Otherwise the terms that it breaks, or why it cannot be judged.

        Give an observation and an action as the environment does, or one dict of inputs by name. The `time` is in
        seconds, and may also be in the dict. Each entry's `verdict` is `forbidden` or `unknown`, and `new` says whether
        such a stretch begins here.
        """
        row = self._row(observation, action)
        if (rule := self._rules.get(key := tuple(row))) is None:
            rule = self._rules[key] = self._target.on(row, "the step")  # type: ignore[arg-type]
        time = _time_in(observation) if time is None else time
        row = {name: float(value) for name, value in self._target.completed(row).items()}  # type: ignore[arg-type]
        dt = self._advance(rule, time) if rule.memories else self._dt
        judgement, self._cells = judge_step(rule, row, dt, self._cells)
        found = self._breaches(rule, judgement)
        if judgement.verdict == UNKNOWN:
            about = {"verdict": "unknown", "reason": reason(rule, judgement, row, ())}  # type: ignore[arg-type]
            amounts = dict.fromkeys(("term", "value", "bound", "excess"))
            found.append(about | amounts | {"step": self._step, "new": not self._was_unknown})
        self._step, self._last, self._was_unknown = self._step + 1, (row, time), judgement.verdict == UNKNOWN
        return found

    def _advance(self, rule: Specification, time: float | None) -> float:
        """The time that this step stands for, as `icrl.monitor` takes it from a log."""
        earlier, then = self._last
        if self._step and (time is None) != (then is None):
            raise InputError("some steps of this episode have a time, and some none. Give each one, or none.")
        if time is None and not self._step and not self._first_dt and rule.is_clocked:
            warnings.warn(
                "The step has no time, so the rule's times count steps. Give `time` or `dt`.", InputWarning, 3
            )
        if time is None or then is None:
            return self._dt if time is None else self._first_dt
        if not (tick := time - then) >= 0:
            raise InputError(f"the time goes from {then} to {time}. Give steps in order, and reset() between episodes.")
        if self._step == 1:
            self._cells = judge_step(rule, earlier, tick, None)[1]
        usual = rule.step if rule.step and rule.row_counts else median(self._ticks or [tick])
        if self._step == TICKS and self._ticks:
            # Under jitter, only ticks that are all too long, or all too short, show another rate.
            rule.time_step(float(np.clip(usual, min(self._ticks), max(self._ticks))), "the steps")
        self._ticks += [tick] if tick else []
        if tick <= longest_tick(rule) * usual:
            return tick
        self._cells = judge_step(rule, dict.fromkeys(earlier, np.nan), tick - usual, self._cells)[1]
        return usual

    def _breaches(self, rule: Specification, judgement: Judgement) -> list[Metrics]:
        found = []
        for at, (term, margin) in enumerate(zip(rule.terms, judgement.margins, strict=True)):
            if judgement.verdict == FORBIDDEN and margin < 0:
                start, last, was_clear = self._open.get(at, (0, -(2**62), True))
                start = self._step if has_ended(self._step - last - 1, was_clear) else start
                stretch = {"start": start, "step": self._step, "new": start == self._step}
                found.append({"verdict": "forbidden"} | judged(term, margin, judgement).at(()) | stretch)
                self._open[at] = start, self._step, False
            elif at in self._open and not self._open[at][2]:
                self._open[at] = *self._open[at][:2], bool(judged(term, margin, judgement).is_clear)
        return found

    def _row(self, observation: Any, action: Any) -> Row:
        spaces = self._target.spaces
        if isinstance(observation, Mapping) and (action is None or spaces is None):
            if not isinstance(action, Mapping | None):
                raise InputError("a rule file knows its inputs only by name. Give the action in the dict too.")
            return self._named({**observation, **(action or {})})
        if spaces is None:
            raise InputError(
                "a rule file knows its inputs only by name. Give the step as a dict, such as {'speed': 9}."
            )
        parts = [(spaces.observation_rows(observation), spaces.symbols[: spaces.observation_size])]
        parts += [] if action is None else [(spaces.action_rows(action), spaces.action_symbols)]
        for values, own in parts:
            if values.size != len(own):
                raise InputError(
                    f"the step has {values.size} numbers for {', '.join(own[:30])}. "
                    "Give one step at a time, or the whole log to icrl.monitor."
                )
        return {name: value for values, own in parts for name, value in zip(own, values.ravel().tolist(), strict=True)}

    def _named(self, step: Mapping[Any, Any]) -> Row:
        rule, row = self._target.rule, Row()
        known = {*self._target.needed, *rule.declared}
        for path, value in leaves(step, tuples=False):
            title = " ".join(map(str, path))
            name = input_name(title) if symbol(input_name(title)) in known else without_unit(title)
            try:
                values = np.asarray(value, float).ravel()
            except (TypeError, ValueError):
                if symbol(name) in self._target.needed:
                    raise InputError(f"'{title}' is {value!r}, which is no number.") from None
                continue
            if unit := unit_of(title):
                check_units({symbol(name): unit}, rule.units, "the rule")
            own = [name] if len(values) == 1 else numbered_names(name, len(values))
            row |= zip(map(symbol, own), values.tolist(), strict=True)
        return row


def _time_in(step: Any) -> float | None:
    """In seconds, if the step is a dict with a time."""
    for title, value in step.items() if isinstance(step, Mapping) else ():
        if names.TIME.fullmatch(name := without_unit(str(title))):
            if hasattr(value, "timestamp"):
                return float(value.timestamp())
            if isinstance(value, Real):
                return float(value) * SECONDS_IN.get((unit_of(str(title)) or name.rpartition("_")[2]).lower(), 1.0)
    return None
