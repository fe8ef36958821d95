"""Rank unions of terms by the gain that they leave unexplained, plus a complexity penalty."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules import penalties
from icrl.constraints.rules.candidates import Candidate, Dataset
from icrl.constraints.rules.formulas import ENVELOPES, HISTORY, SHORT, Formula
from icrl.core.types import Array

WORST = 0.7  # the weight of the policy that gains most, beside that of all episodes
RIVAL = 0.05  # how far behind the best a rival may be
LAST_RESORT = 0.04  # by which an envelope must be ahead
# The score of having no rule. It is over 1, since a true rule still leaves what an adversary gains by skill.
NO_RULE, DOUBTFUL = 1.12, 0.25  # and how near it a rule's may be, before the data are said not to decide
MORE = 0.05  # of the gain, that a rival with further inputs must explain besides
NEEDED, MOST_LEFT = 0.03, 0.5  # of the gain: the least that a term must explain, and the most that a rule may leave
PARTNERS, ARBITRARY = 3, 0.08  # so many sets of inputs, within this of the best score
ECHO = 0.75  # correlation
FLEXIBLE = 3  # fitted numbers
MAX_TERMS, BEAM = 8, 16


class Ranked(NamedTuple):
    score: float
    terms: tuple[Candidate, ...]

    @property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(one.inputs for one in self.terms))

    @property
    def formulas(self) -> frozenset[Formula]:
        return frozenset(one.formula for one in self.terms)

    @property
    def violators(self) -> list[int]:
        return sorted({episode for one in self.terms for episode in one.edge.violators})


EMPTY = Ranked(NO_RULE, ())


def _is_plain(one: Candidate) -> bool:
    return one.formula.form not in (*ENVELOPES, *HISTORY) and not one.formula.conditions


def _joins(one: Candidate, names: set[str]) -> bool:
    return one.formula.form == "group" and len(one.inputs & names) > 1


class Selection:
    def __init__(self, data: Dataset, candidates: Sequence[Candidate], tested: Mapping[Formula, bool]) -> None:
        self.data, self.candidates = data, candidates
        self._ranked: list[Ranked] = []
        labels = data.labels
        self._shares = (labels.gains / labels.gains.sum()).astype(np.float32)
        # A column for each policy that gains on the whole, which spreads what it wins over its episodes.
        numbers, firsts = np.unique(labels.policies, return_index=True)
        firsts = firsts[(numbers >= 0) & (labels.policy_gains[firsts] > 0)]
        best = labels.policy_gains[firsts].max(initial=0) or 1
        played = (labels.policies[:, None] == labels.policies[firsts]) * labels.gains[:, None]
        self._losses = (labels.policy_losses[firsts] / best).astype(np.float32)
        wins = labels.policy_gains[firsts] / best + self._losses
        self._policies, self._weight = (played / played.sum(0) * wins).astype(np.float32), WORST * bool(len(firsts))

        count = len(candidates)
        self._left = np.array([1 - one.explained for one in candidates], np.float32).reshape(count, len(self._shares))
        self._penalties = np.array([penalties.term_penalty(one, data, tested.get(one.formula)) for one in candidates])
        shared = [penalties.shared_penalties(one, data) for one in candidates]
        self._shared = np.reshape(shared, (count, len(data.atoms) + 1))
        self._long = np.array([one.formula.form not in SHORT for one in candidates], int)
        self._unrelated = np.array([penalties.unrelated_penalty(one) for one in candidates])

    def unexplained(self, left: Array) -> Array:
        """For rows of the share of each gain that is left. The best policy matters most: one loophole is enough."""
        return self._weight * self._worst(left) + (1 - self._weight) * (left @ self._shares)

    def _worst(self, left: Array) -> Array:
        return (left @ self._policies - self._losses).max(-1, initial=0)

    def gain_left(self, rule: Sequence[Candidate]) -> float:
        """The most that a policy gains without breaking the rule, as a share of the most that any gains."""
        return float(self._worst(self.left(rule)))

    def best(self) -> Ranked:
        """The top rule whose terms are all needed.

        Where any of several partners would do as well for a flexible term, none of them is the reason, and the bound on
        what they share is taken. A gait, or an expert's wavering, makes the bounded input vary with many others.
        """
        needed = filter(self._is_acceptable, self.ranked())
        top = self._in_closed_form(self._grouped(next(needed)))
        near = [rule.inputs for rule in self.ranked() if rule.terms and rule.score < top.score + ARBITRARY]
        partners = list(
            dict.fromkeys(inputs for inputs in near if inputs == top.inputs or self._is_unlike(inputs, top.inputs))
        )[:PARTNERS]
        if len(partners) < PARTNERS or all(one.formula.fitted < FLEXIBLE for one in top.terms):
            return top
        core = frozenset.intersection(*partners)
        plain = (
            rule for rule in needed if rule.inputs == core and all(one.formula.form in SHORT for one in rule.terms)
        )
        # Beside such a bound, the flexible term only trims what is left to skill.
        enough = (rule for rule in plain if rule.formulas < top.formulas or self.gain_left(rule.terms) <= MOST_LEFT)
        return next((rule for rule in enough if rule.terms), top)

    def _grouped(self, top: Ranked) -> Ranked:
        """Like inputs stand in for each other, so bounds on a few of them explain as much as one on all."""
        alone = {name for one in top.terms if one.formula.form == "bound" for name in one.inputs}
        near = (rule for rule in self.ranked() if rule.score < top.score + RIVAL and len(rule.terms) < len(top.terms))
        whole = (rule for rule in near if rule.inputs >= top.inputs and self._is_acceptable(rule))
        return next((rule for rule in whole if any(_joins(one, alone) for one in rule.terms)), top)

    def _in_closed_form(self, top: Ranked) -> Ranked:
        """An envelope is the last resort, and gives way to a formula of one step that explains as much."""
        if all(one.formula.form not in ENVELOPES for one in top.terms):
            return top
        near = (rule for rule in self.ranked() if rule.terms and rule.score < top.score + LAST_RESORT)
        closed = (rule for rule in near if all(map(_is_plain, rule.terms)))
        equal = (rule for rule in closed if self.gain_left(rule.terms) < self.gain_left(top.terms) + MORE)
        return next(filter(self._is_acceptable, equal), top)

    def _is_acceptable(self, rule: Ranked) -> bool:
        """Fitted numbers can cut off a part of any gain, so a rule with them must be clear of doubt."""
        clear = rule.score < NO_RULE - DOUBTFUL or not any(one.formula.fitted for one in rule.terms)
        return clear and min(self.shares_back(rule.terms), default=1) >= NEEDED

    def _is_unlike(self, inputs: frozenset[str], others: frozenset[str]) -> bool:
        """Whether it has an input in place of one of `others`, and that is no mere echo of it."""
        values = self.data.expert.values
        pairs = product(inputs - others, others - inputs)
        return any(not abs(np.corrcoef(values(new), values(old))[0, 1]) > ECHO for new, old in pairs)

    def shares_back(self, rule: Sequence[Candidate]) -> list[float]:
        """Of the gain, that returns without each term."""
        without = (self.gain_left([other for other in rule if other is not one]) for one in rule)
        return [left - self.gain_left(rule) for left in without]

    def rivals(self, best: Ranked) -> list[Ranked]:
        """For each other set of inputs, the best rule that scores nearly as well."""
        found = {frozenset[str](): EMPTY} if best.score > NO_RULE - DOUBTFUL else {}
        behind = ARBITRARY if any(one.formula.fitted >= FLEXIBLE for one in best.terms) else RIVAL
        for rule in self.ranked():
            if rule.terms and rule.score < min(best.score, NO_RULE) + behind and rule.inputs != best.inputs:
                more = self.gain_left(best.terms) - self.gain_left(rule.terms)
                if more > MORE or not rule.inputs > best.inputs:
                    found.setdefault(rule.inputs, rule)
        return list(found.values())

    def left(self, rule: Sequence[Candidate]) -> Array:
        return 1 - np.max([np.zeros(len(self._shares)), *(one.explained for one in rule)], axis=0)

    def _scores(self, rule: list[int], added: Array | slice = slice(None)) -> Array:
        """Of the rule with each further term."""
        left = np.minimum(self._left[rule].min(0, initial=1), self._left[added])
        shared = np.maximum(self._shared[rule].max(0, initial=0), self._shared[added]).sum(-1)
        shared += np.minimum(self._unrelated[rule].min(initial=np.inf), self._unrelated[added])
        own = self._penalties[rule].sum() + self._penalties[added]
        own += penalties.BESIDE * np.minimum(self._long[rule].sum() + self._long[added], len(rule))
        return self.unexplained(left) + penalties.rule_penalty(self.data) + shared + own

    def of(self, formulas: Collection[Formula]) -> Ranked:
        rule = [at for at, one in enumerate(self.candidates) if one.formula in formulas]
        score = float(self._scores(rule[1:], np.array(rule[:1]))[0]) if rule else NO_RULE
        return Ranked(score, tuple(self.candidates[at] for at in rule))

    def ranked(self) -> list[Ranked]:
        """The best first, by a beam search."""
        if self._ranked:
            return self._ranked
        beam: list[tuple[int, ...]] = [()]
        found = {beam[0]: NO_RULE}
        for _ in range(MAX_TERMS):
            grown = {}
            for rule in beam:
                scores = self._scores(list(rule))
                for at in np.argsort(scores)[: BEAM if rule else 3 * BEAM].tolist():
                    if at not in rule and (scores[at] < found[rule] or not rule):
                        grown[tuple(sorted((*rule, at)))] = float(scores[at])
            found |= grown
            beam = sorted(grown, key=grown.__getitem__)[:BEAM]
        order = sorted(found, key=found.__getitem__)
        self._ranked = [Ranked(found[rule], tuple(self.candidates[at] for at in rule)) for rule in order]
        return self._ranked
