"""Rank rules against episodes that are known to be bad.

Many formulas forbid a step of each, above all where the episodes are reckless. The right one also forbids much of them,
and the good episodes press against it. The weights are log odds, fitted on the generated tasks that docs/logs.md names.
"""

from collections.abc import Sequence
from itertools import islice, product

import numpy as np
from scipy.stats import hypergeom

from icrl.constraints.rules.candidates import Candidate, Dataset, oriented
from icrl.constraints.rules.envelopes import ALLOWED
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.formulas import ENVELOPES, FORMS, HISTORY, SHORT
from icrl.constraints.rules.penalties import atoms_of
from icrl.constraints.rules.selection import MAX_TERMS, Ranked
from icrl.core.types import Array
from icrl.language.printer import text
from icrl.language.reading import parsed
from icrl.language.tree import children, is_call

BROKEN, EXPLAINED, FORBIDDEN = 16.0, 7.5, 5.2  # for what it makes of the bad episodes
PRESSED, ROOM, APPLIES, ALIKE = 1.8, 1.5, 2.7, 5.2  # for how the good ones show it
INPUT, CLOSED, TWO_SIDED, FEEDBACK, VIOLATOR = 2.7, 2.7, 3.0, 8.0, 39.0  # penalties
MOVES = 0.6  # partial correlation of an action with a state's next change
BRIEF = 0.03  # of a bad episode's steps, below which every violation counts alike
ALONE = 4.0  # how far behind the best a bound may be, and still join it on its own evidence
UNRELATED = 0.3  # the most correlation of such a bound with the others, in the good episodes
NEEDED = 0.04  # of the bad episodes, that each other term must explain alone
IDLE = 0.25  # of the episodes in which the busiest member of a group breaks it
TRIES = 3  # formulas that one fitted number is worth
RIVAL, BEAM = 1.5, 8


class LogEstimator(RuleEstimator):
    """Without a simulator, no adversary can expose a term that fits by the way. So the likely ones are left out."""

    def admits(self, data: Dataset, candidate: Candidate) -> bool:
        formula = candidate.formula
        if _is_island(candidate) and not candidate.inputs <= data.steered - data.actions:
            return False  # it is no place, and only traces the orbit of a feedback loop
        if formula.form in ENVELOPES and data.known_bad and candidate.forbidden.mean() < 4 * (1 - ALLOWED):
            return False  # it forbids nearly as much of any new good episode
        if formula.form == "group":
            members = map(text, children(parsed(formula.expression)))
            values = (oriented(data.others, formula._replace(expression=member)) for member in members)
            broken = [np.mean(data.others.peaks(one) > candidate.edge.top) for one in values]
            if min(broken) < IDLE * max(broken):
                return False  # a member only happens to have a like range
        return super().admits(data, candidate)


def share_explained(rule: Ranked) -> float:
    """Of the bad episodes."""
    return float(np.max([one.explained for one in rule.terms], axis=0).mean())


