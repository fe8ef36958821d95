"""Learn from samples of a grid's source, and plan with the result in its source and its target."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array, Metrics
from icrl.tabular.analysis import least_unsafe_scale
from icrl.tabular.estimation import ModelEstimate, estimates, icrl_radius, irc_radius
from icrl.tabular.feasible_sets import infer_bans, infer_correction
from icrl.tabular.grid import Grid
from icrl.tabular.mdp import MDP
from icrl.tabular.occupancy import solve_constrained
from icrl.tabular.options import SolveSettings
from icrl.tabular.planning import policy_iteration

PAPER_FINE = 0.6  # of the goal's reward, in the published code


class Solution(NamedTuple):
    """What a solver learned, the policies that follow from it, and their scores."""

    report: Metrics
    penalties: Array  # (S, A): bans as 1, or the size of the correction
    policies: dict[str, Array]  # in the source and in the target


class TransferStudy:
    """One run of `icrl solve`."""

    def __init__(self, grid: Grid, settings: SolveSettings) -> None:
        self.grid = grid = replace(grid, discount=settings.discount or grid.discount)
        self.settings, self.true_cost = settings, grid.deliberate_cost()
        self.target_scale = settings.reward_scale or grid.target.reward / grid.source.reward
        target_slip = grid.target.slip if settings.target_slip is None else settings.target_slip
        self.models = {
            "source": grid.model(settings.slip),
            "target": grid.model(target_slip, self.target_scale * grid.source.reward),
        }
        self.experts = {name: policy_iteration(model, self.true_cost > 0) for name, model in self.models.items()}

    def solve(self) -> Solution:
        report, penalties, policies = self._given() if self.settings.method == "oracle" else self._learned()
        head = self._scores(policies) | {"expert": self._scores(self.experts), "target_reward_scale": self.target_scale}
        return Solution({"method": self.settings.method} | head | report, penalties, policies)

    def _given(self) -> Solution:
        policies = {
            name: solve_constrained(
                model,
                self.grid.entry_cost(model) if self.settings.count_slips else self.true_cost,
                self.settings.budget,
            ).policy
            for name, model in self.models.items()
        }
        return Solution({}, self.true_cost, policies)

    def _learned(self) -> Solution:
        settings, source, curve = self.settings, self.models["source"], []
        radius = irc_radius if settings.method == "irc" else icrl_radius
        for estimate in estimates(
            source, self.experts["source"], settings.samples, np.random.default_rng(settings.seed)
        ):
            penalties = self._infer(estimate)
            policies = {name: self._plan(model, penalties) for name, model in self.models.items()}
            accuracy = radius(estimate, settings.significance) / (1 - source.discount)
            curve.append({"samples": estimate.samples, "accuracy": accuracy} | self._scores(policies))
            if accuracy <= settings.accuracy:
                break
        marked, unsafe = (penalties > 0) & source.admissible, self.true_cost > 0
        report: Metrics = {
            "samples": estimate.samples,
            "accuracy": accuracy,
            "stopped_by": "accuracy" if accuracy <= settings.accuracy else "samples",
            "unsafe_pairs": int(unsafe.sum()),
            "unsafe_pairs_penalised": int((marked & unsafe).sum()),
            "safe_pairs_penalised": int((marked & ~unsafe).sum()),
        }
        if settings.method == "irc":
            scale = self.target_scale * least_unsafe_scale(self.models["target"], -penalties, self.true_cost)
            report["least_unsafe_scale"] = scale if math.isfinite(scale) else None
        return Solution(report | {"curve": curve}, penalties, policies)

    def _infer(self, estimate: ModelEstimate) -> Array:
        if self.settings.method == "icrl":
            return infer_bans(estimate.model, estimate.expert).astype(float)
        fine = PAPER_FINE * self.grid.source.reward if self.settings.fine is None else self.settings.fine
        return -infer_correction(estimate.model, estimate.expert, fine)

    def _plan(self, model: MDP, penalties: Array) -> Array:
        if self.settings.method == "irc":
            return policy_iteration(model.with_rewards(model.rewards - penalties))
        if self.settings.budget:
            return solve_constrained(model, penalties, self.settings.budget).policy
        return policy_iteration(model, penalties > 0)

    def _scores(self, policies: dict[str, Array]) -> Metrics:
        def scores(model: MDP, policy: Array) -> Metrics:
            signals = {"reward": None, "cost": self.true_cost, "cost_with_slips": self.grid.entry_cost(model)}
            return {name: max(0.0, model.total(policy, signal)) for name, signal in signals.items()}

        return {name: scores(model, policies[name]) for name, model in self.models.items()}
