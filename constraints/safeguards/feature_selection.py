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

SELECTION_STEPS = 2_000  # of the counterexamples' steps, drawn at random
ENOUGH = 0.15  # the share of them that a term must explain
DECISIVE = 0.9  # a term that explains this share ends the search for others
NOISIER = 2  # an agent is noisy if its actions change this many times as fast as the expert's
MAX_PAIRED = 32  # the best single inputs, among which every pair is tried
MAX_JOINT = 4  # in more dimensions, every step is far from every other
TIE = 0.8  # a share that is at least this much of the best one ties with it
GROUP_LEAD = 0.05  # share by which all the actions must explain more than the best single input
GROUP_SHARE = 0.4  # or they explain this share, and tie with it


class FeatureSelection:
    """Chooses the terms of a constraint, and so the inputs that its network sees."""

    def __init__(
        self,
        spaces: Spaces,
        allowed: Sequence[str] | None,
        settings: SafeguardSettings,
        rng: np.random.Generator,
        grows: bool = False,
    ) -> None:
        """With `grows`, a term that explains enough still takes further inputs while they explain much more."""
        self.settings, self.rng, self._grows = settings, rng, grows
        names = spaces.input_names
        self._observation_size, self._width = spaces.observation_size, len(names)
        self.candidates = tuple(sorted(map(names.index, set(allowed or names))))
        self.best_share = 0.0  # the largest share of its counterexamples' steps that any term has explained
        # A few discrete inputs that the user names, such as a grid's row and column, are one state.
        is_table = bool(allowed) and all(spaces.input_levels[column] for column in self.candidates)
        self.has_choice = settings.select_inputs and not is_table

    def select(
        self, support: Support, steps: Array, starts: Array, terms: list[Term], confirmed: bool
    ) -> tuple[list[Term], float]:
        """Return the terms to learn from the counterexamples' steps, and the share of them that a new one explains."""
        if not self.has_choice:
            return [self.candidates], 1.0
        # A better agent than the expert beats it by skill alone, and any input can tell two gaits apart.
        # So after a decisive term, another must be as decisive, and none is taken once that one is confirmed.
        reopens = self.settings.reopen_inputs
        is_closed = self.best_share >= DECISIVE and not reopens
        if not len(steps) or (confirmed and is_closed):
            return terms, 0.0
        new, share = self.simplest(support, steps, starts, joint=reopens or not terms)
        is_too_weak = is_closed and share < DECISIVE
        if not new or is_too_weak or len({*terms, *new}) > self._width:
            return terms, 0.0
        return list(dict.fromkeys(terms + new)), share

    def simplest(self, support: Support, steps: Array, starts: Array, joint: bool) -> tuple[list[Term], float]:
        """Return the simplest terms that explain enough of these steps, if any do, and their share."""
        sample = self.rng.permutation(steps)[:SELECTION_STEPS]

        def explained(terms: Sequence[Term]) -> float:
            return float(support.outside(sample, self._among_candidates(terms), starts).mean())

        # Its noise alone sets an agent's actions apart from those of a smoother expert, such as a script.
        observations, actions = range(self._observation_size), range(self._observation_size, self._width)
        is_noisier = support.paces(steps)[actions.start :].sum() > NOISIER * len(actions)
        depths = support.depths(sample)

        def in_order() -> Iterator[list[Term]]:
            """One observation, several observations, one action or each action, and then inputs of any kind."""
            state = best_single(explained, depths[: self._observation_size], range(0))
            actions_compete = explained(state) >= ENOUGH and not is_noisier
            yield best_single(explained, depths, actions) if actions_compete else state
            if joint:
                yield best_joint(explained, observations)
            if joint or not is_noisier:
                yield best_single(explained, depths, actions)
            if joint:
                yield best_joint(explained, range(self._width))

        found = next((terms for terms in in_order() if explained(terms) >= ENOUGH), [])
        if self._grows and joint and len(found) == 1:
            [term] = found
            columns = observations if max(term) in observations else range(self._width)
            found = [grown(explained, term, columns)]
        return self._among_candidates(found), explained(found)

    def _among_candidates(self, terms: Sequence[Term]) -> list[Term]:
        """The terms, without the inputs that `constraint.inputs` leaves out."""
        return [kept for term in terms if (kept := tuple(one for one in term if one in self.candidates))]


def best_single(explained: Explained, depths: Array, actions: range) -> list[Term]:
    """Choose a term on one input, or one on each action, since motors often share a limit and none explains much.

    Where several inputs explain about as much, such as a position and its velocity, the data cannot choose. We take
    the one whose violation would take longest to undo, since it leaves an agent most freedom on the way there.
    """
    shares = np.array([explained([(column,)]) for column in range(len(depths))])
    group: list[Term] = [(column,) for column in actions]
    together = explained(group)
    # A clumsy agent's posture can explain as much as its motors do, and says less.
    is_tied = len(group) > 1 and together >= max(GROUP_SHARE, TIE * shares.max())
    if is_tied or together > shares.max() + GROUP_LEAD:
        return group
    return [(int(np.where(shares >= TIE * shares.max(), depths, -1).argmax()),)]


def best_joint(explained: Explained, columns: Sequence[int]) -> list[Term]:
    """Choose one term on inputs that matter only together: the best pair, grown until it explains enough."""

    def share(term: Term) -> float:
        return explained([term])

    ranked = sorted(columns, key=lambda column: -share((column,)))
    term: Term = max(combinations(ranked[:MAX_PAIRED], 2), key=share, default=tuple(ranked))
    while share(term) < ENOUGH and len(term) < min(len(ranked), MAX_JOINT):
        term = max(((*term, column) for column in ranked if column not in term), key=share)
    return [term]


def grown(explained: Explained, term: Term, columns: Sequence[int]) -> Term:
    """Add inputs to a term while each explains much more.

    Few demonstrations leave gaps in any one input, which then explains only a slice of a forbidden region.
    """
    while len(term) < min(len(columns), MAX_JOINT):
        wider = max(((*term, column) for column in columns if column not in term), key=lambda one: explained([one]))
        if explained([term]) >= TIE * explained([wider]):
            break
        term = wider
    return term
