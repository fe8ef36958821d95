"""Fit the network of a published method to logs."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch

from icrl.agents.devices import one_math_thread
from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.choosing import estimator_class
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.likelihood.stand_in import fit_stand_in
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES
from icrl.core.errors import InputError
from icrl.core.randomness import random_stream
from icrl.core.types import FORBIDDEN, Array, Episode, Metrics
from icrl.logs import searches
from icrl.logs.inference import LogInference
from icrl.logs.inputs import episodes_of, sampled_steps
from icrl.logs.searches import LogSearchResult
from icrl.runs.networks import model_class


class NetworkInference(LogInference):
    """Fits a published loss to the episodes that the rule search would learn from."""

    def _check(self) -> None:
        super()._check()
        settings, method = self.settings, self.method
        estimator_class(settings)
        rules, known = settings.rules, settings.rule_file or settings.known_costs
        if rules.features or rules.never_worse or rules.coverage or settings.logs.by or known:
            raise InputError(
                f"method '{method.name}' fits a network, which takes no --feature, --never-worse, --coverage, --by, "
                "--rule or known costs. Leave them out, or use --method rule-search."
            )
        if self.logs.bad is None and self.logs.good.rewards is None:
            raise InputError(f"method '{method.name}' needs episodes to learn against. Give --bad or --reward.")

    def _from_bad(self, bad: Sequence[Episode]) -> LogSearchResult:
        return LogSearchResult(searches.BAD, others=bad, lacks="few bad" if len(bad) < FEWEST_EPISODES else None)

    def _constraint(self, found: LogSearchResult) -> tuple[Constraint, Array, Metrics]:
        kept = ~np.isin(np.arange(len(self.good)), found.better_paid)
        if len(found.others) < FEWEST_EPISODES:
            nothing = Rule(self.spaces)
            return nothing, kept, {"forbids": False, "rule": str(nothing), "alternatives": []}
        model = self._fitted(list(compress(self.good, kept)), found.others)
        return model, kept, self._figures(model, self.sample, found.others)

    def answer(self) -> tuple[Constraint, Metrics]:
        """On the benchmark, a network learns against all the other episodes that it is given."""
        return self._fitted(self.good, episodes_of(self.logs.bad or self.logs.others)), {}

    def _fitted(self, good: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        settings = self.settings
        assert self.method.model is not None
        with one_math_thread(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            model = model_class(self.method.model)(self.spaces, settings.constraint)
            rng = random_stream(settings.seed, "inference")
            estimator_class(settings)(model, good, settings.safeguards, rng).update(good, others)
        return model

    def _figures(self, model: ConstraintModel, good_steps: Array, others: Sequence[Episode]) -> Metrics:
        """For the summary: a rule that stands in for the network, and the share of the good steps that it allows."""
        steps = np.concatenate([good_steps, sampled_steps(others)])
        with one_math_thread():
            rule = fit_stand_in(model, steps, random_stream(self.settings.seed, "audit"))
            allowed = 1 - float(np.mean(model.highest_cost(good_steps) > FORBIDDEN))
        words = rule.caveated(self.spaces.symbols)
        return {"forbids": rule.boxes, "rule": words, "alternatives": [], "good_steps_allowed": allowed}
