"""The ways to make a sketch longer: apply a production to one of its parts, or give it another condition.

A move takes a partner, which is the operand that it joins to the sketch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.edges import OUTSIDE, standardised
from icrl.constraints.synthesis.evidence import Sample, substituted
from icrl.constraints.synthesis.grammar import ABS_LENGTH, NUMBER_LENGTH, Hole, Part, Production, Sketch, first_tries
from icrl.constraints.synthesis.operands import Operand
from icrl.constraints.synthesis.units import keeps_unit
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.tree import Name, call

OFFSETS = (-2.2, -1.3, -0.4, 0.5, 1.4)  # spreads from a term's bound, at which the border of a zone is first tried
SIGNS = (1, -1)

Merits = Callable[[Array], Array]  # gives the merit of a bound on each row of standardised values


class MoveResult(NamedTuple):
    """The best sketch that a move gave with one partner."""

    merit: float  # of its values alone, without its prior
    length: float
    build: Callable[[], Sketch]  # which is called only for the best results


@dataclass(frozen=True, eq=False)
class Apply:
    """The move in which one part of the sketch becomes the x of a production, and the partner its y."""

    sketch: Sketch
    at: int
    production: Production
    effort: int = 1  # times the usual tries

    def added_length(self, partner: Operand | None) -> float:
        return self.production.length + (partner.length if partner else 0)

    def tries(self, partner: Operand | None) -> int:
        return self.effort * self.production.tries

    def draw(self, rng: np.random.Generator) -> list[Array]:
        """Draw all that is random in one call of `results`."""
        return [rng.permutation(self.tries(None)) for _ in self.production.letters]

    def results(
        self, partners: Sequence[Operand | None], sample: Sample, merits_of: Merits, drawn: Sequence[Array]
    ) -> Iterator[MoveResult]:
        """For each partner, the best numbers and sign for the new formula, and the same for its absolute value."""
        formula, template = self.sketch.formula(self.at), self.production.template
        x = sample.values(formula)
        y = np.array([x if partner is None else partner.values for partner in partners])
        tries = first_tries(self.production, x, y, drawn, sample)
        if self.production.remembers:
            numbers = {letter: values.reshape(-1, 1) for letter, (values, _) in tries.items()}
            values = sample.values(substituted(template, {"x": formula}), numbers)
        else:
            numbers = {letter: values[..., None].astype(x.dtype) for letter, (values, _) in tries.items()}
            values = sample.values(template, {"x": x, "y": y[:, None], **numbers})
        # The axes are: without and with `abs`, the sign, the partner, and the try.
        merits = self._merits(values.reshape(-1, len(x)), sample, merits_of).reshape(2, 2, len(partners), -1)
        for with_abs, place in np.argwhere(merits.max((1, 3)) > -np.inf).tolist():
            side, best = divmod(int(merits[with_abs, :, place].argmax()), merits.shape[-1])
            holes = [
                Hole(letter, float(starts[place, best]), float(steps[place, best]))
                for letter, (starts, steps) in tries.items()
            ]
            length = self.sketch.length + self.added_length(partners[place]) + (ABS_LENGTH if with_abs else 0)
            build = partial(self._grown, partners[place], holes, bool(with_abs), SIGNS[side], length)
            yield MoveResult(merits[with_abs, side, place, best], length, build)

    def _merits(self, values: Array, sample: Sample, merits_of: Merits) -> Array:
        """The merits without and with `abs`, by sign and by row. Only a row that swings about 0 is tried with `abs`."""
        scaled, centre, spread = standardised(values, sample)
        swings = (abs(centre) < 1.3 * spread).ravel() & (values.min(1) < 0) & (values.max(1) > 0)
        scaled = np.concatenate([scaled, standardised(abs(values[swings]), sample)[0]])
        signed = np.concatenate([scaled, -scaled])
        if len(self.sketch.parts) > 1:
            signed = np.minimum(signed - self.sketch.offset(self.at), self.sketch.values(sample, without=self.at))
        plain, absolute = np.split(merits_of(signed).reshape(2, -1), [len(values)], axis=1)
        merits = np.full((2, 2, len(values)), -np.inf)
        merits[0] = plain
        merits[1][:, swings] = absolute
        return merits

    def _grown(
        self, partner: Operand | None, holes: Sequence[Hole], with_abs: bool, sign: int, length: float
    ) -> Sketch:
        parts = list(self.sketch.parts)
        named = {f"?{at}": hole for at, hole in enumerate(holes, len(self.sketch.holes))}
        operands = {"x": parts[self.at].formula, "y": partner.formula if partner else Name("y")}
        numbers = {hole.letter: Name(name) for name, hole in named.items()}
        formula = substituted(self.production.template, {**operands, **numbers})
        parts[self.at] = parts[self.at]._replace(formula=call("abs", formula) if with_abs else formula, sign=sign)
        return Sketch(tuple(parts), length, {**self.sketch.holes, **named})


@dataclass(frozen=True, eq=False)
class Restrict:
    """The move after which the sketch applies only where the partner is high, or only where it is low."""

    sketch: Sketch

    def added_length(self, partner: Operand) -> float:
        return partner.length + (0 if partner.is_flag else NUMBER_LENGTH + ABS_LENGTH)

    def tries(self, partner: Operand) -> int:
        return len(_borders(partner))

    def draw(self, rng: np.random.Generator) -> list[Array]:
        return []

    def results(
        self, partners: Sequence[Operand], sample: Sample, merits_of: Merits, drawn: Sequence[Array]
    ) -> Iterator[MoveResult]:
        """For each side of each partner, the best place for the condition's border."""
        values, conditions, restricted = self.sketch.values(sample), [], []
        scaled_partners = standardised(np.array([partner.values for partner in partners]), sample)[0]
        for partner, scaled in zip(partners, scaled_partners, strict=True):
            borders = np.array(_borders(partner), values.dtype)[:, None]
            for sign in SIGNS:
                conditions.append((partner, sign))
                if partner.is_flag:
                    restricted.append(np.where(sign * partner.values > sign * borders, values, OUTSIDE))
                else:
                    restricted.append(np.minimum(values, sign * scaled - borders))
        ends = np.cumsum(list(map(len, restricted)))
        by_condition = np.split(merits_of(np.concatenate(restricted)), ends[:-1])
        for (partner, sign), merits in zip(conditions, by_condition, strict=True):
            build = partial(self._grown, partner, sign, _borders(partner)[int(merits.argmax())])
            yield MoveResult(merits.max(), self.sketch.length + self.added_length(partner), build)

    def _grown(self, partner: Operand, sign: int, border: float) -> Sketch:
        holes = dict(self.sketch.holes)
        if partner.is_flag:
            part = Part(partner.formula, sign, cut=sign * border)
        else:
            name = f"?{len(holes)}"
            part = Part(partner.formula, sign, offset=name)
            holes[name] = Hole.of_offset(border)
        return Sketch((*self.sketch.parts, part), self.sketch.length + self.added_length(partner), holes)


