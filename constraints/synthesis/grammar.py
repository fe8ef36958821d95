"""The terms that can be proposed: the language's operators, applied to inputs and to shorter formulas.

Each operator lists the formulas that are built with it, in `proposes`. There, x and y are shorter formulas, f is a
flag, and g is each member of a group of like inputs. The other letters are numbers to fit: see `first_tries`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from icrl.constraints.rules.envelopes import is_envelope
from icrl.constraints.synthesis.edges import OUTSIDE, standardised
from icrl.constraints.synthesis.evidence import Sample, substituted
from icrl.core.types import Array
from icrl.language import poles, tree
from icrl.language.operators import MAX_WINDOW, OPERATORS
from icrl.language.parser import Parser
from icrl.language.structure import memories
from icrl.language.tree import Name, Node, Number

# What each adds to a term's length. An input adds 1.
OPERATOR_LENGTH, NUMBER_LENGTH, ABS_LENGTH = 0.5, 0.5, 0.25
HIGHEST_POWER = 4
TRIES = (1, 6, 12, 24, 48)  # sets of numbers that are first tried in a formula, by how many numbers it has


class Hole(NamedTuple):
    """A number that is being fitted."""

    letter: str
    value: float
    step: float  # a typical change of it, or of a factor's logarithm

    @classmethod
    def of_offset(cls, spreads: float) -> "Hole":
        """The hole that places the border of a zone. See `Part.offset`."""
        return cls("k", spreads, 0.4)

    @property
    def is_factor(self) -> bool:
        return self.letter in "wpnt"

    def moved(self, steps: Array) -> Array:
        if self.is_factor:
            return _nearest_valid(self.letter, self.value * np.exp(self.step * steps))
        return self.value + self.step * steps


def _nearest_valid(letter: str, values: Array) -> Array:
    if letter == "p":
        return values.clip(-HIGHEST_POWER, HIGHEST_POWER)
    return values.round().clip(2, MAX_WINDOW) if letter == "n" else values


class Part(NamedTuple):
    """A term's formula, or that of one of its conditions. A condition is on a flag, or else it marks out a zone."""

    formula: Node
    sign: int = 1  # which makes high values the forbidden ones
    cut: float | None = None  # of a flag: the condition holds where sign*formula is above it
    offset: str | None = None  # of a zone: the hole that says how many spreads its border lies past the term's bound


