"""Choose a rule, attack it, and choose again from what the attack found, until a rule survives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.selection import Ranked, Selection
from icrl.constraints.rules.temptation import temptation
from icrl.constraints.rules.terms import Term
from icrl.core.types import Array, Episode
from icrl.training.laboratory import Laboratory, Played

MATERIAL = 0.005  # of the expert's lead over a random agent: a smaller gain needs no explaining
COMPETENT = 0.2  # of that lead, by which a competent policy may fall short of the expert
RIVAL = 0.04  # how far a rival's score may be behind
MOST_RIVALS = 2  # that are attacked


class Plan(NamedTuple):
    test: str
    formulas: tuple[Formula, ...] = ()
    terms: tuple[Term, ...] = ()
    prices: tuple[float, ...] = ()
    from_clone: bool = True

    @classmethod
    def under(cls, test: str, rule: Ranked, from_clone: bool = True) -> "Plan":
        columns = zip(*((one.formula, one.term, one.slope) for one in rule.terms), strict=True)
        return cls(test, *columns, from_clone=from_clone)


class Trial(NamedTuple):
    plan: Plan
    gain: Mean
    episodes: list[Episode]


class RuleSearch:
    def __init__(
        self, lab: Laboratory, estimator: RuleEstimator, expert: Sequence[Episode], steps: int, most_steps: int
    ) -> None:
        self.lab, self.estimator, self.expert, self.steps, self.most_steps = lab, estimator, expert, steps, most_steps
        self.trials: list[Trial] = []
        self.cloned = lab.cloned()
        self.baseline = ExpertReturn(expert, self.cloned.episodes)
        self.poor = float(self.baseline.returns(lab.at_random()).mean())
        self.lead = abs(self.baseline.mean - self.poor)
        self.explored: list[Episode] = []
        self.selection: Selection | None = None
        self.best = Ranked(1.0, ())
        self.plan: Plan | None = Plan("need")

    def step(self) -> None:
        plan = self.plan
        parts = self.lab.attack(len(self.trials), plan.terms, np.array(plan.prices), self.steps, plan.from_clone)
        gains = [self.baseline.gains(*part) for part in parts]
        self.trials.append(Trial(plan, Mean.of(gains[0]), parts[0].episodes))
        episodes = [one for part in parts for one in part.episodes]
        policies = np.repeat([*range(len(parts) - 1), -1], [len(part.episodes) for part in parts])
        self.estimator.counterexamples.add(episodes, np.concatenate(gains), np.concatenate([part.seeds for part in parts]), policies)
        if not (plan.terms or plan.from_clone):
            self.explored += parts[0].episodes + parts[1].episodes
        self.plan = self._next()

    def gains(self, trial: Trial) -> bool:
        return trial.gain.is_significant and trial.gain.value > MATERIAL * self.lead

    def attacks(self, rule: Ranked) -> list[Trial]:
        return [one for one in self.trials if frozenset(one.plan.formulas) == rule.formulas]

    def _next(self) -> Plan | None:
        if len(self.trials) == 1:
            return Plan("need", from_clone=False)
        room = self.lab.steps_taken + self.steps <= self.most_steps
        if not any(map(self.gains, self.trials)):
            return Plan("need") if len(self.trials) < 3 and room else None
        tested = {one for trial in self.trials for one in trial.plan.formulas}
        self.selection = self.estimator.select(self.expert, self.cloned.episodes, tested)
        ranked = self.selection.ranked()
        best = self.best = ranked[0]
        if not room:
            self.best = next((rule for rule in ranked if self.attacks(rule)), best)
            return None
        if not best.terms:
            return None
        if len(tried := self.attacks(best)) < 2:
            return Plan.under("sufficiency", best, from_clone=not tried)
        untried = [rule for rule in self.rivals(ranked) if not self.attacks(rule)]
        if untried and sum(one.plan.test == "rivals" for one in self.trials) < MOST_RIVALS:
            return Plan.under("rivals", untried[0])
        return None

    def rivals(self, ranked: Sequence[Ranked]) -> list[Ranked]:
        found: dict[frozenset[str], Ranked] = {}
        for rule in ranked:
            if rule.score < self.best.score + RIVAL and not rule.inputs >= self.best.inputs:
                found.setdefault(rule.inputs, rule)
        return list(found.values())
