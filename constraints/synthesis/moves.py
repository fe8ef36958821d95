"""The ways to make a sketch longer: apply a production to one of its parts, or give it another condition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from icrl.constraints.synthesis.edges import OUTSIDE, standardised
from icrl.constraints.synthesis.evidence import Sample, filled
from icrl.constraints.synthesis.grammar import NUMBER, SIZE, Hole, Part, Production, Sketch, first_tries
from icrl.constraints.synthesis.operands import Operand
from icrl.constraints.synthesis.units import keeps_unit
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.tree import Name, call

OFFSETS = (-2.2, -1.3, -0.4, 0.5, 1.4)  # spreads from a term's bound, at which the edge of a zone is first tried

Merits = Callable[[Array], Array]  # of rows of standardised values


class Tried(NamedTuple):
    merit: float  # of its values alone
    length: float
    sketch: Callable[[], Sketch]  # which is built only for the best


@dataclass(frozen=True, eq=False)
class Apply:
    """One part of the sketch becomes the x of a production. A partner is its y."""

    sketch: Sketch
    at: int
    production: Production
    effort: int = 1  # times the usual tries

    def added(self, partner: Operand | None) -> float:
        return self.production.length + (partner.length if partner else 0)

    def tries(self, partner: Operand | None) -> int:
        return self.effort * self.production.tries

    def drawn(self, rng: np.random.Generator) -> list[Array]:
        """All that is random in one call of `tried`."""
        return [rng.permutation(self.tries(None)) for _ in self.production.letters]

    def tried(
        self, partners: Sequence[Operand | None], sample: Sample, merits_of: Merits, drawn: Sequence[Array]
    ) -> Iterator[Tried]:
        """For each partner, the best numbers and side of the formula, and those of its size."""
        formula, template = self.sketch.formula(self.at), self.production.template
        x = sample.values(formula)
        y = np.array([x if one is None else one.values for one in partners])
        tries = first_tries(self.production, x, y, drawn, sample)
        if self.production.remembers:
            numbers = {letter: values.reshape(-1, 1) for letter, (values, _) in tries.items()}
            values = sample.values(filled(template, {"x": formula}), numbers)
        else:
            numbers = {letter: values[..., None].astype(x.dtype) for letter, (values, _) in tries.items()}
            values = sample.values(template, {"x": x, "y": y[:, None], **numbers})
        merits = self._merits(values.reshape(-1, len(x)), sample, merits_of).reshape(2, 2, len(partners), -1)
        for sized, place in np.argwhere(merits.max((1, 3)) > -np.inf).tolist():
            side, best = divmod(int(merits[sized, :, place].argmax()), merits.shape[-1])
            holes = [Hole(letter, *(float(one[place, best]) for one in both)) for letter, both in tries.items()]
            length = self.sketch.length + self.added(partners[place]) + SIZE * sized
            grown = partial(self._grown, partners[place], holes, bool(sized), 1 - 2 * side, length)
            yield Tried(merits[sized, side, place, best], length, grown)

    def _merits(self, values: Array, sample: Sample, merits_of: Merits) -> Array:
        """By whether it is the size that is bounded, and by side."""
        scaled, centre, spread = standardised(values, sample)
        is_signed = (abs(centre) < 1.3 * spread).ravel() & (values.min(1) < 0) & (values.max(1) > 0)
        scaled = np.concatenate([scaled, standardised(abs(values[is_signed]), sample)[0]])
        sides, part = np.concatenate([scaled, -scaled]), self.sketch.parts[self.at]
        if len(self.sketch.parts) > 1:
            offset = self.sketch.holes[part.offset].value if part.offset else 0
            sides = np.minimum(sides - offset, self.sketch.values(sample, without=self.at))
        by_side, merits = merits_of(sides).reshape(2, -1), np.full((2, 2, len(values)), -np.inf)
        merits[0], merits[1][:, is_signed] = np.split(by_side, [len(values)], axis=1)
        return merits

    def _grown(self, partner: Operand | None, holes: Sequence[Hole], sized: bool, sign: int, length: float) -> Sketch:
        parts, named = list(self.sketch.parts), {f"?{len(self.sketch.holes) + at}": one for at, one in enumerate(holes)}
        operands = {"x": parts[self.at].formula, "y": partner.formula if partner else Name("y")}
        formula = filled(self.production.template, operands | {one.letter: Name(name) for name, one in named.items()})
        parts[self.at] = parts[self.at]._replace(formula=call("abs", formula) if sized else formula, sign=sign)
        return Sketch(tuple(parts), length, {**self.sketch.holes, **named})


@dataclass(frozen=True, eq=False)
class Restrict:
    """The sketch applies only where a partner is high, or only where it is low."""

    sketch: Sketch

    def added(self, partner: Operand) -> float:
        return partner.length + (0 if partner.cuts else NUMBER + SIZE)

    def tries(self, partner: Operand) -> int:
        return len(partner.cuts or OFFSETS)

    def drawn(self, rng: np.random.Generator) -> list[Array]:
        return []

    def tried(
        self, partners: Sequence[Operand], sample: Sample, merits_of: Merits, drawn: Sequence[Array]
    ) -> Iterator[Tried]:
        """For each side of each partner, the best place for its edge."""
        values, rows = self.sketch.values(sample), []
        scaled = standardised(np.array([one.values for one in partners]), sample)[0]
        sides = [(one, own, sign) for one, own in zip(partners, scaled, strict=True) for sign in (1, -1)]
        for one, own, sign in sides:
            numbers = np.array(one.cuts or OFFSETS, values.dtype)[:, None]
            if one.cuts:
                rows.append(np.where(sign * one.values > sign * numbers, values, OUTSIDE))
            else:
                rows.append(np.minimum(values, sign * own - numbers))
        merits = np.split(merits_of(np.concatenate(rows)), np.cumsum(list(map(len, rows)))[:-1])
        for (one, _, sign), own in zip(sides, merits, strict=True):
            grown = partial(self._grown, one, sign, (one.cuts or OFFSETS)[own.argmax()])
            yield Tried(own.max(), self.sketch.length + self.added(one), grown)

    def _grown(self, partner: Operand, sign: int, number: float) -> Sketch:
        holes = dict(self.sketch.holes)
        if partner.cuts:
            part = Part(partner.formula, sign, cut=sign * number)
        else:
            part = Part(partner.formula, sign, offset=f"?{len(holes)}")
            holes[f"?{len(holes)}"] = Hole("k", number, 0.4)
        return Sketch((*self.sketch.parts, part), self.sketch.length + self.added(partner), holes)


Move = Apply | Restrict
Step = tuple[Move, Operand | None]


def applications(
    sketch: Sketch, partners: Sequence[Operand], productions: Sequence[Production], sample: Sample
) -> Iterator[tuple[Apply, Operand | None]]:
    others = [one for one in partners if not (one.remembers or one.cuts or one.names & sketch.names)]
    for at, part in enumerate(sketch.parts):
        if part.cut is not None:
            continue
        x = Operand.of(part.formula, 0, sample.values(sketch.formula(at)), sample)
        for production in productions:
            move = Apply(sketch, at, production)
            if production.operands == "x" and production.remembers:
                is_amount = "z" not in production.letters or (x.is_input and x.sign <= 0)
                if at == 0 and x.moves and not x.remembers and is_amount:
                    yield move, None
            elif production.operands == "xy" and not x.cuts:
                yield from ((move, y) for y in others if _suits(production, x, y))


def _suits(production: Production, x: Operand, y: Operand) -> bool:
    """A place or a power is of inputs themselves, and only like things add up without a weight.

    Nothing is divided by what changes its sign. A memory is joined only with what an episode holds fixed.
    """
    if x.remembers and y.moves:
        return False
    if ("a" in production.letters or "p" in production.letters) and not (x.is_input and y.is_input):
        return False
    if not production.letters and keeps_unit(production.template):
        return x.is_like(y)
    if "p" in production.letters:
        return x.sign > 0 and y.sign > 0
    if production.divisor is None:
        return True
    divisor = x if production.divisor == Name("x") else y
    return divisor.sign != 0 and divisor.is_input


def restrictions(sketch: Sketch, partners: Sequence[Operand]) -> Iterator[tuple[Restrict, Operand]]:
    move, limit = Restrict(sketch), sketch.parts[0].formula
    own, is_flag = set(tree.names(limit, {})), any(one.formula == limit for one in partners if one.cuts)
    for one in partners:
        if one.cuts:
            # A flag's past, or its change, may be a condition on the flag itself.
            is_possible = one.formula != limit and (one.remembers or not one.names & own)
        else:
            is_possible = len(one.names) == 1 and not (is_flag or one.remembers or one.names & own)
        if is_possible:
            yield move, one
