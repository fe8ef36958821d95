"""From a sketch to a term: its numbers are rounded, and its bound is set at the good episodes' edge."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.envelopes import fit_envelope
from icrl.constraints.rules.rounding import rounded, rounded_up
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE, peak_edge, standardised
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import Hole, Part, Sketch
from icrl.constraints.synthesis.operands import MOST_LEVELS
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.operators import OPERATORS
from icrl.language.printer import text
from icrl.language.reading import parsed
from icrl.language.structure import memories
from icrl.language.tree import Call, Name, Node, Number

ENVELOPE_LENGTH = 6.0  # of a piecewise-linear envelope, as a term of the grammar
FEW_VALUES = 64  # a formula with at most so many values gets its bound midway between two
CAUTION_RANGE = (0.1, 0.25)  # scales


class Predicate(NamedTuple):
    """The comparison `sign*formula > level`. A draft forbids the steps at which all of its predicates hold."""

    formula: Node
    sign: int
    level: float
    spread: float  # of the formula in the good steps, or 0 for a flag

    @property
    def is_flag(self) -> bool:
        return not self.spread

    def excess(self, sample: Sample) -> Array:
        """How many spreads each step is past the level. A flag is far past it or far short of it."""
        past = self.sign * sample.values(self.formula) - self.level
        if self.is_flag:
            return np.where(past > 0, -OUTSIDE, OUTSIDE).astype(past.dtype)
        return past / self.spread


class Draft(NamedTuple):
    """A sketch whose bound lies exactly at the good episodes' edge."""

    sketch: Sketch
    predicates: tuple[Predicate, ...]
    tail_scale: float  # spreads

    def excess(self, sample: Sample) -> Array:
        """How many spreads each step is past the edge."""
        return np.min([predicate.excess(sample) for predicate in self.predicates], axis=0)


def draft_of(sketch: Sketch, sample: Sample) -> Draft | None:
    """Put a sketch's bound at the edge. None if it has no value somewhere, or never applies to a good step."""
    sketch = replace(sketch, holes={name: _rounded(hole) for name, hole in sketch.holes.items()})
    values = sketch.values(sample)
    edge = peak_edge(sample.peaks(values), sample.good, sample.tolerance.violating_share)
    top = edge.top.item()
    if not (np.isfinite(values).all() and np.isfinite(top)):
        return None
    predicates = []
    for at, part in enumerate(sketch.parts):
        formula = sketch.formula(at)
        if part.cut is not None:
            predicates.append(Predicate(formula, part.sign, part.cut, 0.0))
            continue
        part_values = sample.values(formula)
        centre, spread = _centre_and_spread(part_values, sample)
        level = part.sign * centre + spread * (top + sketch.offset(at))
        if sketch.holes and memories(formula, {}) and level < (part.sign * part_values).min() + BLUR * spread:
            return None  # a count that must stay at 0 says no more than a plain bound
        predicates.append(Predicate(formula, part.sign, level, spread))
    return Draft(sketch, tuple(predicates), edge.tail_scale.item())


def sketch_of(term: Term, sample: Sample) -> Sketch:
    """Turn a term that was found earlier back into a sketch, so that it can be ranked among new ones."""
    parts, holes, limit_level = list[Part](), dict[str, Hole](), 0.0
    for inequality in term.inequalities:
        formula, sign = parsed(inequality.expression), inequality.sign
        values = sample.values(formula)
        centre, spread = _centre_and_spread(values, sample)
        level = sign * (inequality.value - centre) / (spread or 1)
        if not parts:
            parts.append(Part(formula, sign))
            limit_level = level
        elif len(np.unique(values)) <= MOST_LEVELS:
            parts.append(Part(formula, sign, cut=sign * inequality.value))
        else:
            name = f"?{len(holes)}"
            parts.append(Part(formula, sign, offset=name))
            holes[name] = Hole.of_offset(level - limit_level)
    return Sketch(tuple(parts), term.length, holes)


def _centre_and_spread(values: Array, sample: Sample) -> tuple[float, float]:
    _, centre, spread = standardised(values, sample)
    return centre.item(), spread.item()


def _rounded(hole: Hole) -> Hole:
    value = float(f"{hole.value:.3g}") if hole.is_factor else rounded(hole.value, hole.step / 20)
    return hole._replace(value=value)


