"""Choose the simplest union of terms that allows the expert's episodes and forbids what gains over them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules import forms, inputs
from icrl.constraints.rules.forms import Formula, number
from icrl.constraints.rules.regions import regions
from icrl.constraints.rules.screen import Screen
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode

# What a term of each form must explain, as a share of the gain.
PRICES = {
    "bound": 0.06, "group": 0.08, "change": 0.09, "pair": 0.12, "total": 0.13, "line2": 0.13, "gate": 0.14,
    "distance": 0.14, "disc": 0.16, "line3": 0.2, "network": 0.22,
}  # fmt: skip
ACTION_PRICE, MIXED_PRICE = 0.02, 0.06
MAX_TERMS = 8
WORST = 16  # episodes


class Candidate(NamedTuple):
    term: Term
    form: str
    price: float
    explained: Array  # of each episode's gain
    slope: float  # the gain for each step and scale past the term
    about: dict

    def kind(self, features: Mapping[str, str]) -> tuple:
        return self.form, self.term.limit.above, tuple(sorted(self.term.inputs(features)))


class Search:
    def __init__(self, spaces: Spaces, features: Mapping[str, str], expert: Sequence[Episode], others: Sequence[Episode], gains: Array, rng) -> None:
        self.spaces, self.features, self.rng = spaces, features, rng
        kept = np.flatnonzero(gains > 0)
        self.kept = kept
        self.expert, self.others = (Steps(one, spaces.input_names, features) for one in (expert, [others[at] for at in kept]))
        self.gains = gains[kept] / np.sort(gains[kept])[-WORST:].mean()
        self.unit = gains[kept][0] / self.gains[0]
        self.weights = self.gains.clip(max=1) ** 0.5
        self.atoms = [*features, *spaces.input_names]
        self.candidates: list[Candidate] = []

    def candidate(self, formula: Formula) -> Candidate | None:
        expert, sign = self.expert, 1 if formula.above else -1
        shown, played = (sign * steps.values(formula.expression) for steps in (expert, self.others))
        for values, steps in ((shown, expert), (played, self.others)):
            for one in formula.conditions:
                values[(steps.values(one.expression) > one.value) != one.above] = np.nan
        for name in Term(Inequality(formula.expression, True, 0), formula.conditions).inputs(self.features) & set(self.past):
            played[self.past[name]] = np.nan
        peaks = np.sort(expert.peaks(shown))
        peaks = peaks[~np.isnan(peaks)]
        if not len(peaks) or not np.isfinite(peaks[-1]):
            return None
        spread = (peaks[-1] - np.median(peaks)) if len(peaks) > 2 else 0.5 * np.nanstd(shown)
        bound = peaks[-1] + spread * min(1, 4 / len(peaks)) + 1e-6 * abs(peaks[-1])
        depths = np.nan_to_num(played - bound, posinf=0).clip(min=0)
        deepest = self.others.peaks(depths)
        if (deepest > 0).sum() < 3:
            return None
        scale = float(min(np.quantile(deepest[deepest > 0], 0.7), max(abs(bound), np.nanmax(shown) - np.nanmin(shown)) or np.inf))
        precision = max(min(0.1 * scale, 0.05 * np.nanstd(shown) or np.inf), 1e-6 * abs(bound))
        rounded = number(bound, precision)
        bound = rounded if rounded >= bound else number(bound + 10 ** np.floor(np.log10(precision)), precision)
        limit = Inequality(formula.expression, formula.above, sign * bound + 0.0, scale)
        term = Term(limit, formula.conditions, formula.label)
        doses = self.others.sums(2 * np.log1p(depths / scale / 2))
        broke = doses > 0
        ratios = self.gains[broke] / doses[broke]
        order = np.argsort(ratios)
        typical = ratios[order][np.searchsorted(np.cumsum(self.weights[broke][order]), 0.5 * self.weights[broke].sum())]
        used = term.inputs(self.features)
        acts, sees = bool(used & set(self.spaces.action_names)), bool(used - set(self.spaces.action_names))
        price = PRICES[formula.form] + ACTION_PRICE * acts + MIXED_PRICE * (acts and sees)
        if formula.form in ("change", "total"):
            price += MIXED_PRICE * sees - ACTION_PRICE * acts
        about = dict(doses=doses, counts=self.others.sums(depths > 0), typical=typical, spread=spread, peaks=peaks, deepest=deepest, shown=shown, bound=bound, acts=acts, sees=sees)
        return Candidate(term, formula.form, price, 6 * typical * doses / self.gains, typical * self.unit, about)

    def add(self, formulas: Iterator[Formula]) -> None:
        known = {(one.term.limit[:2] if 0 else (one.term.limit.expression, one.term.limit.above), one.term.conditions) for one in self.candidates}
        for formula in dict.fromkeys(formulas):
            if ((formula.expression, formula.above), formula.conditions) not in known and (found := self.candidate(formula)):
                self.candidates.append(found)

    def left(self, explained: Array) -> Array:
        """The share of the gain that is left, for each row of what rules explain."""
        left = 1 - explained.clip(max=1)
        worst = -np.partition(-left * self.gains, min(WORST, len(self.gains)) - 1, axis=-1)[..., :WORST].mean(-1)
        return 0.5 * (left @ self.weights / self.weights.sum() + worst)

    def cost(self, rule: Sequence[Candidate]) -> float:
        return float(self.left(sum((one.explained for one in rule), np.zeros(len(self.gains))))) + sum(one.price for one in rule)

    def ranked(self) -> list[tuple[float, list[Candidate]]]:
        """A beam search over unions."""
        if not self.candidates:
            return [(1.0, [])]
        table = np.array([one.explained for one in self.candidates], np.float32)
        prices = np.array([one.price for one in self.candidates])
        beam, found = [()], {(): 1.0}
        for _ in range(MAX_TERMS):
            grown = {}
            for rule in beam:
                costs = self.left(table[list(rule)].sum(0) + table) + prices[list(rule)].sum() + prices
                for at in np.argsort(costs)[: 12 if rule else 40].tolist():
                    if at not in rule and costs[at] < found[rule]:
                        grown[tuple(sorted((*rule, at)))] = float(costs[at])
            found |= grown
            beam = sorted(grown, key=grown.__getitem__)[:20]
        return [(found[rule], [self.candidates[at] for at in rule]) for rule in sorted(found, key=found.__getitem__)]

    def run(self, earlier: Sequence[Formula] = ()) -> list[tuple[float, list[Candidate]]]:
        expert, others, actions = self.expert, self.others, self.spaces.action_names
        varied = [atom for atom in self.atoms if np.ptp(expert.values(atom)) > 0 or np.ptp(others.values(atom)) > 0]
        atoms = [atom for atom in varied if not inputs.is_progress(expert, others, atom)]
        self.past = {atom: inputs.past_the_end(expert, others, atom) for atom in varied if atom not in atoms}
        self.add(inputs.bounds(expert, atoms))
        exceeded = {name for one in self.candidates if (one.explained > 0.5).mean() > 0.1 for name in one.term.inputs({})}
        self.add(inputs.groups(expert, atoms, actions, exceeded))
        self.add(inputs.changes(expert, atoms))
        self.add(inputs.totals(expert, others, atoms, actions))
        self.add(iter(earlier))
        usable = [varied.index(atom) for atom in atoms]
        states = [at for at, atom in enumerate(varied) if atom not in actions]
        weights = self.weights
        for _ in range(2):
            screen = Screen(varied, expert, others, weights, self.rng)
            for some in ([at for at in usable if at in states], usable)[_:]:
                for family in (forms.pairings, forms.lines, forms.gates):
                    self.add(family(screen, some))
            self.add(forms.distances(screen, states))
            self.add(regions(screen, range(len(varied)), np.array([0.15 * (atom in actions) for atom in varied])))
            ranked = self.ranked()
            left = 1 - sum((one.explained for one in ranked[0][1]), np.zeros(len(self.gains))).clip(max=1)
            if self.left(1 - left) < PRICES["pair"]:
                break
            weights = self.weights * left
        return ranked
