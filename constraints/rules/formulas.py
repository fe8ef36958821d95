"""A term that still lacks its bound, and the complexity penalty of each form of one."""

from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.terms import Inequality, Term


class Form(NamedTuple):
    penalty: float  # as a share of the gain
    fitted: int = 0  # numbers, beside the bound
    further: float = 1.0  # what it pays for each input after the first, which is less where they come as a set


SHORT, HISTORY = ("bound", "group"), ("change", "total", "window", "dwell")
ENVELOPES = ("envelope", "island")  # piecewise linear: along an input, and round a place
FORMS = {
    "bound": Form(0.0),
    "group": Form(0.01, further=0.1),
    "change": Form(0.06, further=0.0),
    "total": Form(0.14, further=0.3),
    "window": Form(0.2, 1, further=0.3),
    "dwell": Form(0.08),
    "distance": Form(0.1, further=0.45),
    "pair": Form(0.115),
    "line": Form(0.12, 1),
    "gate": Form(0.12, 1),
    "parabola": Form(0.13, 1),
    "disc": Form(0.115, 2),
    "box": Form(0.125, 3),
    "triple": Form(0.145),
    "plane": Form(0.155, 2),
    "power": Form(0.16, 2),
    "ellipse": Form(0.13, 4),
    "envelope": Form(0.14, 4),
    "island": Form(0.14, 4),
}


class Formula(NamedTuple):
    form: str
    expression: str
    above: bool  # whether its high values are the forbidden ones
    conditions: tuple[Inequality, ...] = ()
    margin: float = 0.0

    @classmethod
    def of(cls, term: Term) -> "Formula":
        return cls(term.form, term.limit.expression, term.limit.above, term.conditions, term.margin)

    def term(self, value: float, scale: float = 1.0, caution: float = 0.0) -> Term:
        limit = Inequality(self.expression, self.above, value, scale)
        return Term(limit, self.conditions, caution, self.form, self.margin)

    @property
    def fitted(self) -> int:
        return FORMS[self.form].fitted

    @property
    def expressions(self) -> list[str]:
        return [self.expression, *(one.expression for one in self.conditions)]


def number(value: float, precision: float) -> float:
    """Rounded to a power of ten that is at most `precision`."""
    return round(float(value), -int(np.floor(np.log10(precision))))


def rounded_up(value: float, precision: float) -> float:
    rounded = number(value, precision)
    return rounded if rounded >= value else number(rounded + 10 ** np.floor(np.log10(precision)), precision)


def signed(value: float, factor: str = "") -> str:
    """Such as ` - 2*x`, to follow another part of a sum."""
    return f" {'-' if value < 0 else '+'} {abs(value):.15g}{factor and '*'}{factor}" if value else ""