def _borders(partner: Operand) -> Sequence[float]:
    return partner.cuts if partner.is_flag else OFFSETS


Move = Apply | Restrict
Expansion = tuple[Move, Operand | None]  # a move and its partner


def applications(
    sketch: Sketch, partners: Sequence[Operand], productions: Sequence[Production], sample: Sample
) -> Iterator[tuple[Apply, Operand | None]]:
    """Every sensible way to apply one of the productions to a part of the sketch."""
    others = [one for one in partners if not (one.remembers or one.is_flag or one.names & sketch.names)]
    for at, part in enumerate(sketch.parts):
        if part.cut is not None:
            continue
        x = Operand.of(part.formula, 0, sample.values(sketch.formula(at)), sample)
        for production in productions:
            move = Apply(sketch, at, production)
            if production.operands == "x" and production.remembers:
                if at == 0 and _can_remember(production, x):
                    yield move, None
            elif production.operands == "xy" and not x.is_flag:
                yield from ((move, y) for y in others if _can_join(production, x, y))


def _can_remember(production: Production, x: Operand) -> bool:
    if "z" in production.letters and not (x.is_input and x.sign <= 0):
        return False  # only an input that goes below 0 needs to be counted from its least value
    return x.varies and not x.remembers


def _can_join(production: Production, x: Operand, y: Operand) -> bool:
    if x.remembers and y.varies:
        return False  # a memory is joined only with what an episode holds fixed
    if ("a" in production.letters or "p" in production.letters) and not (x.is_input and y.is_input):
        return False  # a centre or a power belongs to inputs themselves
    if not production.letters and keeps_unit(production.template):
        return x.may_share_unit(y)  # only like things add up without a weight
    if "p" in production.letters:
        return x.sign > 0 and y.sign > 0
    if production.divisor is None:
        return True
    divisor = x if production.divisor == Name("x") else y
    return divisor.sign != 0 and divisor.is_input  # nothing is divided by what changes its sign


def restrictions(sketch: Sketch, partners: Sequence[Operand]) -> Iterator[tuple[Restrict, Operand]]:
    """Every sensible condition that one of the partners can put on the sketch."""
    move, limit = Restrict(sketch), sketch.parts[0].formula
    limit_names = set(tree.names(limit, {}))
    limit_is_flag = any(one.formula == limit for one in partners if one.is_flag)
    for partner in partners:
        shares_input = bool(partner.names & limit_names)
        if partner.is_flag:
            # A flag's past, or its change, may be a condition on the flag itself.
            is_sensible = partner.formula != limit and (partner.remembers or not shares_input)
        else:
            is_sensible = len(partner.names) == 1 and not (limit_is_flag or partner.remembers or shares_input)
        if is_sensible:
            yield move, partner