def envelope_sketch(bounded: str, along: str, sign: int, sample: Sample) -> Sketch | None:
    """A piecewise-linear bound on one variable as a function of another. It is the last resort."""
    places = sample.signal(Name(along))[: sample.split].astype(float)
    values = sample.signal(Name(bounded))[: sample.split].astype(float)
    envelope = fit_envelope((places, sign * values), sample.steps.owners[sample.rows[: sample.split]])
    if envelope is None:
        return None
    return Sketch((Part(parsed(f"{bounded} - {envelope.written(along, sign)}"), sign),), ENVELOPE_LENGTH)


def room_of(draft: Draft, excess: Array, sample: Sample) -> float:
    """How many spreads past the edge the bound is to lie. Few episodes need room for the next, which may go further."""
    room = (draft.tail_scale - BLUR) * min(1, 6 / sample.good) + BLUR / 4
    depths = sample.peaks(excess)[sample.good :]
    if (depths > BLUR).any():  # the mildest bad episodes must still break it
        room = min(room, float(np.quantile(depths[depths > BLUR], 0.1)) / 2)
    levels = np.unique(excess[excess > OUTSIDE / 2])
    if 1 < len(levels) <= FEW_VALUES:
        return max(room, float(np.diff(levels).min()) / 2)
    return room


def fastest_first(draft: Draft, sample: Sample) -> Draft:
    """Choose as the limit the predicate that changes fastest, since an agent can act on it. The rest are conditions."""

    def slowness(predicate: Predicate) -> float:
        return np.inf if predicate.is_flag else -abs(np.diff(predicate.excess(sample))).mean()

    return draft._replace(predicates=tuple(sorted(draft.predicates, key=slowness)))


def usual_depth(depths: Array) -> float:
    """The median depth of a violation, in spreads. It becomes the term's scale."""
    violations = depths[depths > BLUR]
    return float(np.clip(np.median(violations), 0.2, 4)) if len(violations) else 1.0


def as_term(draft: Draft, room: float, sample: Sample, has_clock: bool, last_action_copies: Mapping[str, str]) -> Term:
    """Write a draft in the rule language, with its bound `room` spreads past the edge."""

    def inequality(predicate: Predicate, scale: float) -> Inequality:
        if not predicate.is_flag:
            level = rounded_up(predicate.level + room * predicate.spread, predicate.spread * room / 2)
        elif has_clock and _detects_any_switch(predicate, sample):
            level = 0.0  # so that it holds at any other rate of sampling
        else:
            level = rounded(predicate.level, _flag_scale(predicate, sample) or 1)
        expression = _written(predicate.formula, has_clock, last_action_copies)
        value = predicate.sign * level + 0.0  # never -0.0
        return Inequality(expression, predicate.sign > 0, value, scale).without_pole(sample.steps.values)

    limit, *conditions = draft.predicates
    depth = usual_depth(sample.peaks(draft.excess(sample))[sample.good :])
    return Term(
        inequality(limit, depth * limit.spread),
        tuple(inequality(one, _flag_scale(one, sample) if one.is_flag else 0.1 * one.spread) for one in conditions),
        caution=float(np.clip(1.5 * draft.tail_scale / depth, *CAUTION_RANGE)),
        length=draft.sketch.length,
    )


def _detects_any_switch(flag: Predicate, sample: Sample) -> bool:
    """Whether it is on a rate, and holds exactly where that rate is above 0."""
    values = flag.sign * sample.values(flag.formula)
    return tree.is_call(flag.formula, "rate") and np.array_equal(values > flag.level, values > 0)


def _flag_scale(flag: Predicate, sample: Sample) -> float:
    """A quarter of the distance from its level to the nearest value that the flag takes."""
    return float(abs(flag.sign * sample.values(flag.formula) - flag.level).min()) / 4


def _written(formula: Node, has_clock: bool, last_action_copies: Mapping[str, str]) -> str:
    """The formula as a person would write it. Without a clock it counts rows, and so keeps its meaning with one."""

    def plain(node: Node) -> Node:
        match node:
            case Call("+" | "-" as sign, (left, Number(value))) if value < 0:
                return tree.call("+" if sign == "-" else "-", left, -value)
            case Call("+", (left, Call("*", (Number(value), right)))) if value < 0:
                return tree.call("-", left, tree.call("*", -value, right))
            case Call("rate", (Name(action),)) if action in last_action_copies and not has_clock:
                return tree.call("-", Name(action), Name(last_action_copies[action]))  # which needs no memory
            case Call(name, arguments) if not has_clock:
                return Call(OPERATORS[name].in_rows or name, arguments)
        return node

    return text(tree.rewritten(formula, plain))
