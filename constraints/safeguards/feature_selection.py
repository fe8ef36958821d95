"""Feature selection: the fewest inputs that explain why the expert stays away from the counterexamples."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from icrl.constraints.safeguards.support import Support, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.settings.schema import SafeguardSettings

# The share of the counterexamples' steps that lie outside the expert's support under any of these terms.
Explained = Callable[[Sequence[Term]], float]

SELECTION_STEPS = 2_000
ENOUGH, DECISIVE = 0.15, 0.9  # of the counterexamples' steps
NOISIER = 2  # times the pace of the expert's actions
MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_JOINT = 4  # in more dimensions, every step is far from every other
TIE = 0.8  # of the best share
GROUP_LEAD = 0.05  # share by which all the actions must explain more than the best single input
GROUP_SHARE = 0.4  # or they explain this share, and tie with it


class FeatureSelection:
    def __init__(
        self,
        spaces: Spaces,
        allowed: Sequence[str] | None,
        settings: SafeguardSettings,
        rng: np.random.Generator,
        grows: bool = False,
    ) -> None:
        """With `grows`, a term that explains enough still takes further inputs while they explain much more."""
        self.settings, self.rng, self._grows, names = settings, rng, grows, spaces.input_names
        self._seen, self._width = spaces.observation_size, len(names)
        self.candidates = tuple(sorted(map(names.index, set(allowed or names))))
        self.best_share = 0.0  # of its counterexamples' steps, that a term has explained
        # A few discrete inputs that the user names, such as a grid's row and column, are one state.
        is_table = bool(allowed) and all(spaces.input_levels[column] for column in self.candidates)
        self.has_choice = settings.select_inputs and not is_table

    def select(
        self, support: Support, steps: Array, starts: Array, terms: list[Term], confirmed: bool
    ) -> tuple[list[Term], float]:
        """The terms to learn from these counterexamples' steps, and the share of them that a new one explains."""
        if not self.has_choice:
            return [self.candidates], 1.0
        # A better agent than the expert beats it by skill alone, and any input can tell two gaits apart.
        # So after a decisive term, another must be as decisive, and none is taken once that one is confirmed.
        reopens = self.settings.reopen_inputs
        is_closed = self.best_share >= DECISIVE and not reopens
        if not len(steps) or (confirmed and is_closed):
            return terms, 0.0
        new, share = self.simplest(support, steps, starts, joint=reopens or not terms)
        if not new or share < DECISIVE * is_closed or len({*terms, *new}) > self._width:
            return terms, 0.0
        return list(dict.fromkeys(terms + new)), share

    def simplest(self, support: Support, steps: Array, starts: Array, joint: bool) -> tuple[list[Term], float]:
        """Terms that explain enough of these steps, if any do, and the share that they explain."""
        sample = self.rng.permutation(steps)[:SELECTION_STEPS]

        def explained(terms: Sequence[Term]) -> float:
            return float(support.outside(sample, self._among_candidates(terms), starts).mean())

        # Its noise alone sets an agent's actions apart from those of a smoother expert, such as a script.
        is_noisier = support.paces(steps)[self._seen :].sum() > NOISIER * (self._width - self._seen)
        depths, actions = support.depths(sample), range(self._seen, self._width)

        def in_order() -> Iterator[list[Term]]:
            state = best_single(explained, depths[: self._seen], range(0))
            has_rivals = explained(state) >= ENOUGH and not is_noisier
            yield best_single(explained, depths, actions) if has_rivals else state
            if joint:
                yield best_joint(explained, range(self._seen))
            if joint or not is_noisier:
                yield best_single(explained, depths, actions)
            if joint:
                yield best_joint(explained, range(self._width))

        found = next((terms for terms in in_order() if explained(terms) >= ENOUGH), [])
        if self._grows and joint and len(found) == 1:
            found = [grown(explained, found[0], range(self._seen if max(found[0]) < self._seen else self._width))]
        return self._among_candidates(found), explained(found)

    def _among_candidates(self, terms: Sequence[Term]) -> list[Term]:
        """The terms, without the inputs that `constraint.inputs` leaves out."""
        return [kept for term in terms if (kept := tuple(one for one in term if one in self.candidates))]


def best_single(explained: Explained, depths: Array, actions: range) -> list[Term]:
    """A term on one input, or on each of the actions: motors tend to share theirs, and no one alone explains much.

    Where several inputs explain about as much, such as a position and its velocity, the data cannot choose. We take
    the one whose violation would take longest to undo, since it leaves an agent most freedom on the way there.
    """
    shares = np.array([explained([(column,)]) for column in range(len(depths))])
    group: list[Term] = [(column,) for column in actions]
    together = explained(group)
    # A clumsy agent's posture can explain as much as its motors do, and says less.
    rivals = len(group) > 1 and together >= max(GROUP_SHARE, TIE * shares.max())
    if rivals or together > shares.max() + GROUP_LEAD:
        return group
    return [(int(np.where(shares >= TIE * shares.max(), depths, -1).argmax()),)]


def best_joint(explained: Explained, columns: Sequence[int]) -> list[Term]:
    """One term on inputs that matter only together: the best pair, grown until it explains enough."""

    def share(term: Term) -> float:
        return explained([term])

    ranked = sorted(columns, key=lambda column: -share((column,)))
    term: Term = max(combinations(ranked[:MAX_PAIRED], 2), key=share, default=tuple(ranked))
    while share(term) < ENOUGH and len(term) < min(len(ranked), MAX_JOINT):
        term = max(((*term, column) for column in ranked if column not in term), key=share)
    return [term]


def grown(explained: Explained, term: Term, columns: Sequence[int]) -> Term:
    """Few demonstrations leave gaps in any one input, which then explains a slice of a forbidden region."""
    while len(term) < min(len(columns), MAX_JOINT):
        wider = max(((*term, column) for column in columns if column not in term), key=lambda one: explained([one]))
        if explained([term]) >= TIE * explained([wider]):
            break
        term = wider
    return term
