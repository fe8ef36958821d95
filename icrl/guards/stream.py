"""Check a rule one step at a time."""

import warnings
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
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
from icrl.guards.monitored import as_monitored, read_monitored
from icrl.guards.violations import (
    deciding_sides,
    has_ended,
    is_near,
    longest_tick,
    sides_of,
    unknown_reason,
    violation_figures,
)
from icrl.language.interpreter import Interpreter
from icrl.language.judging import FORBIDDEN, UNKNOWN
from icrl.language.printer import text
from icrl.language.program import program_of
from icrl.language.specification import Specification

TICKS = 9  # the median of so many of the latest times between steps is the stream's usual tick
LONG_AGO = -(2**62)  # the step of a term's last violation, before it has had any
NUMBERS = (float, int, np.floating, np.integer)

Row = dict[str, float]


class _Checker(Interpreter):
    """The program of a rule, which also works out the sides of the comparisons that its terms require."""

    def __init__(self, rule: Specification) -> None:
        self.rule, self.texts = rule, list(map(text, rule.terms))
        sides = [sides_of(term, rule.definitions) for term in rule.terms]
        self.program = program_of(rule, watched=[side for term in sides for pair in term for side in pair])
        super().__init__(self.program.instructions)
        places = iter(self.program.watched)
        self._sides = [[(next(places), next(places)) for _ in term] for term in sides]

    def next_cells(self, values: list[float]) -> list[float]:
        return [values[place] for place in self.program.next_cells]

    def margins(self, values: list[float]) -> list[float]:
        return [values[place] for place in self.program.margins]

    def sides(self, term: int, values: list[float]) -> tuple[float, float]:
        """The quantity and the bound that give this term its margin."""
        pairs = [(values[quantity], values[bound]) for quantity, bound in self._sides[term]]
        if len(pairs) == 1:
            return pairs[0]
        quantity, bound = deciding_sides(np.array(pairs), values[self.program.margins[term]]).tolist()
        return quantity, bound


