"""Search for a rule without a simulator: against bad or better-paid episodes, or in a model fitted to the log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from math import ceil
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import HuberRegressor

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.candidates import FEW_VALUES, oriented
from icrl.constraints.rules.edges import FEWEST_PEAKS
from icrl.constraints.rules.estimator import FEWEST_GAINING, RuleEstimator
from icrl.constraints.rules.selection import Ranked
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, symbol
from icrl.core.types import Array, Episode, Metrics, Task, dt_of, step_count
from icrl.envs.fitted.dynamics import Model, can_be_modelled, ends_of
from icrl.envs.fitted.regression import MOST_MULTIPLIED
from icrl.envs.fitted.reward_formula import RewardFormula
from icrl.logs.inputs import windows
from icrl.logs.ranking import LogEstimator, Ranking, share_explained
from icrl.search.laboratory import MODEL_STEPS, Laboratory
from icrl.search.rule_search import RuleSearch

SEARCHED_STEPS = 60_000  # of the good episodes. The bounds are then set on all.
FEWEST_EXPLAINED = 0.6  # of the bad episodes
LONGEST, WINDOW = 400, 200  # steps of an episode that is played whole, and of the pieces of a longer one
SUSPECT = 2.5  # tails past the edge of the other good episodes
LUCKY = 0.5  # rules that chance may be expected to give
FITTED = 0.5  # of the variance of a reward column, below which the fit leads an adversary anywhere
ROOM, JITTERS = 0.3, 5  # beyond an action's values: in their range, and in its usual changes
OUTLYING, FEW_EPISODES = 4.0, 20  # robust deviations of the return


# What a result rests on.
BAD, BETTER_PAID, MODEL, EDGES = "bad episodes", "better-paid episodes", "fitted model", "envelope"
GIVEN = "given terms"


class Found(NamedTuple):
    rests_on: str | None
    terms: Sequence[Term] = ()
    violators: Sequence[int] = ()  # of the good episodes
    alternatives: Sequence[str] = ()
    others: Sequence[Episode] = ()  # that the rule is to forbid
    evidence: Metrics = {}  # noqa: RUF012 - never changed
    lacks: str | None = None  # why there is no rule
    sampled: bool = False  # whether the search saw only some of the good steps


def _sample(episodes: Sequence[Episode]) -> tuple[list[Episode], Array]:
    """Whole episodes, taken evenly. Few very long ones count as pieces."""
    total, longest = step_count(episodes), max(len(episode.rewards) for episode in episodes)
    few = len(episodes) < FEWEST_GAINING or longest > SEARCHED_STEPS // 20
    pieces, owners = windows(episodes, max(50, min(total, SEARCHED_STEPS) // 20) if few else longest)
    stride = 1 + total // SEARCHED_STEPS
    return pieces[::stride], owners[::stride]


def from_bad(estimator: RuleEstimator, good: Sequence[Episode], bad: Sequence[Episode]) -> Found:
    """Each bad episode breaks the rule somewhere, and no good one does. The given terms may explain some already."""
    if not estimator.knowledge.given.terms:
        return _explaining(estimator, good, bad)
    given = estimator.rule([], ())
    left = [one for one in bad if not (given.margin_of_episode(*one[:2], dt_of(one)) < 0).any()]
    return _explaining(estimator, good, left)._replace(others=bad)


def _explaining(estimator: RuleEstimator, good: Sequence[Episode], bad: Sequence[Episode]) -> Found:
    if len(bad) < FEWEST_GAINING:
        return Found(BAD, others=bad, lacks="few bad")
    shown, owners = _sample(good)
    kept = np.flatnonzero(~_mislabelled(estimator, shown, bad))
    selection = estimator.against_bad([shown[at] for at in kept], bad)
    ranking = Ranking(selection.data, selection.candidates)
    ranked = ranking.ranked()
    if not ranked or share_explained(ranked[0]) < FEWEST_EXPLAINED:
        return Found(BAD, others=bad, lacks="unexplained")
    if len(ranked) > 1 and len(estimator.spaces.symbols) <= MOST_MULTIPLIED and can_be_modelled(shown):
        model = Model(shown, None, np.random.default_rng(estimator.seed))
        ranked.insert(0, ranked.pop(_most_steered([rule.inputs for rule in ranked], model, estimator.spaces)))
    best, *rivals = (str(estimator.rule([one.term for one in rule.terms], ())) for rule in ranked)
    if ranking.lucky(ranked[0]) > LUCKY:
        return Found(BAD, alternatives=[best, *rivals], others=bad, lacks="luck")
    apart = _tails(ranked[0], estimator.steps(shown), estimator) > SUSPECT
    apart[kept[ranked[0].violators]] = True
    terms = [one.term for one in ranked[0].terms]
    return Found(BAD, terms, owners[apart].tolist(), rivals, bad, sampled=step_count(shown) < step_count(good))


def _most_steered(ties: Sequence[frozenset[str]], model: Model, spaces: Spaces) -> int:
    """Of rules as long as the first, that on what the expert controls: its own speed, say, and not the leader's."""
    outside = _outside(model, spaces)
    return min((len(inputs & outside), at) for at, inputs in enumerate(ties) if len(inputs) == len(ties[0]))[1]