@dataclass(frozen=True)
class Sketch:
    """A term that lacks its bound. It forbids the steps at which all its parts are high together."""

    parts: tuple[Part, ...]
    length: float
    holes: Mapping[str, Hole] = field(default_factory=dict)  # by their names in the formulas: ?0, ?1 and so on

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that it uses."""
        return frozenset(name for part in self.parts for name in tree.names(part.formula, {})).difference(self.holes)

    @cached_property
    def remembers(self) -> bool:
        return any(memories(part.formula, {}) for part in self.parts)

    @property
    def is_envelope(self) -> bool:
        return is_envelope(self.parts[0].formula)

    @property
    def has_flag(self) -> bool:
        return any(part.cut is not None for part in self.parts)

    def formula(self, at: int) -> Node:
        """The formula of one part, with the numbers as they stand."""
        return substituted(self.parts[at].formula, {name: hole.value for name, hole in self.holes.items()})

    def offset(self, at: int) -> float:
        """The offset of one part as it stands, which is 0 unless that is a zone."""
        name = self.parts[at].offset
        return self.holes[name].value if name else 0

    def values(self, sample: Sample, tries: Mapping[str, Array] | None = None, without: int | None = None) -> Array:
        """The least of its parts in each step, in spreads. `tries` has a column of numbers for each hole."""
        tries = tries or {name: np.array([[hole.value]]) for name, hole in self.holes.items()}
        numbers = {name: column.astype(sample.dtype) for name, column in tries.items()}
        least = sample.dtype(np.inf)
        for at, part in enumerate(self.parts):
            if at == without:
                continue
            values = np.atleast_2d(sample.values(part.formula, numbers))
            if part.cut is not None:
                values = np.where(part.sign * values > part.cut, -OUTSIDE, OUTSIDE).astype(sample.dtype)
            else:
                values = part.sign * standardised(values, sample)[0] - (numbers[part.offset] if part.offset else 0)
            least = np.minimum(least, values)
        return np.asarray(least)


class Production(NamedTuple):
    """One rule of the grammar: a template such as `x + w*y`, which builds a formula from shorter ones."""

    template: Node
    operands: str  # those of the letters x, y, f and g that it has
    letters: str  # of its numbers
    remembers: bool
    divisor: Node | None

    @property
    def length(self) -> float:
        operators = 2 if self.remembers else 1
        return OPERATOR_LENGTH * operators + NUMBER_LENGTH * len(self.letters)

    @property
    def tries(self) -> int:
        searched_numbers = len(self.letters.replace("z", ""))
        return TRIES[min(searched_numbers, len(TRIES) - 1)]


def productions() -> list[Production]:
    found = []
    for template in (_template(text) for operator in OPERATORS.values() for text in operator.proposes):
        names = tree.names(template, {})
        operands = "".join(name for name in "xyfg" if name in names)
        letters = "".join(name for name in names if name not in operands)
        found.append(Production(template, operands, letters, bool(memories(template, {})), poles.fraction(template)[1]))
    return found


def _template(text: str) -> Node:
    """The parser wants plain numbers in a memory, so two stand in for their letters while it reads."""
    stand_ins: dict[str, Node] = {"n": Number(MAX_WINDOW - 1), "t": Number(np.pi)}
    letters: dict[Node, Node] = {number: Name(letter) for letter, number in stand_ins.items()}
    return tree.rewritten(Parser(text, definitions=stand_ins).whole(), lambda node: letters.get(node, node))


def first_tries(
    production: Production, x: Array, y: Array, orders: Sequence[Array], sample: Sample
) -> dict[str, list[Array]]:
    """The numbers to try first: for each letter, its values and their steps, by partner and by try.

    `y` has a row of values for each partner, and `orders` has a random permutation of the tries for each letter.
    """
    if not production.letters:
        return {}
    _, centre_x, spread_x = standardised(x, sample)
    _, centre_y, spread_y = standardised(y, sample)
    ratio, count, tries = spread_x / spread_y, len(orders[0]), {}
    longest_window = float(np.clip(sample.steps.lengths.mean() / 2, 8, MAX_WINDOW))
    dt = float(sample.steps.dt.mean())
    for letter, order in zip(production.letters, orders, strict=True):
        uniform = (order + 0.5) / count  # a Latin hypercube: each letter's tries cover its range
        normal = ndtri(uniform)
        by_letter: dict[str, tuple[Array, Array | float]] = {
            "a": (centre_x + 1.1 * spread_x * normal, 0.4 * spread_x),  # a value of x
            "z": (x.min() + 0 * uniform, 0.02 * spread_x),  # the least x, from which an amount is counted
            "b": (centre_y + 1.1 * spread_y * normal, 0.4 * spread_y),  # a value of y
            "w": (ratio * np.exp(0.8 * normal), 0.3),  # a weight that makes y like x
            "s": (0.7 * ratio * normal, 0.3 * ratio),  # the same, with either sign
            "p": (4 * uniform - 2, 0.3),  # a power
            "n": (1.5 * (longest_window / 1.5) ** uniform, 0.3),  # a count of rows
            "t": (dt * longest_window**uniform, 0.3),  # a time
        }
        values, step = by_letter[letter]
        tries[letter] = [np.broadcast_to(one, (len(y), count)) for one in (_nearest_valid(letter, values), step)]
    if "b" in production.letters and len(y) == 1:
        # Half of the centres are tried where the bad episodes go and the good ones do not.
        rows = _isolated_bad_rows(x, y[0], sample, count // 2)
        for letter, values in (("a", x), ("b", y[0])):
            usual_values = tries[letter][0][0]
            tries[letter][0] = np.append(values[rows], usual_values[len(rows) :])[None]
    return tries


def _isolated_bad_rows(x: Array, y: Array, sample: Sample, count: int) -> Array:
    """The bad rows within the good range of x and y that lie furthest from any good row, as in a keep-out zone."""
    points = np.column_stack([x, y])
    good, bad = np.split(points / points[: sample.split].std(0).clip(min=1e-30), [sample.split])
    is_within = np.all((good.min(0) < bad) & (bad < good.max(0)), axis=1)
    distances = np.where(is_within, KDTree(good).query(bad)[0], 0)
    return sample.split + np.resize(np.argsort(-distances)[: 4 * count : 4], count)
