"""The shortest formulas, which longer ones are built from. Of any that behave alike on the data, the first is kept."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.edges import standardised
from icrl.constraints.synthesis.evidence import Sample, filled
from icrl.constraints.synthesis.grammar import OPERATOR, SIZE, Part, Production, Sketch
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.structure import memories
from icrl.language.tree import Call, Name, Node, call

FEATURE, FUNCTION = 0.5, 1 + OPERATOR + SIZE  # lengths of a user's feature, and of a function of an input or a group
ALIKE = 0.995  # the correlation at which a function of an input adds nothing to it
MOST_LEVELS = 4  # values of a flag
MOST_GROUPS, MOST_DIFFERENCES = 64, 30


class Operand(NamedTuple):
    formula: Node
    length: float
    values: Array  # in the sample
    names: frozenset[str]
    remembers: bool
    cuts: list[float]  # between the values of a flag. Any other formula has none.
    sign: int  # that all its values have, or 0
    spread: float
    words: frozenset[str]  # of its inputs' names
    moves: bool  # within an episode. If not, its memory is only a clock.

    @classmethod
    def of(cls, formula: Node, length: float, values: Array, sample: Sample) -> "Operand":
        levels = np.unique(values)
        cuts = ((levels[1:] + levels[:-1]) / 2).tolist() if len(levels) <= MOST_LEVELS else []
        names, remembers = frozenset(tree.names(formula, {})), bool(memories(formula, {}))
        sign = int(levels[0] >= 0) - int(levels[-1] <= 0)
        moves = bool(np.any(values != np.repeat(values[sample.starts], sample.lengths)))
        words = frozenset(re.findall(r"[^\W\d_]+", " ".join(names)))
        return cls(formula, length, values, names, remembers, cuts, sign, float(values.std()), words, moves)

    def is_like(self, other: "Operand") -> bool:
        """Whether both may be in one unit."""
        return max(self.spread, other.spread) < (8 if self.words & other.words else 1.5) * min(
            self.spread, other.spread
        )

    @property
    def is_input(self) -> bool:
        return isinstance(self.formula, Name)

    @property
    def is_curved(self) -> bool:
        """A square or a sine, which is worth a bound only beside something else."""
        return len(self.names) == 1 and not self.remembers and self.length >= FUNCTION

    def sketch(self, sign: int = 1) -> Sketch:
        return Sketch((Part(self.formula, sign),), self.length)


def operands(
    variables: Sequence[str], actions: Collection[str], productions: Sequence[Production], sample: Sample
) -> list[Operand]:
    """The inputs and the user's features, functions of each that have no number to fit, and functions of groups."""

    def add(kept: list[Operand], formula: Node, length: float) -> None:
        values = sample.values(formula)
        if not (np.isfinite(values).all() and np.ptp(values) > 0):
            return
        if not kept or abs(np.corrcoef(values, [one.values for one in kept])[0, 1:]).max() < ALIKE:
            kept.append(Operand.of(formula, length, values, sample))

    found = list[Operand]()
    for variable in variables:
        add(own := list[Operand](), Name(variable), FEATURE if variable in sample.steps.features else 1.0)
        if not own:
            continue
        add(own, call("abs", Name(variable)), own[0].length + SIZE)
        for production in productions:
            if production.remembers and not own[0].moves:
                continue
            if not production.letters and production.operands in ("x", "f" if own[0].cuts else "x"):
                formula = filled(production.template, dict.fromkeys("xf", Name(variable)))
                if not tree.is_call(formula, "sin", "cos") or np.ptp(own[0].values) < 4 * np.pi:
                    add(own, formula, FUNCTION)
        for one in [one for one in own if one.remembers]:
            add(own, call("abs", one.formula), one.length + SIZE)
        found += own
    groups = dict.fromkeys(_groups([one for one in found if one.is_input and not one.cuts], actions, sample))
    for members in list(groups)[:MOST_GROUPS]:
        own = []
        for template in (one.template for one in productions if one.operands == "g"):
            assert isinstance(template, Call)
            arguments = (filled(template.arguments[0], {"g": Name(name)}) for name in members)
            add(own, call(template.operator, *arguments), FUNCTION)
        found += own
    return found


def _words(operand: Operand) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", min(operand.names))


def _groups(inputs: Sequence[Operand], actions: Collection[str], sample: Sample) -> Iterator[tuple[str, ...]]:
    """Like inputs: the actions, those whose names differ in one word, and those of such that share an extreme."""
    families: dict[tuple[str, ...], list[Operand]] = {(): [one for one in inputs if one.names <= set(actions)]}
    for one in inputs:
        words = _words(one)
        for at in range(len(words)) if len(words) > 1 else ():
            families.setdefault((*words[:at], "*", *words[at + 1 :]), []).append(one)
    for members in (members for members in families.values() if len(members) > 1):
        names, good = np.array([min(one.names) for one in members]), np.array([one.values for one in members])
        good = good[:, : sample.split]
        spreads = good.std(1)
        # The numbers of unnamed inputs say nothing, and their scales then differ widely.
        if spreads.max() < 8 * spreads.min():
            yield tuple(names.tolist())
        for extremes in (good.max(1), good.min(1), abs(good).max(1)):
            for extreme, spread in zip(extremes, spreads, strict=True):
                alike = abs(extremes - extreme) < 0.2 * np.minimum(spreads, spread)
                if alike.sum() > 1 and spreads.max() >= 8 * spreads.min():
                    yield tuple(names[alike].tolist())


def differences(inputs: Sequence[Operand], sample: Sample) -> list[Operand]:
    """Of the inputs that may be coordinates on one axis, as those of two bodies are. The most alike come first."""
    if not inputs:
        return []
    _, centres, spreads = (one.ravel() for one in standardised(np.array([one.values for one in inputs]), sample))

    def unlike(pair: tuple[int, int]) -> float:
        first, second = pair
        apart = abs(centres[first] - centres[second]) / (spreads[first] + spreads[second])
        return float(apart + abs(np.log(spreads[first] / spreads[second]))) - bool(
            inputs[first].words & inputs[second].words
        )

    pairs = sorted(combinations(range(len(inputs)), 2), key=unlike)[:MOST_DIFFERENCES]
    return [
        Operand.of(call("-", x.formula, y.formula), 1 + OPERATOR, x.values - y.values, sample)
        for x, y in ((inputs[first], inputs[second]) for first, second in pairs)
    ]