def _outside(model: Model, spaces: Spaces) -> set[str]:
    return {name for name, steered in zip(spaces.symbols, model.steered, strict=False) if not steered}


def _mislabelled(estimator: RuleEstimator, good: Sequence[Episode], bad: Sequence[Episode]) -> Array:
    """Good episodes that may be mislabelled. One would move the right bound out, and lose it to a wrong one."""
    most = min(ceil(estimator.knowledge.leeway.violating_share * len(good)), len(good) - 2 * FEWEST_PEAKS)
    if most <= 0:
        return np.zeros(len(good), bool)
    selection = estimator.against_bad(good, bad, trimmed=True)
    ranked = Ranking(selection.data, selection.candidates).ranked()
    tails = np.max([np.zeros(len(good)), *(_tails(rule, selection.data.expert, estimator) for rule in ranked)], 0)
    return (tails > SUSPECT) & (tails > np.sort(tails)[-most - 1])


def _tails(rule: Ranked, good: Steps, estimator: RuleEstimator) -> Array:
    """How far each episode goes past the rule."""
    coverage = estimator.knowledge.leeway.coverage
    past = [(good.peaks(oriented(good, one.formula), coverage) - one.edge.top) / one.edge.tail for one in rule.terms]
    return np.nan_to_num(past).max(0)


def from_better_paid(estimator: RuleEstimator, good: Sequence[Episode], others: Sequence[Episode]) -> Found:
    """What earns far more than the expert must break the rule, whether it is among the `others` or the `good`."""
    every = [*good, *others]
    paid = better_paid(every, len(good))
    kept = np.flatnonzero(~paid[: len(good)])
    found = from_bad(estimator, list(compress(good, ~paid)), list(compress(every, paid)))
    if found.terms and can_be_modelled(_sample(every)[0]):
        # An episode may earn more for its circumstances, which are no breach.
        outside = _outside(Model(_sample(every)[0], None, np.random.default_rng(estimator.seed)), estimator.spaces)
        if any(term.inputs(estimator.knowledge.features) <= outside for term in found.terms):
            return Found(BETTER_PAID)
    violators = [*kept[list(found.violators)], *np.flatnonzero(paid[: len(good)])]
    return found._replace(rests_on=BETTER_PAID, violators=violators)


def better_paid(episodes: Sequence[Episode], trusted: int) -> Array:
    """Which earn far more a step than the first `trusted` do, or than most do, given their starts."""
    means = np.array([episode.rewards.mean() for episode in episodes])
    starts = np.array([episode.observations[0] for episode in episodes], float)
    starts = starts[:, np.ptp(starts, axis=0) > 0]
    if trusted < 2 * FEWEST_GAINING or not np.ptp(means):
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


