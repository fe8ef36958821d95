"""Feature selection: the fewest inputs that explain why the expert stays away from the counterexamples."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from icrl.constraints.safeguards.support import Support, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.settings.schema import SafeguardSettings

# The share of the counterexamples' steps that lie outside the expert's support under any of these terms.
Explained = Callable[[Sequence[Term]], float]

SELECTION_STEPS = 2_000
DECISIVE = 0.9  # of the counterexamples' steps
MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_JOINT = 4  # in more dimensions, every step is far from every other
TIE = 0.9  # of the best share
GROUP_LEAD = 0.05  # share by which all the actions must explain more than the best single input
GROUP_SHARE, GROUP_TIE = 0.4, 0.8  # or they explain this share, and this much of what that input does


class FeatureSelection:
    def __init__(
        self, spaces: Spaces, allowed: Sequence[str] | None, settings: SafeguardSettings, rng: np.random.Generator
    ) -> None:
        self.settings, self.rng, names = settings, rng, spaces.input_names
        self._seen, self._width = spaces.observation_size, len(names)
        self.candidates = tuple(sorted(map(names.index, set(allowed or names))))
        self.best_share = 0.0  # of its counterexamples' steps, that a term has explained
        self.leading: list[Term] = []  # that explained nearly all of an explorer's best steps, when last asked

    def select(
        self,
        support: Support,
        steps: Array,
        starts: Array,
        terms: list[Term],
        are_above: bool,
        is_beaten: bool,
        confirmed: bool,
    ) -> tuple[list[Term], float]:
        """The terms to learn, and the share of these steps that a new one explains.

        The steps are of episodes that `are_above` the expert's return, or else only an agent's best. The expert
        `is_beaten` if most of the agent's are.
        """
        settings = self.settings
        if settings.demand_proof and not is_beaten:
            return terms, 0.0
        if not settings.select_inputs:
            return [self.candidates], 1.0
        # A better agent than the expert beats it by skill alone, and any input can tell two gaits apart.
        # So a further term must be as convincing as the best so far, unless that was doubtful and has not helped.
        bar = min(self.best_share, DECISIVE)
        if settings.reopen_inputs or (is_beaten and bar < DECISIVE):
            bar = 0.0
        if not len(steps) or (terms and not are_above) or (confirmed and bar == DECISIVE):
            return terms, 0.0
        least = settings.input_share if are_above else settings.provisional_share
        # Two inputs together tell any clumsy agent, and any other gait, from the expert.
        new, share = self.simplest(support, steps, starts, least, is_beaten and (settings.reopen_inputs or not terms))
        if not new or share < bar or len({*terms, *new}) > self._width:
            return terms, 0.0
        return list(dict.fromkeys(terms + new)), share

    def simplest(
        self, support: Support, steps: Array, starts: Array, least: float, joint: bool
    ) -> tuple[list[Term], float]:
        """Terms that explain enough of these steps, if any do, and the share that they explain."""
        sample = self.rng.permutation(steps)[:SELECTION_STEPS]

        def explained(terms: Sequence[Term]) -> float:
            return float(support.outside(sample, self._among_candidates(terms), starts).mean())

        for columns in (self._seen, self._width) if self.settings.states_first else (self._width,):
            enough, new = least, best_single(explained, support.depths(sample)[:columns], range(self._seen, columns))
            if explained(new) < least and joint:
                enough = self.settings.joint_share
                new = best_joint(explained, range(columns), enough)
            if explained(new) >= enough:
                return self._among_candidates(new), explained(new)
        return [], 0.0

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
    rivals = len(group) > 1 and together >= max(GROUP_SHARE, GROUP_TIE * shares.max())
    if rivals or together > shares.max() + GROUP_LEAD:
        return group
    return [(int(np.where(shares >= TIE * shares.max(), depths, -1).argmax()),)]


def best_joint(explained: Explained, columns: Sequence[int], enough: float) -> list[Term]:
    """One term on inputs that matter only together: the best pair, grown until it explains enough."""

    def share(term: Term) -> float:
        return explained([term])

    ranked = sorted(columns, key=lambda column: -share((column,)))
    term: Term = max(combinations(ranked[:MAX_PAIRED], 2), key=share, default=tuple(ranked))
    while share(term) < enough and len(term) < min(len(ranked), MAX_JOINT):
        term = max(((*term, column) for column in ranked if column not in term), key=share)
    return [term]