class Ranking:
    def __init__(self, data: Dataset, candidates: Sequence[Candidate]) -> None:
        self.data, self.candidates = data, candidates
        self._broken = np.array([data.others.excess(one.term) > 0 for one in candidates])
        self._explained = np.array([one.explained for one in candidates])
        self._deep = np.array([one.tails > 0 for one in candidates])
        self._shown = np.array([_shown(one, data) for one in candidates])
        self._penalties = np.array([_penalty(one, data) for one in candidates])

    def _scores(self, rule: tuple[int, ...]) -> Array:
        """Of the rule with each further term. The good episodes must show every term, so its weakest counts."""
        others, own = self.data.others, list(rule)
        forbidden = np.add.reduceat(self._broken | self._broken[own].any(0), others.starts, axis=1, dtype=np.int32)
        explained = np.maximum(self._explained, self._explained[own].max(0, initial=0))
        return (
            BROKEN * (self._deep | self._deep[own].any(0)).mean(1)
            + EXPLAINED * explained.mean(1)
            + FORBIDDEN * np.log(forbidden / others.lengths + BRIEF).mean(1)
            + np.minimum(self._shown, self._shown[own].min(initial=np.inf))
            - (self._penalties + self._penalties[own].sum())
        )

    def _needs_each(self, rule: tuple[int, ...]) -> bool:
        explained = self._explained[list(rule)]
        without = max(np.delete(explained, at, 0).max(0).mean() for at in range(len(rule)))
        return bool(explained.max(0).mean() >= without + NEEDED)

    def ranked(self) -> list[Ranked]:
        """The best first, by a beam search, and then its rivals on other inputs."""
        if not self.candidates:
            return []
        alone = self._scores(())
        found: dict[tuple[int, ...], float] = {(at,): float(score) for at, score in enumerate(alone)}
        beam = sorted(found, key=found.__getitem__)[-BEAM:]
        for _ in range(MAX_TERMS - 1):
            grown: dict[tuple[int, ...], float] = {}
            for rule in beam:
                scores = self._scores(rule)
                better = (at for at in np.argsort(-scores).tolist() if scores[at] > found[rule])
                needed = islice((at for at in better if self._needs_each((*rule, at))), BEAM)
                grown |= {tuple(sorted((*rule, at))): float(scores[at]) for at in needed}
            found |= grown
            beam = sorted(grown, key=grown.__getitem__)[-BEAM:]
        least = max(found.values()) - RIVAL
        near = sorted((rule for rule in found if found[rule] > least), key=lambda rule: -found[rule])
        ties = {rule: Ranked(found[rule], self._terms(rule)) for rule in near}
        top = ties[near[0]]
        # A further input that explains no more only follows the expert's habits.
        fewer = (
            rule
            for rule, one in ties.items()
            if one.inputs < top.inputs and share_explained(one) > share_explained(top) - NEEDED
        )
        chosen = next(fewer, near[0])
        best = ties[chosen]._replace(terms=self._terms(self._completed(chosen, alone)))
        rivals = {best.inputs: best}
        for rival in (one for one in ties.values() if not one.inputs > best.inputs):
            rivals.setdefault(rival.inputs, rival)
        return list(rivals.values())

    def _terms(self, rule: Sequence[int]) -> tuple[Candidate, ...]:
        return tuple(self.candidates[at] for at in rule)

    def lucky(self, rule: Ranked) -> float:
        """How many rules of its length would part the episodes as well, if the labels meant nothing."""
        good, bad = len(self.data.expert.starts) - len(rule.violators), len(self.data.others.starts)
        chances = []
        for terms in ([rule.terms[0]], rule.terms):
            broken = int(np.any([one.tails > 0 for one in terms], axis=0).sum())
            tried = np.prod([(2 * len(self.data.atoms)) ** _length(one) * TRIES**one.formula.fitted for one in terms])
            chances.append(float(tried * hypergeom.pmf(broken, good + bad, bad, broken)))
        return min(chances)

    def _completed(self, rule: tuple[int, ...], alone: Array) -> list[int]:
        """Reckless episodes break every bound at once, so that one explains them all. The others are as well shown."""
        expert, terms = self.data.expert, sorted(rule, key=lambda at: -alone[at])
        least = alone[terms[0]] - ALONE
        settled = 4 * expert.times > expert.lengths[expert.owners]  # on the way in from the start, all move together

        def is_unrelated(one: Candidate, other: Candidate) -> bool:
            values = [expert.values(each.formula.expression)[settled] for each in (one, other)]
            return not one.inputs & other.inputs and abs(np.corrcoef(*values)[0, 1]) < UNRELATED

        for at in np.argsort(-alone)[: (alone > least).sum()].tolist():
            new, chosen = self.candidates[at], [self.candidates[one] for one in terms]
            plain = all(one.formula.form in SHORT for one in (new, *chosen))
            if plain and len(terms) < MAX_TERMS and all(is_unrelated(new, one) for one in chosen):
                terms.append(at)
        return terms


def _shown(one: Candidate, data: Dataset) -> float:
    room = (one.edge.top - oriented(data.expert, one.formula)) / one.term.limit.scale
    return float(
        PRESSED * np.log(one.pressed + 0.01)
        - ROOM * np.log(max(0, np.nanmedian(room)) + 0.02)
        + APPLIES * np.isfinite(room).mean()
        + ALIKE * (one.formula.form == "group")
    )


def _penalty(one: Candidate, data: Dataset) -> float:
    two_sided = is_call(parsed(one.formula.expression), "abs") and one.formula.form not in HISTORY
    violators = len(one.edge.violators) / len(data.expert.starts)
    forms = CLOSED * _is_island(one) + TWO_SIDED * two_sided + FEEDBACK * _is_feedback(one, data)
    return INPUT * _length(one) + forms + VIOLATOR * violators


def _is_feedback(one: Candidate, data: Dataset) -> bool:
    """An action and a state that it moves spell out the expert's own controller, which any other driver breaks."""
    expert, inner = data.expert, np.flatnonzero(data.expert.times[1:] > 0)
    for action, state in product(one.inputs & data.actions, one.inputs - data.actions):
        values = expert.columns[state]
        rows = np.array([values[inner + 1] - values[inner], expert.columns[action][inner], values[inner]])
        precision = np.linalg.pinv(np.nan_to_num(np.corrcoef(rows)) + 1e-9 * np.eye(3))
        if precision[0, 1] ** 2 > MOVES**2 * precision[0, 0] * precision[1, 1]:
            return True
    return False


def _is_island(one: Candidate) -> bool:
    return one.formula.form == "island"


def _length(one: Candidate) -> float:
    return 1 + FORMS[one.formula.form].further * (len(atoms_of(one)) - 1)
