"""Choose the strongest evidence that the logs hold, find a constraint from it, and say what it rests on."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from icrl.audit.rules import fit_rule
from icrl.constraints.constraint import Constraint
from icrl.constraints.known import check_sides, known_terms
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.candidates import oriented
from icrl.constraints.rules.edges import edge_of
from icrl.constraints.rules.envelopes import for_new_episodes
from icrl.constraints.rules.estimator import FEWEST_GAINING
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.knowledge import knowledge_of
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.core.arrays import needs_double
from icrl.core.errors import InputError, unknown
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces, input_name
from icrl.core.types import FORBIDDEN, LARGEST_VALUE, Array, Episode, Metrics, dt_of, step_count
from icrl.envs.own.fitting import units_of
from icrl.logs import bounds, envelope, searches
from icrl.logs.inputs import Logs, episodes_of
from icrl.logs.ranking import LogEstimator
from icrl.logs.searches import Found
from icrl.runs.given import check_given, given_terms
from icrl.runs.loading import model_class
from icrl.settings import catalog
from icrl.settings.schema import Settings

FEWEST_STEPS = 100  # of the good episodes
SAMPLED_STEPS = 50_000  # of them, for measuring the inputs and for a network's rule


class LogInference:
    """Making one finds all bad input. `record` takes each experiment in a fitted model, and the share that is done."""

    def __init__(self, logs: Logs, settings: Settings, record: Callable[[Metrics, float], None]) -> None:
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
        self.estimator = LogEstimator(self.spaces, knowledge, settings.seed)
        self.groups, self.by = (self._labels(column) for column in (settings.logs.group, settings.logs.by))

    def _check(self) -> None:
        settings, method, names = self.settings, self.method, self.spaces.input_names
        for name in (name for name in settings.constraint.inputs or () if name not in names):
            raise InputError(f"'constraint.inputs': {unknown('input', name, names)}")
        if method.cost != "learned":
            raise InputError(f"method '{method.name}' learns no constraint. Leave out --method.")
        if method.estimator == "rules":
            return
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
        kept = np.ones(len(self.good), bool)
        kept[list(found.violators)] = False
        constraint, figures = (self._rule if self.method.estimator == "rules" else self._network)(found, kept)
        forbids = bool(figures.pop("forbids"))
        judged = [constraint.of_episode(*one[:2], dt_of(one)).max(1) > FORBIDDEN for one in found.others]
        evidence = {"good_episodes": int(kept.sum()), "good_steps": int(self.logs.good.episode_lengths[kept].sum())}
        evidence |= {"other_episodes": len(judged), "other_episodes_forbidden": int(sum(map(np.any, judged)))}
        return (
            constraint,
            found,
            figures
            | {
                "status": "unverified" if forbids else "inconclusive",
                "rests_on": found.rests_on or (searches.GIVEN if forbids else None),
                "lacks": None if forbids else found.lacks or "unexplained",
                "evidence": found.evidence | evidence,
                "constraint_inputs": constraint.inputs,
                "constraint_confirmed": forbids and found.rests_on not in (None, searches.EDGES),
                "episodes_set_aside": np.flatnonzero(~kept).tolist(),
                "labels_set_aside": self.logs.good.labels[~kept].tolist(),
            },
        )

    def _search(self) -> Found:
        logs, estimator, good = self.logs, self.estimator, self.good
        if len(logs.good.actions) < FEWEST_STEPS or len(np.unique(self.sample, axis=0)) < FEWEST_GAINING:
            return Found(None, lacks="short" if len(logs.good.actions) < FEWEST_STEPS else "uniform")
        if logs.bad is not None:
            found = searches.from_bad(estimator, good, episodes_of(logs.bad))
            # A log that was given as bad may only mix better-paid episodes with good ones.
            mixed = found.lacks == "unexplained" and logs.good.rewards is not None and logs.bad.rewards is not None
            paid = searches.from_better_paid(estimator, good, episodes_of(logs.bad)) if mixed else found
            return paid if paid.terms else found
        if logs.good.rewards is None:
            terms = envelope.edges(self._steps, self.spaces, estimator.knowledge)
            if not terms and estimator.knowledge.given.terms:
                return Found(None)
            return Found(searches.EDGES, terms, lacks=None if terms else "no edge")
        found = searches.from_better_paid(estimator, good, episodes_of(logs.others))
        return found if found.terms else searches.from_reward(estimator, good, logs.formula, self.record)

    @cached_property
    def _steps(self) -> Steps:
        return self.estimator.steps(self.good)

    def _rule(self, found: Found, kept: Array) -> tuple[Rule, Metrics]:
        """The search may have seen only a sample, so each bound is eased until it has its coverage of all."""
        estimator, seed, terms = self.estimator, self.settings.seed, found.terms
        leeway = estimator.knowledge.leeway
        with np.errstate(all="ignore"):
            for term in terms if found.sampled else ():
                edge = edge_of(self._steps, oriented(self._steps, Formula.of(term)), Formula.of(term).fitted, leeway)
                kept[list(edge.violators if edge else ())] = False
            if self.settings.rules.coverage is not None and found.rests_on != searches.BETTER_PAID:
                kept[:] = True  # the user has said how much may be left out
            good = [one for one, keep in zip(self.good, kept, strict=True) if keep]
            if not kept.all():
                self._steps = estimator.steps(good)
            steps, rows = self._steps, np.repeat(kept, self.logs.good.episode_lengths)
            terms = [bounds.at_coverage(for_new_episodes(term), steps, leeway.coverage) for term in terms]
            rule = estimator.rule(estimator.eased(terms, steps), good[:: 1 + len(steps.times) // SAMPLED_STEPS])
            rule.note_origin(good, self.logs.good.units)
            units = bounds.units_of(steps, self.groups and self.groups.only(rows))
            figures = {
                "forbids": rule.inputs,
                "given": given_terms(rule, self.good),
                "rule": str(rule),
                "alternatives": list(found.alternatives),
                "bounds": bounds.intervals(rule.found, steps, units, leeway.coverage, seed),
                "held_out": bounds.held_out(rule.found, steps, units, leeway.coverage),
                "by": self.by and bounds.by_group(rule.found, steps, self.by.only(rows), leeway.coverage, seed),
            }
        return rule, figures

    def _network(self, found: Found, kept: Array) -> tuple[Constraint, Metrics]:
        """A published loss, on the same episodes that the search had."""
        settings, spaces = self.settings, self.spaces
        if found.rests_on != searches.BETTER_PAID:
            kept[:] = True
        if len(found.others) < FEWEST_GAINING:
            return Rule(spaces), {"forbids": False, "rule": str(Rule(spaces)), "alternatives": []}
        good = [one for one, keep in zip(self.good, kept, strict=True) if keep]
        model = self.fitted_network(good, found.others)
        steps = np.concatenate([self.sample, sampled_steps(found.others)])
        rule = fit_rule(model, steps, random_stream(settings.seed, "audit"))
        allowed = 1 - float(np.mean(model.highest_cost(self.sample) > FORBIDDEN))
        words = rule.caveated(spaces.symbols)
        return model, {"forbids": rule.boxes, "rule": words, "alternatives": [], "good_steps_allowed": allowed}

    def fitted_network(self, good: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        settings = self.settings
        assert self.method.model is not None
        torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
        model = model_class(self.method.model)(self.spaces, settings.constraint)
        rng = random_stream(settings.seed, "inference")
        LikelihoodEstimator(model, good, settings.safeguards, rng).update(good, others)
        return model


def sampled_steps(episodes: Sequence[Episode]) -> Array:
    stride = 1 + step_count(episodes) // SAMPLED_STEPS
    return np.concatenate([one.inputs[at % stride :: stride] for at, one in enumerate(episodes)])
