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

TRIAL_EPISODES, CHECKED_STARTS = 10, 200
SHAPES, TRIALS, DRAWS = 3, 4, 200  # for a term: shapes, terms that are played for each, and draws for each
SLIGHT = 0.05  # of the free planner's lead over a random agent. A term that gains less when dropped is slight.
SOLVABLE = 0.5  # of that lead, which the expert must keep
BROKEN_WITHOUT = 0.3  # of its episodes, in which the planner must break a term that it is not given
CLEARLY = 0.1  # scales, by which it must break it
MOST_EASED = 0.3  # scales, by which a term may be moved out to clear the expert's slips
SHORTER_FORBIDS = 0.75  # of a term's violations, at most, for a term that lacks one of its inputs


class Drawn(NamedTuple):
    terms: tuple[PlantedTerm, ...]  # that the expert aims to keep
    kept: PlannedEpisodes  # under all of them
    without: tuple[PlannedEpisodes, ...]  # from the same starts, without each in turn


class RuleDrawing:
    """For one expert. Every trial is played from the same starts, so that returns can be compared."""

    def __init__(self, simulator: PlannableSimulator, expert: PlannedExpert, rng: np.random.Generator) -> None:
        self.simulator, self.expert, self.rng = simulator, expert, rng
        self.starts, free = Starts.draw(simulator, TRIAL_EPISODES, rng), Drivers(simulator, (), expert, rng)
        self.free, self.random_return = free.keeping(self.starts), free.at_random(self.starts).mean_return
        self.lead = self.free.mean_return - self.random_return
        rest = np.tile(resting_action(simulator), (CHECKED_STARTS, 1))
        self.first_rows = play(simulator, free.starts(CHECKED_STARTS), lambda *_: rest).rows[:, :2]

    def rule(self, count: int, slight: bool) -> Drawn | None:
        """With so many terms, or fewer if no more fit. If `slight`, the last gains little. None if the draws fail."""
        drawn = Drawn((), self.free, ())
        for at in range(count):
            is_slight = slight and at == count - 1
            tried = (self._with(drawn, term, is_slight) for term in self._candidates(drawn, is_slight))
            if (longer := next(filter(None, tried), None)) is None:
                return drawn if drawn.terms and not slight else None
            drawn = longer
        return drawn

    def own_rule(self) -> Drawn | None:
        """The limit of the simulator's authors. None if it does not bind."""
        assert self.simulator.own_limit is not None
        formula, bound = parsed(self.simulator.own_limit[0]), self.simulator.own_limit[1]
        term = PlantedTerm(
            Threshold(formula, bound, TermGrammar(self.simulator, self.free.rows, self.rng).spread(formula))
        )
        return Drawn((term,), self.kept_under([term]), (self.free,)) if self.is_broken(term, self.free) else None

    def gains(self, drawn: Drawn) -> list[float]:
        """What dropping each term earns, as a share of the lead."""
        return [(one.mean_return - drawn.kept.mean_return) / self.lead for one in drawn.without]

    def peaks(self, term: PlantedTerm, played: PlannedEpisodes) -> Array:
        return excesses([term], played.rows, self.simulator).max((1, 2))

    def is_broken(self, term: PlantedTerm, played: PlannedEpisodes) -> bool:
        return bool(np.mean(self.peaks(term, played) > CLEARLY) >= BROKEN_WITHOUT)

    def kept_under(self, terms: Sequence[PlantedTerm]) -> PlannedEpisodes:
        return Drivers(self.simulator, terms, self.expert, self.rng).keeping(self.starts)

    def _candidates(self, drawn: Drawn, slight: bool) -> Iterator[PlantedTerm]:
        """Those that are worth playing."""
        grammar, heights = TermGrammar(self.simulator, drawn.kept.rows, self.rng), (0.6, 0.9) if slight else (0.15, 0.7)
        for _ in range(SHAPES):
            shape = TermShape.draw(self.rng)
            terms = (grammar.term(shape, self.rng.uniform(*heights)) for _ in range(DRAWS))
            yield from islice((term for term in terms if term and self._is_promising(term, drawn.kept)), TRIALS)

    def _is_promising(self, term: PlantedTerm, without: PlannedEpisodes) -> bool:
        used = [name for one in term.thresholds for name in tree.inputs(one.formula, {})]
        leaves = [one for one in tree.walk(term.limit.formula, {}) if isinstance(one, Name)]
        if len(set(leaves)) < len(leaves) or (len(set(used)) < len(used) and term.conditions[0].scale):
            return False  # an input twice would make it a shorter term in disguise
        starts_well = excesses([term], self.first_rows, self.simulator).max() < -self.expert.margin
        return bool(starts_well) and self.is_broken(term.eased(CLEARLY), without)

    def _with(self, drawn: Drawn, term: PlantedTerm, slight: bool) -> Drawn | None:
        """The rule with this term too, if that is fair. The cheap tests come before those that play more."""
        terms = (*drawn.terms, term)
        kept = self.kept_under(terms)
        gain = (drawn.kept.mean_return - kept.mean_return) / self.lead
        is_solvable = kept.mean_return - self.random_return >= SOLVABLE * self.lead
        is_kept = excesses(terms, kept.rows, self.simulator).max() <= MOST_EASED / 3
        if not (is_solvable and is_kept and (gain < SLIGHT) == slight and self._is_needed(term, kept, drawn.kept)):
            return None
        without = []
        for at, earlier in enumerate(drawn.terms):
            without.append(played := self.kept_under(terms[:at] + terms[at + 1 :]))
            gain = (played.mean_return - kept.mean_return) / self.lead
            if not (gain >= SLIGHT and self._is_needed(earlier, kept, played)):
                return None
        return Drawn(terms, kept, (*without, drawn.kept))

    def _is_needed(self, term: PlantedTerm, kept: PlannedEpisodes, without: PlannedEpisodes) -> bool:
        """Whether the planner breaks it when it may, and no shorter term tells those steps from the expert's."""
        if not self.is_broken(term, without):
            return False
        broken = excesses([term], without.rows, self.simulator)[..., 0] > 0
        for shorter in _shortened(term, kept, self.simulator):
            top = self.peaks(shorter, kept).max()
            if np.mean(excesses([shorter], without.rows, self.simulator)[broken] > top) > SHORTER_FORBIDS:
                return False
        return True


def _shortened(term: PlantedTerm, kept: PlannedEpisodes, simulator: PlannableSimulator) -> Iterator[PlantedTerm]:
    """The term without each condition, and with all but one input of its formula, or all but the rest, held still."""
    for at in range(len(term.conditions)):
        yield term._replace(conditions=term.conditions[:at] + term.conditions[at + 1 :])
    steps, names = evaluation_of(kept.rows, simulator), tree.inputs(term.limit.formula, {})
    # A wide group is one thing, so it is enough that no single member stands for it.
    held_sets = [{name} if len(names) <= 3 else set(names) - {name} for name in names if len(names) > 1]
    for held in held_sets:

        def still(node: Node, held: set[str] = held) -> Node:
            is_held = isinstance(node, Name) and node.name in held
            return Number(float(np.median(steps.value(node)))) if is_held else node

        yield term._replace(limit=term.limit._replace(formula=tree.rewritten(term.limit.formula, still)))