def from_reward(
    estimator: RuleEstimator,
    good: Sequence[Episode],
    formula: RewardFormula | None,
    record: Callable[[Metrics, float], None],
) -> Found:
    """The rule search, with a fitted model for its simulator. `record` takes each experiment, and the share done."""
    rng = np.random.default_rng(estimator.seed)
    pieces, owners = _playable(good, rng)
    if not can_be_modelled(pieces):
        return Found(MODEL, lacks="brief")
    model, spaces = Model(pieces, formula, rng), _acting(estimator.spaces, pieces)
    moved = np.array(spaces.observation_names)[model.steered].tolist()
    evidence: Metrics = {
        "model": {"steered": moved, "replayed": [name for name in spaces.observation_names if name not in moved]}
    }
    evidence["model"]["reward_explained"] = None if model.pay is None else float(model.pay.explained[0])
    if not model.responds or (evidence["model"]["reward_explained"] or 1) < FITTED:
        return Found(MODEL, evidence=evidence, lacks="unfitted" if model.responds else "no effect")
    lab = Laboratory(model.task(spaces), pieces, estimator.knowledge, MODEL_STEPS, estimator.seed, is_model=True)
    search, played = (
        RuleSearch(lab, LogEstimator(spaces, estimator.knowledge, estimator.seed), pieces),
        list[Episode](),
    )
    while search.plan is not None:
        is_free = not search.plan.terms
        metrics, episodes = search.step()
        played += episodes * is_free
        record(metrics | {"env_steps": lab.steps_taken}, lab.steps_taken / MODEL_STEPS)
    found = search.findings
    failed = [
        name for name, test in found["tests"].items() if test["passed"] is False and name not in ("fit", "rivals")
    ]
    evidence["model"] |= {"failed": failed, "tests": found["tests"], "experiments": found["experiments"]}
    aside, terms, rivals = (
        owners[found.get("episodes_set_aside", [])].tolist(),
        search.rule.found,
        found["alternatives"],
    )
    if search.ties and (at := _most_steered([rule.inputs for rule in search.ties], model, spaces)):
        terms, rivals = (
            tuple(one.term for one in search.ties[at].terms),
            [str(search.rule), *rivals[: at - 1], *rivals[at:]],
        )
    lacks = None if search.rule.found else "skill" if found.get("expert_out_earned") else "no gain"
    sampled = step_count(pieces) < step_count(good)
    return Found(MODEL, terms, aside, rivals, played, evidence, lacks, sampled)


def fitted_task(constraint: Constraint, episodes: Sequence[Episode], rng: np.random.Generator) -> Task:
    """A model of these episodes, in which actions can keep the constraint or break it."""
    pieces, _ = _playable(episodes, rng)
    model = Model(pieces, None, rng) if can_be_modelled(pieces) else None
    if model is None or set(map(symbol, constraint.inputs)) <= _outside(model, constraint.spaces):
        raise InputError(
            f"the log does not show how any action moves {', '.join(constraint.inputs)}, so no shield can be fitted. "
            "Record longer and more varied episodes, check --action, or train in a simulator with --start-from."
        )
    return model.task(_acting(constraint.spaces, pieces))


def _playable(episodes: Sequence[Episode], rng: np.random.Generator) -> tuple[list[Episode], Array]:
    """A sample of the episodes, or of pieces of long ones, and the episode that each came from."""
    longest = max(len(episode.rewards) for episode in episodes)
    pieces, owners = windows(episodes, longest if longest <= LONGEST and len(episodes) >= FEWEST_GAINING else WINDOW)
    taken = np.sort(rng.permutation(len(pieces))[: 1 + SEARCHED_STEPS * len(pieces) // step_count(pieces)])
    return [pieces[at] for at in taken], owners[taken]


def _acting(spaces: Spaces, episodes: Sequence[Episode]) -> Spaces:
    """With the actions that the log suggests there are. One that often stands at its extreme ends there."""
    done = np.concatenate([episode.actions for episode in episodes], dtype=float)
    low, high = done.min(0), done.max(0)
    whole = ~(done % 1).any(0) & (high - low < FEW_VALUES)
    if whole.all() and len(whole) == 1:
        zeros = (0,) * spaces.observation_size
        return replace(
            spaces, levels=(*zeros, int(high[0] - low[0]) + 1), firsts=(*zeros, int(low[0])), action_ranges=()
        )
    # An action that is held steady has no range but its noise, and must still be able to leave that.
    room = np.maximum(ROOM, JITTERS * np.median(abs(np.diff(done, axis=0)), axis=0) / (high - low + 1e-300))
    ranges = tuple(map(tuple, np.where(whole, [low, high], ends_of(done, room)).T.tolist()))
    return replace(spaces, action_ranges=ranges, rounded=tuple(whole.tolist()) if whole.any() else ())
