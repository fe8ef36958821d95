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
OUTLYING, FEW_EPISODES = 4.0, 20  # robust deviations of the return

# What a result rests on.
BAD, BETTER_PAID, MODEL, EDGES = "bad episodes", "better-paid episodes", "fitted model", "envelope"
GIVEN = "given terms"


class LogSearchResult(NamedTuple):
    rests_on: str | None
    # The likeliest first. Their spared episodes are counted among all the good ones.
    candidates: Sequence[Candidate] = ()
    others: Sequence[Episode] = ()  # that the rule is to forbid
    evidence: Metrics = {}  # noqa: RUF012 - never changed
    lacks: str | None = None  # why there is no rule
    better_paid: Sequence[int] = ()  # of the episodes that were given as good

    @property
    def terms(self) -> Sequence[Term]:
        return self.candidates[0].terms if self.candidates else ()


class LogSearch(NamedTuple):
    context: SearchContext
    seed: int
    advance: Callable[[], None]
    threads: int = 1

    def from_good(self, good: Sequence[Episode]) -> LogSearchResult:
        return LogSearchResult(EDGES, self._candidates(good), lacks="no edge")

    def from_bad(self, good: Sequence[Episode], bad: Sequence[Episode], marks: Sequence[Array] = ()) -> LogSearchResult:
        """Each bad episode breaks the rule somewhere, and no good one does. The given terms may explain some."""
        given = Rule(self.context.spaces, given=self.context.knowledge.given)
        is_left = [not (given.inputs and (given.margin_of_episode(*one[:2], dt_of(one)) < 0).any()) for one in bad]
        if sum(is_left) < FEWEST_EPISODES:
            return LogSearchResult(BAD, others=bad, lacks="few bad")
        candidates = self._candidates(good, list(compress(bad, is_left)), list(compress(marks, is_left)))
        return LogSearchResult(BAD, candidates, bad, lacks="unexplained")

    def from_better_paid(self, good: Sequence[Episode], others: Sequence[Episode]) -> LogSearchResult:
        """What earns far more than the expert must break the rule, whether it is among the `others` or the `good`."""
        every = [*good, *others]
        paid = better_paid(every, len(good))
        kept = np.flatnonzero(~paid[: len(good)])
        found = self.from_bad(list(compress(good, ~paid)), list(compress(every, paid)))
        if found.terms and can_be_modelled(shown := searched_part(every)[0]):
            # An episode may earn more for its circumstances, which are no breach.
            outside = uncontrollable_observations(
                DynamicsModel(shown, None, np.random.default_rng(self.seed)), self.context.spaces
            )
            if any(term.inputs(self.context.knowledge.features) <= outside for term in found.terms):
                return LogSearchResult(BETTER_PAID)
        candidates = [one._replace(outliers=tuple(kept[list(one.outliers)].tolist())) for one in found.candidates]
        richer = np.flatnonzero(paid[: len(good)]).tolist()
        return found._replace(rests_on=BETTER_PAID, candidates=candidates, better_paid=richer)

    def _candidates(
        self, good: Sequence[Episode], bad: Sequence[Episode] = (), marks: Sequence[Array] = ()
    ) -> list[Candidate]:
        shown, owners = searched_part(good)
        evidence = LabelledEpisodes((), bad, marks).fewer(0, SEARCHED_BAD, SEARCHED_STEPS)._replace(good=shown)

        def advance() -> None:
            if not is_helper():
                self.advance()

        found = in_team(self.threads, lambda: likeliest_rules(evidence, self.context, self.seed, advance))
        return [one.in_episodes(owners) for one in found]


def uncontrollable_observations(model: DynamicsModel, spaces: Spaces) -> set[str]:
    return {name for name, controllable in zip(spaces.symbols, model.controllable, strict=False) if not controllable}


def better_paid(episodes: Sequence[Episode], trusted: int) -> Array:
    """Which earn far more a step than the first `trusted` do, or than most do, given their starts."""
    means = np.array([episode.rewards.mean() for episode in episodes])
    starts = np.array([episode.observations[0] for episode in episodes], float)
    starts = starts[:, np.ptp(starts, axis=0) > 0]
    if trusted < 2 * FEWEST_EPISODES or not np.ptp(means):
        return np.arange(len(episodes)) >= np.where(means > means[:trusted].max(), trusted, np.inf)
    means = (means - means.mean()) / means.std()
    plain = _lower_spread(means[:trusted])
    if 0 < 5 * starts.shape[1] < trusted:
        starts = (starts - starts.mean(0)) / starts.std(0)
        means = means - HuberRegressor(alpha=1, max_iter=1000).fit(starts[:trusted], means[:trusted]).predict(starts)
    spread = _lower_spread(means[:trusted]) or np.inf
    # Few episodes show their spread only roughly, and the fit is closer on its own episodes than on others.
    leads = OUTLYING * (1 + FEW_EPISODES / trusted) * spread, max(OUTLYING * spread, 2 * plain)
    return means > np.median(means[:trusted]) + np.where(np.arange(len(means)) < trusted, *leads)


def _lower_spread(values: Array) -> float:
    """Better-paid episodes are all in the upper half."""
    return float(np.median(values) - np.quantile(values, 0.16))
