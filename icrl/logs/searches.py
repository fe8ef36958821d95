"""Turn logs into evidence for the rule search: bad episodes, better-paid ones, or good ones alone."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import HuberRegressor

from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, SEARCHED_STEPS, LabelledEpisodes, searched_part
from icrl.constraints.synthesis.ranking import Candidate, likeliest_rules
from icrl.core.parallel import in_team, is_helper
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics, dt_of
from icrl.envs.fitted.dynamics import DynamicsModel, can_be_modelled

SEARCHED_BAD = 200  # episodes
OUTLYING = 4.0  # robust standard deviations of the mean reward, from which an episode is better paid
FEW_EPISODES = 20  # with so many, one of the expert's own must lie twice as far out

# What a result rests on.
BAD, BETTER_PAID, MODEL, ENVELOPE = "bad episodes", "better-paid episodes", "fitted model", "envelope"
GIVEN = "given terms"


class LogSearchResult(NamedTuple):
    """What a search of logs found, and from which evidence."""

    rests_on: str | None
    # The likeliest first. Their outliers are numbered among all the good ones.
    candidates: Sequence[Candidate] = ()
    others: Sequence[Episode] = ()  # that the rule is to forbid
    evidence: Metrics = {}  # noqa: RUF012 - never changed
    lacks: str | None = None  # why there is no rule
    better_paid: Sequence[int] = ()  # of the episodes that were given as good

    @property
    def terms(self) -> Sequence[Term]:
        return self.candidates[0].terms if self.candidates else ()


class LogSearch(NamedTuple):
    """Searches the grammar, with a method for each sort of evidence."""

    context: SearchContext
    seed: int
    advance: Callable[[], None]
    threads: int = 1

    def from_good(self, good: Sequence[Episode]) -> LogSearchResult:
        return LogSearchResult(ENVELOPE, self._candidates(good), lacks="no edge")

    def from_bad(self, good: Sequence[Episode], bad: Sequence[Episode], marks: Sequence[Array] = ()) -> LogSearchResult:
        """Each bad episode breaks the rule somewhere, and no good one does. The given terms may explain some."""
        given = Rule(self.context.spaces, given=self.context.knowledge.given)

        def breaks_given(episode: Episode) -> bool:
            return bool((given.margin_of_episode(episode.observations, episode.actions, dt_of(episode)) < 0).any())

        is_left = [not (given.inputs and breaks_given(episode)) for episode in bad]
        if sum(is_left) < FEWEST_EPISODES:
            return LogSearchResult(BAD, others=bad, lacks="few bad")
        candidates = self._candidates(good, list(compress(bad, is_left)), list(compress(marks, is_left)))
        return LogSearchResult(BAD, candidates, bad, lacks="unexplained")

    def from_better_paid(self, good: Sequence[Episode], others: Sequence[Episode]) -> LogSearchResult:
        """What earns far more than the expert must break the rule, whether it is among the `others` or the `good`."""
        episodes = [*good, *others]
        is_better = better_paid(episodes, len(good))
        found = self.from_bad(list(compress(good, ~is_better)), list(compress(episodes, is_better)))
        if found.terms and self._has_uncontrollable_term(found.terms, searched_part(episodes)[0]):
            return LogSearchResult(BETTER_PAID)  # an episode may earn more for its circumstances, which are no breach
        kept = np.flatnonzero(~is_better[: len(good)])
        candidates = [one.in_episodes(kept) for one in found.candidates]
        better_among_good = np.flatnonzero(is_better[: len(good)]).tolist()
        return found._replace(rests_on=BETTER_PAID, candidates=candidates, better_paid=better_among_good)

    def _has_uncontrollable_term(self, terms: Sequence[Term], episodes: Sequence[Episode]) -> bool:
        if not can_be_modelled(episodes):
            return False
        model = DynamicsModel(episodes, None, np.random.default_rng(self.seed))
        uncontrollable = uncontrollable_observations(model, self.context.spaces)
        return any(term.inputs(self.context.knowledge.features) <= uncontrollable for term in terms)

    def _candidates(
        self, good: Sequence[Episode], bad: Sequence[Episode] = (), marks: Sequence[Array] = ()
    ) -> list[Candidate]:
        searched, owners = searched_part(good)
        evidence = LabelledEpisodes((), bad, marks).fewer(0, SEARCHED_BAD, SEARCHED_STEPS)._replace(good=searched)

        def advance() -> None:
            if not is_helper():
                self.advance()

        found = in_team(self.threads, lambda: likeliest_rules(evidence, self.context, self.seed, advance))
        return [one.in_episodes(owners) for one in found]


def uncontrollable_observations(model: DynamicsModel, spaces: Spaces) -> set[str]:
    return {name for name, controllable in zip(spaces.symbols, model.controllable, strict=False) if not controllable}


def better_paid(episodes: Sequence[Episode], trusted: int) -> Array:
    """Whether each episode earns far more a step than most of the first `trusted` do, given its start."""
    means = np.array([episode.rewards.mean() for episode in episodes])
    is_trusted = np.arange(len(episodes)) < trusted
    if trusted < 2 * FEWEST_EPISODES or not np.ptp(means):
        return ~is_trusted & (means > means[:trusted].max())
    means = (means - means.mean()) / means.std()
    raw_spread = _lower_spread(means[:trusted])

    starts = np.array([episode.observations[0] for episode in episodes], float)
    starts = starts[:, np.ptp(starts, axis=0) > 0]
    if 0 < 5 * starts.shape[1] < trusted:
        starts = (starts - starts.mean(0)) / starts.std(0)
        means = means - HuberRegressor(alpha=1, max_iter=1000).fit(starts[:trusted], means[:trusted]).predict(starts)

    spread = _lower_spread(means[:trusted]) or np.inf
    # Few episodes show their spread only roughly, and the fit is closer on its own episodes than on others.
    trusted_lead = OUTLYING * (1 + FEW_EPISODES / trusted) * spread
    other_lead = max(OUTLYING * spread, 2 * raw_spread)
    return means > np.median(means[:trusted]) + np.where(is_trusted, trusted_lead, other_lead)


def _lower_spread(values: Array) -> float:
    """A standard deviation from the lower half alone, since better-paid episodes are all in the upper half."""
    return float(np.median(values) - np.quantile(values, 0.16))
