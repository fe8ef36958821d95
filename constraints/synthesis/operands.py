"""The shortest formulas, which longer ones are built from. Of any that behave alike on the data, the first is kept."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.edges import standardised
from icrl.constraints.synthesis.evidence import Sample, substituted
from icrl.constraints.synthesis.grammar import ABS_LENGTH, OPERATOR_LENGTH, Part, Production, Sketch
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.structure import memories
from icrl.language.tree import Call, Name, Node, call

FEATURE_LENGTH = 0.5  # of a feature that the user defined
FUNCTION_LENGTH = 1 + OPERATOR_LENGTH + ABS_LENGTH  # of a function of an input, or of a group of inputs
ALIKE = 0.995  # the correlation at which a function of an input adds nothing to it
MOST_LEVELS = 4  # values of a flag
MOST_GROUPS, MOST_DIFFERENCES = 64, 30


class Operand(NamedTuple):
    """A short formula, with what the sample shows of it."""

    formula: Node
    length: float
    values: Array  # in the sample
    names: frozenset[str]
    remembers: bool
    cuts: list[float]  # midway between the values of a flag. Any other formula has none.
    sign: int  # that all its values have, or 0
    spread: float
    words: frozenset[str]  # in the names of its inputs
    varies: bool  # whether it changes within an episode. If not, its memory is only a clock.

    @classmethod
    def of(cls, formula: Node, length: float, values: Array, sample: Sample) -> "Operand":
        levels, names = np.unique(values), frozenset(tree.names(formula, {}))
        return cls(
            formula,
            length,
            values,
            names,
            remembers=bool(memories(formula, {})),
            cuts=((levels[1:] + levels[:-1]) / 2).tolist() if len(levels) <= MOST_LEVELS else [],
            sign=int(levels[0] >= 0) - int(levels[-1] <= 0),
            spread=float(values.std()),
            words=frozenset(re.findall(r"[^\W\d_]+", " ".join(names))),
            varies=bool(np.any(values != np.repeat(values[sample.starts], sample.lengths))),
        )

    def may_share_unit(self, other: "Operand") -> bool:
        """Whether their spreads are alike. Names that share a word allow a wider difference."""
        widest_ratio = 8 if self.words & other.words else 1.5
        return max(self.spread, other.spread) < widest_ratio * min(self.spread, other.spread)

    @property
    def is_flag(self) -> bool:
        return bool(self.cuts)

    @property
    def is_input(self) -> bool:
        return isinstance(self.formula, Name)

    @property
    def is_curved(self) -> bool:
        """Whether it is a square or a sine, which is worth a bound only beside something else."""
        return len(self.names) == 1 and not self.remembers and self.length >= FUNCTION_LENGTH

    def sketch(self, sign: int = 1) -> Sketch:
        return Sketch((Part(self.formula, sign),), self.length)


def operands(
    variables: Sequence[str], actions: Collection[str], productions: Sequence[Production], sample: Sample
) -> list[Operand]:
    """The variables, the functions of each that have no number to fit, and the functions of groups of like inputs."""
    found = [one for variable in variables for one in _of_variable(variable, productions, sample)]
    continuous = [one for one in found if one.is_input and not one.is_flag]
    groups = list(dict.fromkeys(_groups(continuous, actions, sample)))
    for members in groups[:MOST_GROUPS]:
        found += _of_group(members, productions, sample)
    return found


def _of_variable(variable: str, productions: Sequence[Production], sample: Sample) -> list[Operand]:
    kept = list[Operand]()
    _add_if_new(kept, Name(variable), FEATURE_LENGTH if variable in sample.steps.features else 1.0, sample)
    if not kept:
        return []
    plain = kept[0]
    _add_if_new(kept, call("abs", plain.formula), plain.length + ABS_LENGTH, sample)
    for production in productions:
        takes_it = production.operands == "x" or (production.operands == "f" and plain.is_flag)
        if not takes_it or production.letters or (production.remembers and not plain.varies):
            continue
        formula = substituted(production.template, {"x": plain.formula, "f": plain.formula})
        may_be_angle = np.ptp(plain.values) < 4 * np.pi
        if may_be_angle or not tree.is_call(formula, "sin", "cos"):
            _add_if_new(kept, formula, FUNCTION_LENGTH, sample)
    for memory in [one for one in kept if one.remembers]:
        _add_if_new(kept, call("abs", memory.formula), memory.length + ABS_LENGTH, sample)
    return kept


def _of_group(members: Sequence[str], productions: Sequence[Production], sample: Sample) -> list[Operand]:
    kept = list[Operand]()
    for template in (one.template for one in productions if one.operands == "g"):
        assert isinstance(template, Call)
        arguments = (substituted(template.arguments[0], {"g": Name(name)}) for name in members)
        _add_if_new(kept, call(template.operator, *arguments), FUNCTION_LENGTH, sample)
    return kept


def _add_if_new(kept: list[Operand], formula: Node, length: float, sample: Sample) -> None:
    """Keep a formula, unless it is constant, lacks a value somewhere, or behaves like one that is kept."""
    values = sample.values(formula)
    if not (np.isfinite(values).all() and np.ptp(values) > 0):
        return
    if not kept or abs(np.corrcoef(values, [one.values for one in kept])[0, 1:]).max() < ALIKE:
        kept.append(Operand.of(formula, length, values, sample))


def _groups(inputs: Sequence[Operand], actions: Collection[str], sample: Sample) -> Iterator[tuple[str, ...]]:
    """Groups of like inputs. A family is the actions, or the inputs whose names differ in one word or number."""
    families: dict[tuple[str, ...], list[Operand]] = {(): [one for one in inputs if one.names <= set(actions)]}
    for one in inputs:
        words = re.findall(r"[^\W\d_]+|\d+", min(one.names))
        if len(words) > 1:
            for at in range(len(words)):
                families.setdefault((*words[:at], "*", *words[at + 1 :]), []).append(one)
    for members in families.values():
        if len(members) < 2:
            continue
        names = np.array([min(one.names) for one in members])
        good = np.array([one.values for one in members])[:, : sample.split]
        spreads = good.std(1)
        if spreads.max() < 8 * spreads.min():
            yield tuple(names.tolist())
            continue
        # Unnamed inputs differ only in a number, whatever they measure. So only those that share an extreme count.
        for extremes in (good.max(1), good.min(1), abs(good).max(1)):
            for extreme, spread in zip(extremes, spreads, strict=True):
                alike = abs(extremes - extreme) < 0.2 * np.minimum(spreads, spread)
                if alike.sum() > 1:
                    yield tuple(names[alike].tolist())


def differences(inputs: Sequence[Operand], sample: Sample) -> list[Operand]:
    """The differences of inputs that may be coordinates on one axis, as of two bodies. The most alike come first."""
    if not inputs:
        return []
    _, centres, spreads = (one.ravel() for one in standardised(np.array([one.values for one in inputs]), sample))

    def unlikeness(pair: tuple[int, int]) -> float:
        first, second = pair
        apart = abs(centres[first] - centres[second]) / (spreads[first] + spreads[second])
        in_values = float(apart + abs(np.log(spreads[first] / spreads[second])))
        return in_values - 1 if inputs[first].words & inputs[second].words else in_values

    pairs = sorted(combinations(range(len(inputs)), 2), key=unlikeness)[:MOST_DIFFERENCES]
    return [
        Operand.of(call("-", x.formula, y.formula), 1 + OPERATOR_LENGTH, x.values - y.values, sample)
        for x, y in ((inputs[first], inputs[second]) for first, second in pairs)
    ]
