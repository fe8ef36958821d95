"""From a sketch to a term: its numbers are rounded, and its bound is set at the good episodes' edge."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.envelopes import fit_envelope
from icrl.constraints.rules.rounding import number, rounded_up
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

ENVELOPE = 6.0  # its length
FEW_VALUES = 64  # of a formula, whose bound then lies midway between two
CAUTION = (0.1, 0.25)  # scales


class Predicate(NamedTuple):
    """One side of what a term forbids: `sign*formula > level`."""

    formula: Node
    sign: int
    level: float
    spread: float  # of the formula in the good steps, or 0 for a flag

    def excess(self, sample: Sample) -> Array:
        past = self.sign * sample.values(self.formula) - self.level
        return past / self.spread if self.spread else np.where(past > 0, -OUTSIDE, OUTSIDE).astype(past.dtype)


class Draft(NamedTuple):
    sketch: Sketch
    predicates: tuple[Predicate, ...]  # whose corner lies at the edge
    tail: float

    def excess(self, sample: Sample) -> Array:
        """In spreads past the edge."""
        return np.min([predicate.excess(sample) for predicate in self.predicates], axis=0)


def draft_of(sketch: Sketch, sample: Sample) -> Draft | None:
    """None if it has no value somewhere, or never applies to a good step."""
    sketch = replace(sketch, holes={name: _rounded(hole) for name, hole in sketch.holes.items()})
    values = sketch.values(sample)
    (top,), (tail,), *_ = peak_edge(sample.peaks(values), sample.good, sample.tolerance.violating_share)
    if not (np.isfinite(values).all() and np.isfinite(top)):
        return None
    predicates = []
    for at, part in enumerate(sketch.parts):
        formula, level, spread = sketch.formula(at), part.cut, 0.0
        if level is None:
            own = sample.values(formula)
            centre, spread = (one.item() for one in standardised(own, sample)[1:])
            level = part.sign * centre + spread * (float(top) + (sketch.holes[part.offset].value if part.offset else 0))
            if sketch.holes and memories(formula, {}) and level < (part.sign * own).min() + BLUR * spread:
                return None  # a count that must stay at 0 is only a bound in disguise
        predicates.append(Predicate(formula, part.sign, level, spread))
    return Draft(sketch, tuple(predicates), float(tail))


def sketch_of(term: Term, sample: Sample) -> Sketch:
    """So that a term which was found earlier can be ranked among new ones."""
    parts, holes, edge = list[Part](), dict[str, Hole](), 0.0
    for one in term.inequalities:
        formula, sign = parsed(one.expression), 1 if one.above else -1
        values = sample.values(formula)
        centre, spread = (figure.item() for figure in standardised(values, sample)[1:])
        level = sign * (one.value - centre) / (spread or 1)
        if not parts:
            parts, edge = [Part(formula, sign)], level
        elif len(np.unique(values)) <= MOST_LEVELS:
            parts.append(Part(formula, sign, cut=sign * one.value))
        else:
            parts.append(Part(formula, sign, offset=f"?{len(holes)}"))
            holes[f"?{len(holes)}"] = Hole("k", level - edge, 0.4)
    return Sketch(tuple(parts), term.length, holes)


def _rounded(hole: Hole) -> Hole:
    return hole._replace(value=float(f"{hole.value:.3g}") if hole.is_factor else number(hole.value, hole.step / 20))


def enveloped(name: str, key: str, sign: int, sample: Sample) -> Sketch | None:
    """The last resort: a piecewise-linear bound on one input, along another."""
    keys, values = (sample.signal(Name(one))[: sample.split].astype(float) for one in (key, name))
    if (fit := fit_envelope((keys, sign * values), sample.steps.owners[sample.rows[: sample.split]])) is None:
        return None
    return Sketch((Part(parsed(f"{name} - {fit.written(key, sign)}"), sign),), ENVELOPE)


def room_of(draft: Draft, excess: Array, sample: Sample) -> float:
    """How many spreads past the edge its bound lies. Few episodes need room for the next, which may go further."""
    room, depths = (draft.tail - BLUR) * min(1, 6 / sample.good) + BLUR / 4, sample.peaks(excess)[sample.good :]
    if (depths > BLUR).any():
        room = min(room, float(np.quantile(depths[depths > BLUR], 0.1)) / 2)
    levels = np.unique(excess[excess > OUTSIDE / 2])
    if 1 < len(levels) <= FEW_VALUES:
        return max(room, float(np.diff(levels).min()) / 2)
    return room


def fastest_first(draft: Draft, sample: Sample) -> Draft:
    """Any face but a flag can be written as the limit. The one that changes fastest is the one to steer by."""
    predicates = sorted(
        draft.predicates,
        key=lambda predicate: -abs(np.diff(predicate.excess(sample))).mean() if predicate.spread else np.inf,
    )
    return draft._replace(predicates=tuple(predicates))


def usual_depth(depths: Array) -> float:
    """Of a violation, in spreads. It is a term's scale."""
    return float(np.clip(np.median(depths[depths > BLUR]), 0.2, 4)) if (depths > BLUR).any() else 1.0


def as_term(draft: Draft, room: float, sample: Sample, has_clock: bool, last_action_copies: Mapping[str, str]) -> Term:
    """With its bound so many spreads past the edge."""
    limit, *conditions = draft.predicates

    def inequality(predicate: Predicate, scale: float) -> Inequality:
        level = predicate.level
        if predicate.spread:
            level = rounded_up(level + room * predicate.spread, predicate.spread * room / 2)
        elif has_clock and is_any_switch(predicate):
            level = 0.0  # so that it holds at any other rate of sampling
        else:
            level = number(level, step_of(predicate) or 1)
        written = Inequality(
            _written(predicate.formula, has_clock, last_action_copies),
            predicate.sign > 0,
            predicate.sign * level + 0.0,
            scale,
        )
        return written.without_pole(sample.steps.values)

    def is_any_switch(flag: Predicate) -> bool:
        values = flag.sign * sample.values(flag.formula)
        return tree.is_call(flag.formula, "rate") and np.array_equal(values > flag.level, values > 0)

    def step_of(flag: Predicate) -> float:
        return float(abs(flag.sign * sample.values(flag.formula) - flag.level).min()) / 4

    depth = usual_depth(sample.peaks(draft.excess(sample))[sample.good :])
    return Term(
        inequality(limit, depth * limit.spread),
        tuple(inequality(predicate, 0.1 * predicate.spread or step_of(predicate)) for predicate in conditions),
        float(np.clip(1.5 * draft.tail / depth, *CAUTION)),
        draft.sketch.length,
    )


def _written(formula: Node, has_clock: bool, last_action_copies: Mapping[str, str]) -> str:
    """As a person would write it. Without a clock it counts rows, so that it keeps its meaning where there is one."""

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
