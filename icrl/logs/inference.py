"""Choose the strongest evidence that the logs hold, find a constraint from it, and say what it rests on."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.known import check_sides, known_terms
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import knowledge_of
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError
from icrl.core.processes import default_threads
from icrl.core.spaces import Spaces, input_name, symbol
from icrl.core.types import FORBIDDEN, LARGEST_VALUE, Array, Episode, Metrics, dt_of
from icrl.envs.own.fitting import units_of
from icrl.logs import bounds, searches
from icrl.logs.inputs import SAMPLED_STEPS, Logs, episodes_of
from icrl.logs.offers import BoundSetter, Offer, summary_of
from icrl.logs.searches import LogSearchResult
from icrl.runs.given import check_given, given_terms
from icrl.settings import catalog
from icrl.settings.schema import Settings

FEWEST_STEPS = 100  # of the good episodes
LEAST_EXPLAINED = 0.6  # the share of the episodes given as bad that a rule must forbid, to explain them


class LogInference:
    """Infers a rule from logs. The constructor checks all the input, and `run` does the work.

    `record` is called with each attack in a fitted model, and the share that is done. `advance` is called after each
    stage of a search of the grammar.
    """

    def __init__(
        self,
        logs: Logs,
        settings: Settings,
        record: Callable[[Metrics, float], None],
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        self.logs, self.settings, self.record = logs, settings, record
        self.method, self.good = catalog.method(settings.method), episodes_of(logs.good)
        stride = 1 + len(logs.good.actions) // SAMPLED_STEPS
        self.sample = np.concatenate([logs.good.observations[::stride], logs.good.actions[::stride]], axis=1)
        observation_names, action_names = logs.good.names
        self.spaces = Spaces(
            observation_names,
            action_names,
            action_ranges=((-LARGEST_VALUE, LARGEST_VALUE),) * len(action_names),  # a log does not show where they end
            parts=((None, (len(observation_names),)),),
            units=units_of([self.sample]),
            double=needs_double(self.sample),
            dt=logs.good.dt,
        )
        self._check()
        check_sides(settings.known_costs, self.spaces, self.good)
        known = known_terms(settings.known_costs, self.spaces)
        share = settings.safeguards.violating_share or 0
        knowledge = knowledge_of(settings, self.spaces, share, known, logs.good.units)
        check_given(knowledge.given, logs.good)
        knowledge = knowledge.fitted(self.spaces, self.good, episodes_of(logs.bad), settings.seed)
        self.estimator, self.offers = RuleEstimator(self.spaces, knowledge, settings.seed), list[Offer]()
        units = {symbol(name): unit for name, unit in logs.good.units.items()}
        threads = settings.threads or default_threads()
        self.search = searches.LogSearch(SearchContext(self.spaces, knowledge, units), settings.seed, advance, threads)
        self.groups, self.by = (self._labels(column) for column in (settings.logs.group, settings.logs.by))

    def _check(self) -> None:
        settings, method = self.settings, self.method
        settings.constraint.allowed_inputs(self.spaces)
        if method.cost != "learned":
            raise InputError(f"method '{method.name}' learns no constraint. Leave out --method.")

    def _labels(self, column: str | None) -> bounds.Labels | None:
        return bounds.Labels.of(self.logs.good.extras[input_name(column)], column) if column else None

    def run(self) -> tuple[Constraint, LogSearchResult, Metrics]:
        """The constraint, what the search found, and the figures for the summary."""
        with np.errstate(all="ignore"):  # a formula may have no value
            found = self._search()
            constraint, kept, figures = self._constraint(found)
        forbids = bool(figures.pop("forbids"))
        costs = (constraint.of_episode(one.observations, one.actions, dt_of(one)) for one in found.others)
        evidence = {
            "good_episodes": int(kept.sum()),
            "good_steps": int(self.logs.good.episode_lengths[kept].sum()),
            "other_episodes": len(found.others),
            "other_episodes_forbidden": sum(bool((one > FORBIDDEN).any()) for one in costs),
        }
        had_only_good = found.rests_on in (None, searches.ENVELOPE)
        has_only_given_terms = forbids and had_only_good and figures.get("bounds") == []
        figures |= {
            "status": "unverified" if forbids else "inconclusive",
            "rests_on": searches.GIVEN if has_only_given_terms else found.rests_on,
            "lacks": None if forbids else (found.lacks or "unexplained"),
            "evidence": found.evidence | evidence,
            "constraint_inputs": constraint.inputs,
            "budget": constraint.budget,
            "constraint_confirmed": forbids and not had_only_good,
            "episodes_set_aside": np.flatnonzero(~kept).tolist(),
            "labels_set_aside": self.logs.good.labels[~kept].tolist(),
        }
        return constraint, found, figures

    def _search(self) -> LogSearchResult:
        """Search on the strongest evidence: bad episodes, better-paid ones, a reward, or else good episodes alone."""
        logs, search, good = self.logs, self.search, self.good
        if len(logs.good.actions) < FEWEST_STEPS:
            return LogSearchResult(None, lacks="short")
        if len(np.unique(self.sample, axis=0)) < FEWEST_EPISODES:
            return LogSearchResult(None, lacks="uniform")
        if logs.bad is not None:
            return self._from_bad(episodes_of(logs.bad))
        if logs.good.rewards is None:
            return search.from_good(good)
        found = search.from_better_paid(good, episodes_of(logs.others))
        if found.terms:
            return found
        from icrl.logs.modelled import from_reward  # its adversaries share their code with the agents, and load torch

        return from_reward(self.estimator, good, logs.formula, self.record, search.threads)

    def _from_bad(self, bad: Sequence[Episode]) -> LogSearchResult:
        logs = self.logs
        found = self.search.from_bad(self.good, bad, logs.marks)
        # A log that was given as bad may only mix better-paid episodes with good ones.
        have_rewards = logs.good.rewards is not None and logs.bad is not None and logs.bad.rewards is not None
        if not have_rewards or self._explains(found):
            return found
        paid = self.search.from_better_paid(self.good, bad)
        return paid if paid.terms else found

    def _explains(self, found: LogSearchResult) -> bool:
        """Whether the likeliest rule forbids a step of most of the other episodes."""
        rule = self.estimator.rule(found.terms, ())
        broken = sum(rule.of_episode(one.observations, one.actions, dt_of(one)).any() for one in found.others)
        return bool(broken >= LEAST_EXPLAINED * len(found.others))

    def _constraint(self, found: LogSearchResult) -> tuple[Constraint, Array, Metrics]:
        """The likeliest rule that is worth offering, the good episodes that it keeps, and the figures."""
        setter, seed = BoundSetter(self.estimator, self.good, found), self.settings.seed
        self.offers = setter.offers(self.settings.rules.coverage)
        best = self.offers[0] if self.offers else setter.offer(Candidate((), None), None)
        rule, kept, coverage = best.rule, best.kept, best.coverage
        good, rows = list(compress(self.good, kept)), np.repeat(kept, self.logs.good.episode_lengths)
        rule.note_origin(good, self.logs.good.units)
        steps = self.estimator.context.steps(good)
        groups = bounds.independent_groups(steps, self.groups.only(rows) if self.groups else None)
        figures = {
            "forbids": rule.inputs,
            "given": given_terms(rule, self.good),
            "rule": str(rule),
            **summary_of(self.offers),
            "bounds": bounds.intervals(rule.found, steps, groups, coverage, seed),
            "held_out": bounds.held_out(rule.found, steps, groups, coverage),
            "by": bounds.by_group(rule.found, steps, self.by.only(rows), coverage, seed) if self.by else None,
        }
        return rule, kept, figures

    def answer(self) -> tuple[Constraint, Metrics]:
        """The constraint and its figures, for the benchmark."""
        constraint, _, figures = self.run()
        return constraint, figures
