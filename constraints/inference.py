"""One round of inference: nominal episodes in, a better constraint out. Each safeguard joins here."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.model import ConstraintModel, Nominal
from icrl.constraints.safeguards.calibration import around_starts, calibrate, stress_hardest
from icrl.constraints.safeguards.earnings import ExpertEarnings, best_earning
from icrl.constraints.safeguards.pool import Pool
from icrl.constraints.safeguards.selection import best_input, extend_inputs
from icrl.constraints.safeguards.support import Support
from icrl.core.types import Array, Episode, Metrics
from icrl.settings.schema import SafeguardSettings

POOL_STEPS = 50_000
POOL_STARTS = 256
SELECTION_STEPS = 2_000
LEAST_EPISODES = 5  # that out-earn the expert: fewer may be luck
LEAST_EVIDENCE = 10  # steps
EXPLAINED = 0.99  # of new evidence: a constraint that forbids this much of it stays as it is
START_SHARE = 0.1  # of the steps that a fit must allow


class Inference:
    def __init__(
        self, model: ConstraintModel, expert: Sequence[Episode], settings: SafeguardSettings, rng: np.random.Generator
    ) -> None:
        self.model, self.settings, self.rng = model, settings, rng
        model.scale_on(self._tensor(np.concatenate([episode.inputs for episode in expert])))
        scaled = [self._scaled(episode.inputs) for episode in expert]
        self.expert = np.concatenate(scaled)
        self.support, self.earnings = Support(scaled), ExpertEarnings(expert)
        self.pool, self._starts = Pool(POOL_STEPS, rng), Pool(POOL_STARTS, rng)
        self.columns: list[int] = []
        self.confirmed = False  # whether it explains episodes that out-earned the expert
        if not (settings.explore or settings.select_inputs or settings.filter_evidence):
            self._use(list(range(len(model.used))))

    def expert_cost(self) -> float:
        return self.model.costs(self._tensor(self.expert)).mean().item()

    def is_out_earned(self, episodes: Sequence[Episode]) -> bool:
        """Whether most of these episodes beat the expert."""
        return len(self.earnings.out_earning(episodes)) >= max(LEAST_EPISODES, len(episodes) / 2)

    def update(self, episodes: Sequence[Episode]) -> Metrics:
        self._starts.add(self._scaled(np.stack([episode.inputs[0] for episode in episodes])))
        margin = self.settings.start_margin * self.support.range
        starts = around_starts(self._starts.steps(), self.model.spaces.observation_size, self.expert, margin, self.rng)

        out_earning = self.earnings.out_earning(episodes)
        proven = len(out_earning) >= min(LEAST_EPISODES, len(episodes))
        suspects = self._suspects(episodes, out_earning if proven else None)
        columns = self._select(suspects.inputs.cpu().numpy(), starts, proven)
        evidence = self._evidence(suspects, columns, starts)

        metrics: Metrics = {"out_earning": len(out_earning) / len(episodes), "evidence_steps": len(evidence.inputs)}
        if columns and len(evidence.inputs) >= LEAST_EVIDENCE:
            if columns != self.columns:
                self._use(columns)
                self.confirmed = proven
            metrics |= self._learn(evidence, starts) | {"evidence_cost": self._caught(evidence)}
        return metrics | {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}

    def _suspects(self, episodes: Sequence[Episode], out_earning: Sequence[Episode] | None) -> Nominal:
        if self.settings.filter_evidence:
            episodes = out_earning or ([] if self.columns else best_earning(episodes))
        steps = np.concatenate([self.expert[:0], *(self._scaled(episode.inputs) for episode in episodes)])
        trajectories = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
        if self.settings.filter_evidence:
            keep = ~self.support.past_the_end(steps)
            steps, trajectories = steps[keep], trajectories[keep]
        return Nominal(self._tensor(steps), self._tensor(trajectories))

    def _select(self, steps: Array, starts: Array, proven: bool) -> list[int]:
        width = len(self.model.used)
        if not self.settings.select_inputs:
            return list(range(width))
        # A better agent than the expert out-earns it by skill alone, and any input can tell two gaits apart.
        settled = self.columns and not (proven and (self.settings.reopen_inputs or not self.confirmed))
        if settled or not len(steps):
            return self.columns
        sample = self.rng.permutation(steps)[:SELECTION_STEPS]

        def explained(columns: Sequence[int]) -> float:
            return self.support.outside(sample, columns, starts).mean()

        if proven:
            return extend_inputs(explained, width, self.columns, self.settings.input_gain)
        # Two inputs together tell any clumsy agent from the expert.
        return best_input(explained, width, self.settings.provisional_share)

    def _evidence(self, suspects: Nominal, columns: list[int], starts: Array) -> Nominal:
        if not self.settings.filter_evidence:
            return suspects
        keep = self._tensor(self.support.outside(suspects.inputs.cpu().numpy(), columns, starts))
        return Nominal(suspects.inputs[keep], suspects.trajectories[keep].unique(return_inverse=True)[1])

    def _learn(self, evidence: Nominal, starts: Array) -> Metrics:
        steps = evidence.inputs.cpu().numpy()
        if self.settings.fill_gap:
            steps = np.concatenate([steps, self.support.gap(steps, self.columns, starts, self.rng)])
            evidence = self._apart(steps)
        if not self.settings.pool:
            return self._fit(evidence, starts)
        self.pool.add(steps)
        pooled = self._apart(self.pool.steps())
        if not self.model.calibrated:
            return self._fit(pooled, starts)
        calibrate(self.model, self._tensor(self.expert), self._tensor(starts), self.settings.expert_outliers)
        if self._caught(evidence) >= EXPLAINED:
            return {}
        # A network that is sure a step is feasible has no gradient there, so a new one learns the whole pool.
        old, caught = deepcopy(self.model.state_dict()), self._caught(pooled)
        self._use(self.columns)
        metrics = self._fit(pooled, starts)
        if self._caught(pooled) < caught:
            self.model.load_state_dict(old)
        return metrics

    def _fit(self, evidence: Nominal, starts: Array) -> Metrics:
        expert = self._tensor(self.expert)
        if not self.settings.calibrate:
            return self.model.fit(lambda: expert, evidence)
        allowed = torch.cat([expert, self._tensor(self.rng.choice(starts, 1 + int(START_SHARE * len(expert))))])
        outliers = self.settings.expert_outliers
        metrics = self.model.fit(lambda: stress_hardest(self.model, allowed, outliers), evidence)
        calibrate(self.model, expert, self._tensor(starts), outliers)
        return metrics

    def _caught(self, steps: Nominal) -> float:
        return self.model.costs(steps.inputs).mean().item()

    def _apart(self, steps: Array) -> Nominal:
        """Steps that belong to no trajectory."""
        return Nominal(self._tensor(steps), self._tensor(np.arange(len(steps))))

    def _use(self, columns: list[int]) -> None:
        self.columns = columns
        self.model.use_inputs(columns)

    def _scaled(self, inputs: Array) -> Array:
        return self.model.scaled(self._tensor(inputs)).cpu().numpy()

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.model.used.device)