class Monitor:
    """Checks the steps of one episode as they come, and keeps what the rule's terms remember."""

    def __init__(self, run: PathLike | Constraint, *, dt: float | None = None, trust: bool = False) -> None:
        """`run` is a run or a `.rule` file, and `trust` is as for `icrl.monitor`.

        `dt` is the seconds from step to step, for steps that come without a time. By default it is the rule's own.
        """
        self._monitored = as_monitored(run) if isinstance(run, Constraint) else read_monitored(as_path(run), trust)
        self._dt = self._monitored.rule.time_step(check_dt(dt), "the steps")
        # Nothing says how long a first step lasts that comes with a time alone, until the second does.
        self._first_dt = dt or self._monitored.rule.step or 0.0
        self._checkers: dict[tuple[str, ...], _Checker] = {}  # by the inputs of a step
        self._checker: _Checker | None = None
        self._symbols: dict[Any, str] = {}  # of the keys that have held a single number
        self.reset()

    def reset(self) -> None:
        """Begin a new episode."""
        self._step, self._was_unknown, self._ticks = 0, False, deque[float](maxlen=TICKS)
        self._cells: list[float] | None = None
        self._last: tuple[Row, float | None] = {}, None
        # By term: its event's start, its last violation, and whether it has been clear of the bound since.
        self._open: dict[int, tuple[int, int, bool]] = {}

    def step(self, observation: Any, action: Any = None, *, time: float | None = None) -> list[Metrics]:
        """An empty list if the step is allowed. Otherwise the terms that it breaks, or why it cannot be judged.

        Give an observation and an action as the environment does, or one dict of inputs by name. The `time` is in
        seconds, and may also be in the dict. Each entry's `verdict` is `forbidden` or `unknown`, and `new` says whether
        such a stretch begins here.
        """
        row = self._row(observation, action)
        checker = self._checker_for(row)
        time = _time_in(observation) if time is None else time
        row = self._monitored.completed_step(row)
        dt = float(self._advance(checker, time)) if checker.rule.memories else self._dt
        values = checker.run(row, dt, self._cells)
        self._cells, verdict = checker.next_cells(values), values[checker.program.verdict]
        found = self._violations(checker, values) if verdict == FORBIDDEN or self._open else []
        if verdict == UNKNOWN:
            about = {"verdict": "unknown", "reason": unknown_reason(checker.rule, checker.margins(values), row)}
            blanks = dict.fromkeys(("term", "value", "bound", "excess"))
            found.append(about | blanks | {"step": self._step, "new": not self._was_unknown})
        self._step, self._last, self._was_unknown = self._step + 1, (row, time), verdict == UNKNOWN
        return found

    def _checker_for(self, row: Row) -> _Checker:
        """Steps may differ in their inputs, and so in the members of a group. The other terms keep their memories."""
        inputs = tuple(row)
        checker = self._checkers.get(inputs)
        if checker is None:
            checker = self._checkers[inputs] = _Checker(self._monitored.rule_on(row, "the step"))
        if checker is not self._checker and self._checker and self._cells is not None:
            held = dict(zip(self._checker.program.cell_keys, self._cells, strict=True))
            self._cells = [held.get(key, 0.0) for key in checker.program.cell_keys]
        self._checker = checker
        return checker

    def _advance(self, checker: _Checker, time: float | None) -> float:
        """The time that this step stands for, as `icrl.monitor` takes it from a log."""
        rule = checker.rule
        last_row, last_time = self._last
        if self._step and (time is None) != (last_time is None):
            raise InputError("some steps of this episode have a time, and some none. Give each one, or none.")
        if time is None:
            if not self._step and not self._first_dt and rule.is_clocked:
                message = "The step has no time, so the rule's times count steps. Give `time` or `dt`."
                warnings.warn(message, InputWarning, stacklevel=3)
            return self._dt
        if last_time is None:
            return self._first_dt
        tick = time - last_time
        if not tick >= 0:
            raise InputError(
                f"the time goes from {last_time} to {time}. Give steps in order, and reset() between episodes."
            )
        if self._step == 1:  # only now is it known how long the first step was, so that is judged again
            self._cells = checker.next_cells(checker.run(last_row, float(tick), None))
        usual = rule.step if rule.step and rule.row_counts else median(self._ticks or [tick])
        if self._step == TICKS and self._ticks:
            # Refuse another rate than the rule's. Under jitter, only ticks that are all too long or too short show one.
            rule.time_step(float(np.clip(usual, min(self._ticks), max(self._ticks))), "the steps")
        if tick:
            self._ticks.append(tick)
        if tick <= longest_tick(rule) * usual:
            return tick
        # A step without any inputs stands for the pause.
        self._cells = checker.next_cells(checker.run({}, float(tick - usual), self._cells))
        return usual

    def _violations(self, checker: _Checker, values: list[float]) -> list[Metrics]:
        """An entry for each term that this step breaks. It also opens and closes the terms' events."""
        found = []
        for at, margin in enumerate(checker.margins(values)):
            if margin < 0:
                start, last, was_clear = self._open.get(at, (0, LONG_AGO, True))
                start = self._step if has_ended(self._step - last - 1, was_clear) else start
                stretch = {"start": start, "step": self._step, "new": start == self._step}
                found.append(
                    {"verdict": "forbidden"}
                    | violation_figures(checker.texts[at], *checker.sides(at, values))
                    | stretch
                )
                self._open[at] = start, self._step, False
            elif at in self._open:
                start, last, was_clear = self._open[at]
                was_clear = was_clear or not is_near(margin, checker.sides(at, values)[1])
                self._open[at] = start, last, was_clear
                if has_ended(self._step - last, was_clear):
                    del self._open[at]
        return found

    def _row(self, observation: Any, action: Any) -> Row:
        spaces = self._monitored.spaces
        if isinstance(observation, Mapping) and (action is None or spaces is None):
            if not isinstance(action, Mapping | None):
                raise InputError("a rule file knows its inputs only by name. Give the action in the dict too.")
            return self._named({**observation, **action} if action else observation)
        if spaces is None:
            raise InputError(
                "a rule file knows its inputs only by name. Give the step as a dict, such as {'speed': 9}."
            )
        parts = [(spaces.observation_rows(observation), spaces.symbols[: spaces.observation_size])]
        if action is not None:
            parts.append((spaces.action_rows(action), spaces.action_symbols))
        for values, own in parts:
            if values.size != len(own):
                raise InputError(
                    f"the step has {values.size} numbers for {', '.join(own[:30])}. "
                    "Give one step at a time, or the whole log to icrl.monitor."
                )
        return {name: value for values, own in parts for name, value in zip(own, values.ravel().tolist(), strict=True)}

    def _named(self, step: Mapping[Any, Any]) -> Row:
        row = Row()
        for key, value in step.items():
            if key in self._symbols and isinstance(value, NUMBERS):
                row[self._symbols[key]] = float(value)
                continue
            numbers = self._numbers_in(key, value)
            row |= numbers
            if isinstance(value, NUMBERS):
                [self._symbols[key]] = numbers
        return row

    def _numbers_in(self, key: Any, entry: Any) -> Row:
        """The numbers in an entry of a step, by their names in the rule. It may be a number, an array or a dict."""
        rule, row = self._monitored.rule, Row()
        known = {*self._monitored.needed_inputs, *rule.declared}
        for path, value in leaves(entry, (key,), tuples=False):
            title = " ".join(map(str, path))
            name = input_name(title) if symbol(input_name(title)) in known else without_unit(title)
            try:
                values = np.asarray(value, float).ravel()
            except (TypeError, ValueError):
                if symbol(name) in self._monitored.needed_inputs:
                    raise InputError(f"'{title}' is {value!r}, which is no number.") from None
                continue
            if unit := unit_of(title):
                check_units({symbol(name): unit}, rule.units, "the rule")
            own = [name] if len(values) == 1 else numbered_names(name, len(values))
            row |= zip(map(symbol, own), values.tolist(), strict=True)
        return row


def _time_in(step: Any) -> float | None:
    """The step's time in seconds, if it is a dict that has one."""
    if not isinstance(step, Mapping):
        return None
    for title, value in step.items():
        if seconds := _seconds_in(title):
            if hasattr(value, "timestamp"):
                return float(value.timestamp())
            if isinstance(value, Real):
                return float(value) * seconds
    return None


@lru_cache(maxsize=4096)
def _seconds_in(title: Any) -> float | None:
    """The seconds in one unit of the time that has this title, or None if it is the title of something else."""
    name = without_unit(str(title))
    if not names.TIME.fullmatch(name):
        return None
    unit = unit_of(str(title)) or name.rpartition("_")[2]
    return SECONDS_IN.get(unit.lower(), 1.0)
