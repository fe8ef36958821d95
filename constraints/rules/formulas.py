"""A term that still lacks its bound, and the price of each form of one."""

from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.terms import Inequality


class Form(NamedTuple):
    price: float  # as a share of the gain
    fitted: int = 0  # numbers, beside the bound
    inputs: float = np.inf  # the most that it pays for, where they come as a set


FORMS = {
    "bound": Form(0.02),
    "group": Form(0.02, inputs=1.3),
    "change": Form(0.05),
    "total": Form(0.11, inputs=1.3),
    "distance": Form(0.08, inputs=2.2),
    "pair": Form(0.1),
    "line": Form(0.105, 1),
    "gate": Form(0.105, 1),
    "disc": Form(0.1, 2),
    "triple": Form(0.12),
    "plane": Form(0.125, 2),
    "power": Form(0.13, 2),
    "ellipse": Form(0.115, 4),
    "network": Form(0.125, 4),
}


class Formula(NamedTuple):
    form: str
    expression: str
    above: bool  # whether its high values are the forbidden ones
    conditions: tuple[Inequality, ...] = ()
    label: str = ""
    margin: float = 0.0  # that episodes which were left out of its fit needed

    @property
    def fitted(self) -> int:
        return FORMS[self.form].fitted

    @property
    def expressions(self) -> list[str]:
        return [self.expression, *(one.expression for one in self.conditions)]


def number(value: float, precision: float) -> float:
    """Rounded to a power of ten that is at most `precision`."""
    return round(float(value), -int(np.floor(np.log10(precision))))


def signed(value: float, factor: str = "") -> str:
    """Such as ` - 2*x`, to follow another part of a sum."""
    return f" {'-' if value < 0 else '+'} {abs(value):.10g}{factor and '*'}{factor}" if value else ""
