"""Fit the network of a published method to logs."""

from collections.abc import Sequence

import numpy as np
import torch

from icrl.agents.devices import one_math_thread
from icrl.audit.rules import fit_rule
from icrl.constraints.likelihood.choosing import estimator_class
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.errors import InputError
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN, Array, Episode, Metrics
from icrl.logs.inputs import Logs, sampled_steps
from icrl.runs.networks import model_class
from icrl.settings import catalog
from icrl.settings.schema import Settings


class NetworkInference:
    def __init__(self, logs: Logs, settings: Settings, spaces: Spaces) -> None:
        self.logs, self.settings, self.spaces, self.method = logs, settings, spaces, catalog.method(settings.method)

    def check(self) -> None:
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

    def fitted(self, good: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        settings = self.settings
        assert self.method.model is not None
        with one_math_thread(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            model = model_class(self.method.model)(self.spaces, settings.constraint)
            rng = random_stream(settings.seed, "inference")
            estimator_class(settings)(model, good, settings.safeguards, rng).update(good, others)
        return model

    def figures(self, model: ConstraintModel, good_steps: Array, others: Sequence[Episode]) -> Metrics:
        """For the summary: a rule that stands in for the network, and the share of the good steps that it allows."""
        steps = np.concatenate([good_steps, sampled_steps(others)])
        with one_math_thread():
            rule = fit_rule(model, steps, random_stream(self.settings.seed, "audit"))
            allowed = 1 - float(np.mean(model.highest_cost(good_steps) > FORBIDDEN))
        words = rule.caveated(self.spaces.symbols)
        return {"forbids": rule.boxes, "rule": words, "alternatives": [], "good_steps_allowed": allowed}
