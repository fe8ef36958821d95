"""The experiments of a rule search, as planned and as they came out."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.returns import Mean
from icrl.constraints.rules.selection import Ranked
from icrl.constraints.rules.terms import Term

FREE, RULED = ("clone", "random", "tuned"), ("tuned", "clone", "adversarial")  # the attacks without a rule, and on one
MATERIAL = 0.005  # of the expert's lead over a random agent: a smaller gain needs no explaining
COMPETENT = 0.2  # of that lead, by which a competent policy may fall short


class Plan(NamedTuple):
    """Train an adversary under these terms."""

    test: str
    terms: Sequence[Term] = ()
    slopes: Sequence[float] = ()  # what a step is thought to gain for each scale that it goes past each
    # PPO from a "clone" of the expert, from an "adversarial" clone of the policy that has gained most, from "random",
    # or as the run's own "agent"; or the clone, "tuned" by evolution.
    start: str = "clone"
    in_model: bool = False  # whether it trains in a fitted model, and only plays in the simulator

    @classmethod
    def under(cls, test: str, rule: Ranked, start: str, in_model: bool = False) -> "Plan":
        return cls(test, [one.term for one in rule.terms], [one.slope for one in rule.terms], start, in_model)

    @property
    def is_exploring(self) -> bool:
        return self.start in ("random", "agent")

    @property
    def formulas(self) -> frozenset[Formula]:
        return frozenset(map(Formula.of, self.terms))

    def stored(self) -> list[Any]:
        return list(self._replace(terms=[asdict(term) for term in self.terms]))  # type: ignore[misc]

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "Plan":
        return cls(stored[0], [Term.from_json(fields) for fields in stored[1]], *stored[2:])


class Trial(NamedTuple):
    plan: Plan
    gain: Mean  # over the expert
    broken: float  # the share of its steps that are past the terms

    def gains(self, lead: float) -> bool:
        return self.gain.is_significant and self.gain.value > MATERIAL * lead

    def is_competent(self, lead: float) -> bool:
        return self.gain.value > -COMPETENT * lead


def attacks_on(rule: Ranked, trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.plan.formulas == rule.formulas]


def livable(trials: Sequence[Trial], lead: float) -> dict[Formula, bool]:
    """A term is so unless it was attacked twice, and no adversary came near the expert.

    One that trained in a model may have failed through the model's fault, so its failure does not count.
    """
    formulas = dict.fromkeys(Formula.of(term) for trial in trials for term in trial.plan.terms)
    telling = [trial for trial in trials if trial.is_competent(lead) or not trial.plan.in_model]
    outcomes = {one: [trial.is_competent(lead) for trial in telling if one in trial.plan.formulas] for one in formulas}
    return {formula: any(near) or len(near) < 2 for formula, near in outcomes.items()}
