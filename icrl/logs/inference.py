"""Choose the strongest evidence that the logs hold, find a constraint from it, and say what it rests on."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import torch

from icrl.audit.rules import fit_rule
from icrl.constraints.constraint import Constraint
from icrl.constraints.known import check_sides, known_terms
from icrl.constraints.likelihood.choosing import estimator_class
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import knowledge_of
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES
from icrl.constraints.synthesis.pool import Setting
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError
from icrl.core.processes import default_threads
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces, input_name, symbol
from icrl.core.types import FORBIDDEN, LARGEST_VALUE, Array, Episode, Metrics, dt_of, step_count
from icrl.envs.own.fitting import units_of
from icrl.logs import bounds, modelled, searches
from icrl.logs.inputs import Logs, episodes_of
from icrl.logs.offers import BoundSetter, Offer, summary_of
from icrl.logs.searches import Found
from icrl.runs.given import check_given, given_terms
from icrl.runs.loading import model_class
from icrl.settings import catalog
from icrl.settings.schema import Settings

FEWEST_STEPS = 100  # of the good episodes
MOST_BROKEN = 0.6  # of the episodes that are given as bad
SAMPLED_STEPS = 50_000  # of them, for measuring the inputs and for a network's rule


class LogInference:
    """Making one finds all bad input.

    `record` takes each experiment in a fitted model, and the share that is done. `advance` follows a search's stages.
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
        seen, done = logs.good.names
        self.spaces = Spaces(
            seen,
            done,
            action_ranges=((-LARGEST_VALUE, LARGEST_VALUE),) * len(done),  # a log does not show where they end
            parts=((None, (len(seen),)),),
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
        self.search = searches.Search(Setting(self.spaces, knowledge, units), settings.seed, advance, threads)
        self.groups, self.by = (self._labels(column) for column in (settings.logs.group, settings.logs.by))

    def _check(self) -> None:
        settings, method = self.settings, self.method
        settings.constraint.allowed_inputs(self.spaces)
        if method.cost != "learned":
            raise InputError(f"method '{method.name}' learns no constraint. Leave out --method.")
        if method.estimator == "rules":
            return
        estimator_class(settings)
        rules, known = settings.rules, settings.rule_file or settings.known_costs
        if rules.features or rules.never_worse or rules.coverage or settings.logs.by or known:
            raise InputError(
                f"method '{method.name}' fits a network, which takes no --feature, --never-worse, --coverage, --by, "
                "--rule or known costs. Leave them out, or use --method rule-search."
            )
        if self.logs.bad is None and self.logs.good.rewards is None:
            raise InputError(f"method '{method.name}' needs episodes to learn against. Give --bad or --reward.")

    def _labels(self, column: str | None) -> bounds.Labels | None:
        return bounds.Labels.of(self.logs.good.extras[input_name(column)], column) if column else None

    def run(self) -> tuple[Constraint, Found, Metrics]:
        """The constraint, what the search found, and the figures for the summary."""
        with np.errstate(all="ignore"):  # a formula may have no value
            found = self._search()
            constraint, kept, figures = (self._rule if self.method.estimator == "rules" else self._network)(found)
        forbids = bool(figures.pop("forbids"))
        judged = [constraint.of_episode(*one[:2], dt_of(one)).max(1) > FORBIDDEN for one in found.others]
        evidence = {"good_episodes": int(kept.sum()), "good_steps": int(self.logs.good.episode_lengths[kept].sum())}
        evidence |= {"other_episodes": len(judged), "other_episodes_forbidden": int(sum(map(np.any, judged)))}
        is_given = forbids and found.rests_on in (None, searches.EDGES) and figures.get("bounds") == []
        rests_on = searches.GIVEN if is_given else found.rests_on
        return (
            constraint,
            found,
            figures
            | {
                "status": "unverified" if forbids else "inconclusive",
                "rests_on": rests_on,
                "lacks": None if forbids else found.lacks or "unexplained",
                "evidence": found.evidence | evidence,
                "constraint_inputs": constraint.inputs,
                "budget": constraint.budget,
                "constraint_confirmed": forbids and found.rests_on not in (None, searches.EDGES),
                "episodes_set_aside": np.flatnonzero(~kept).tolist(),
                "labels_set_aside": self.logs.good.labels[~kept].tolist(),
            },
        )

    def _search(self) -> Found:
        logs, search, good, bad = self.logs, self.search, self.good, episodes_of(self.logs.bad)
        if len(logs.good.actions) < FEWEST_STEPS or len(np.unique(self.sample, axis=0)) < FEWEST_EPISODES:
            return Found(None, lacks="short" if len(logs.good.actions) < FEWEST_STEPS else "uniform")
        if logs.bad is not None:
            if self.method.estimator != "rules":
                return Found(searches.BAD, others=bad, lacks="few bad" if len(bad) < FEWEST_EPISODES else None)
            found = search.from_bad(good, bad, logs.marks)
            # A log that was given as bad may only mix better-paid episodes with good ones.
            is_mixed = logs.good.rewards is not None and logs.bad.rewards is not None and not self._explains(found)
            paid = search.from_better_paid(good, bad) if is_mixed else found
            return paid if paid.terms else found
        if logs.good.rewards is None:
            return search.from_good(good)
        found = search.from_better_paid(good, episodes_of(logs.others))
        if found.terms:
            return found
        return modelled.from_reward(self.estimator, good, logs.formula, self.record, search.threads)

    def _explains(self, found: Found) -> bool:
        """Whether the likeliest rule forbids a step of most of the other episodes."""
        rule = self.estimator.rule(found.terms, ())
        broken = sum(rule.of_episode(*one[:2], dt_of(one)).any() for one in found.others)
        return bool(broken >= MOST_BROKEN * len(found.others))

    def _rule(self, found: Found) -> tuple[Rule, Array, Metrics]:
        """The likeliest rule that is worth offering, the good episodes that it keeps, and the figures."""
        setter, seed = BoundSetter(self.estimator, self.good, found), self.settings.seed
        self.offers = setter.offers(self.settings.rules.coverage)
        best = self.offers[0] if self.offers else setter.offer(Candidate((), None), None)
        rule, kept, coverage = best.rule, best.kept, best.coverage
        good, rows = list(compress(self.good, kept)), np.repeat(kept, self.logs.good.episode_lengths)
        rule.note_origin(good, self.logs.good.units)
        steps = self.estimator.setting.steps(good)
        units = bounds.units_of(steps, self.groups and self.groups.only(rows))
        figures = {
            "forbids": rule.inputs,
            "given": given_terms(rule, self.good),
            "rule": str(rule),
            **summary_of(self.offers),
            "bounds": bounds.intervals(rule.found, steps, units, coverage, seed),
            "held_out": bounds.held_out(rule.found, steps, units, coverage),
            "by": self.by and bounds.by_group(rule.found, steps, self.by.only(rows), coverage, seed),
        }
        return rule, kept, figures

    def _network(self, found: Found) -> tuple[Constraint, Array, Metrics]:
        """A published loss, on the same episodes that the search had."""
        settings, spaces = self.settings, self.spaces
        kept = ~np.isin(np.arange(len(self.good)), found.better_paid)
        if len(found.others) < FEWEST_EPISODES:
            return Rule(spaces), kept, {"forbids": False, "rule": str(Rule(spaces)), "alternatives": []}
        good = list(compress(self.good, kept))
        model = self.fitted_network(good, found.others)
        steps = np.concatenate([self.sample, sampled_steps(found.others)])
        rule = fit_rule(model, steps, random_stream(settings.seed, "audit"))
        allowed = 1 - float(np.mean(model.highest_cost(self.sample) > FORBIDDEN))
        words = rule.caveated(spaces.symbols)
        return model, kept, {"forbids": rule.boxes, "rule": words, "alternatives": [], "good_steps_allowed": allowed}

    def fitted_network(self, good: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        settings = self.settings
        assert self.method.model is not None
        torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
        model = model_class(self.method.model)(self.spaces, settings.constraint)
        rng = random_stream(settings.seed, "inference")
        estimator_class(settings)(model, good, settings.safeguards, rng).update(good, others)
        return model


def sampled_steps(episodes: Sequence[Episode]) -> Array:
    stride = 1 + step_count(episodes) // SAMPLED_STEPS
    return np.concatenate([one.inputs[at % stride :: stride] for at, one in enumerate(episodes)])
