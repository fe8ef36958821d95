"""Draw a rule for a simulator, a term at a time, and keep only terms that make a fair task."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from icrl.benchmarking.drivers import Drivers, PlannedExpert
from icrl.benchmarking.grammar import TermGrammar, TermShape
from icrl.benchmarking.planner import PlannedEpisodes, Starts, play, resting_action
from icrl.benchmarking.planted import PlantedTerm, Threshold, evaluation_of, excesses
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.reading import parsed
from icrl.language.tree import Name, Node, Number

TRIAL_EPISODES = 10  # that are played under each candidate rule
CHECKED_STARTS = 200  # none of which may break a term
SHAPES = 3  # that are tried for each term
DRAWS = 200  # of a term, for each shape
TRIALS = 4  # of those draws that are played, at most
# The "lead" is the unconstrained planner's return, less a random agent's.
SLIGHT = 0.05  # a term is slight if dropping it gains less than this share of the lead
SOLVABLE = 0.5  # the share of the lead that the expert must keep
BROKEN_WITHOUT = 0.3  # the share of its episodes in which the planner must break a term that it is not given
CLEARLY = 0.1  # scales by which it must break it
MOST_EASED = 0.3  # scales by which a term may be loosened to clear the expert's slips
SHORTER_FORBIDS = 0.75  # a term that lacks one of its inputs may forbid at most this share of its violations


class DrawnRule(NamedTuple):
    """A rule, and the trial episodes that show it to be fair."""

    terms: tuple[PlantedTerm, ...]  # that the expert aims to keep
    kept: PlannedEpisodes  # played under all the terms
    without: tuple[PlannedEpisodes, ...]  # played from the same starts, without each term in turn


class RuleDrawing:
    """Draws rules for one expert. Every trial is played from the same starts, so that returns can be compared."""

    def __init__(self, simulator: PlannableSimulator, expert: PlannedExpert, rng: np.random.Generator) -> None:
        self.simulator, self.expert, self.rng = simulator, expert, rng
        self.starts = Starts.draw(simulator, TRIAL_EPISODES, rng)
        without_rule = Drivers(simulator, (), expert, rng)
        self.unconstrained = without_rule.keeping(self.starts)
        self.random_return = without_rule.at_random(self.starts).mean_return
        self.lead = self.unconstrained.mean_return - self.random_return
        rest = np.tile(resting_action(simulator), (CHECKED_STARTS, 1))
        self.first_rows = play(simulator, without_rule.starts(CHECKED_STARTS), lambda *_: rest).rows[:, :2]

    def rule(self, count: int, slight: bool) -> DrawnRule | None:
        """Draw `count` terms, or fewer if no more fit. If `slight`, the last must be slight. Return None on failure."""
        drawn = DrawnRule((), self.unconstrained, ())
        for at in range(count):
            is_slight = slight and at == count - 1
            tried = (self._extended(drawn, term, is_slight) for term in self._candidates(drawn, is_slight))
            if (longer := next(filter(None, tried), None)) is None:
                return drawn if drawn.terms and not slight else None
            drawn = longer
        return drawn

    def own_rule(self) -> DrawnRule | None:
        """Return the limit that the simulator's authors set, or None if the planner keeps it anyway."""
        assert self.simulator.own_limit is not None
        formula, bound = parsed(self.simulator.own_limit[0]), self.simulator.own_limit[1]
        term = PlantedTerm(
            Threshold(formula, bound, TermGrammar(self.simulator, self.unconstrained.rows, self.rng).spread(formula))
        )
        return (
            DrawnRule((term,), self.kept_under([term]), (self.unconstrained,))
            if self.is_broken(term, self.unconstrained)
            else None
        )

    def gains(self, drawn: DrawnRule) -> list[float]:
        """Return what dropping each term earns, as a share of the lead."""
        return [(one.mean_return - drawn.kept.mean_return) / self.lead for one in drawn.without]

    def peaks(self, term: PlantedTerm, played: PlannedEpisodes) -> Array:
        """Return the term's largest excess in each episode."""
        return excesses([term], played.rows, self.simulator).max((1, 2))

    def is_broken(self, term: PlantedTerm, played: PlannedEpisodes) -> bool:
        return bool(np.mean(self.peaks(term, played) > CLEARLY) >= BROKEN_WITHOUT)

    def kept_under(self, terms: Sequence[PlantedTerm]) -> PlannedEpisodes:
        return Drivers(self.simulator, terms, self.expert, self.rng).keeping(self.starts)

    def _candidates(self, drawn: DrawnRule, slight: bool) -> Iterator[PlantedTerm]:
        """Yield random terms that are worth playing."""
        grammar, heights = TermGrammar(self.simulator, drawn.kept.rows, self.rng), (0.6, 0.9) if slight else (0.15, 0.7)
        for _ in range(SHAPES):
            shape = TermShape.draw(self.rng)
            terms = (grammar.term(shape, self.rng.uniform(*heights)) for _ in range(DRAWS))
            yield from islice((term for term in terms if term and self._is_promising(term, drawn.kept)), TRIALS)

    def _is_promising(self, term: PlantedTerm, without: PlannedEpisodes) -> bool:
        used = [name for one in term.thresholds for name in tree.inputs(one.formula, {})]
        leaves = [one for one in tree.walk(term.limit.formula, {}) if isinstance(one, Name)]
        repeats_in_formula = len(set(leaves)) < len(leaves)
        if repeats_in_formula or (len(set(used)) < len(used) and term.conditions[0].scale):
            return False  # an input that comes twice would make it a shorter term in disguise
        starts_well = excesses([term], self.first_rows, self.simulator).max() < -self.expert.margin
        return bool(starts_well) and self.is_broken(term.eased(CLEARLY), without)

    def _extended(self, drawn: DrawnRule, term: PlantedTerm, slight: bool) -> DrawnRule | None:
        """Return the rule with this term added, or None if that is not fair. The cheap tests come first."""
        terms = (*drawn.terms, term)
        kept = self.kept_under(terms)
        gain = (drawn.kept.mean_return - kept.mean_return) / self.lead
        is_solvable = kept.mean_return - self.random_return >= SOLVABLE * self.lead
        is_kept = excesses(terms, kept.rows, self.simulator).max() <= MOST_EASED / 3
        has_wanted_gain = (gain < SLIGHT) == slight
        if not (is_solvable and is_kept and has_wanted_gain and self._is_needed(term, kept, drawn.kept)):
            return None
        without = []
        for at, earlier in enumerate(drawn.terms):
            played = self.kept_under(terms[:at] + terms[at + 1 :])
            without.append(played)
            gain = (played.mean_return - kept.mean_return) / self.lead
            if not (gain >= SLIGHT and self._is_needed(earlier, kept, played)):
                return None
        return DrawnRule(terms, kept, (*without, drawn.kept))

    def _is_needed(self, term: PlantedTerm, kept: PlannedEpisodes, without: PlannedEpisodes) -> bool:
        """Return whether the planner breaks the term when it may, and no shorter term would forbid those steps."""
        if not self.is_broken(term, without):
            return False
        broken = excesses([term], without.rows, self.simulator)[..., 0] > 0
        for shorter in _shortened(term, kept, self.simulator):
            top = self.peaks(shorter, kept).max()
            if np.mean(excesses([shorter], without.rows, self.simulator)[broken] > top) > SHORTER_FORBIDS:
                return False
        return True


def _shortened(term: PlantedTerm, kept: PlannedEpisodes, simulator: PlannableSimulator) -> Iterator[PlantedTerm]:
    """Yield the term without each of its conditions, and with some inputs of its formula held at their medians."""
    for at in range(len(term.conditions)):
        yield term._replace(conditions=term.conditions[:at] + term.conditions[at + 1 :])
    steps, names = evaluation_of(kept.rows, simulator), tree.inputs(term.limit.formula, {})
    # Each input is held in turn. But a wide group counts as one input, so there all members but one are held.
    held_sets = [{name} if len(names) <= 3 else set(names) - {name} for name in names if len(names) > 1]
    for held in held_sets:

        def still(node: Node, held: set[str] = held) -> Node:
            is_held = isinstance(node, Name) and node.name in held
            return Number(float(np.median(steps.value(node)))) if is_held else node

        yield term._replace(limit=term.limit._replace(formula=tree.rewritten(term.limit.formula, still)))
