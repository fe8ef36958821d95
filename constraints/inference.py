"""One round of inference: nominal episodes in, a better constraint out. Each safeguard joins here."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.constraint import FORBIDDEN
from icrl.constraints.expert import Expert
from icrl.constraints.ftg import TrajectoryGenerator
from icrl.constraints.model import ConstraintModel, Nominal
from icrl.constraints.safeguards.calibration import around_starts, calibrate, stress_hardest
from icrl.constraints.safeguards.corridor import Corridor
from icrl.constraints.safeguards.pool import Pool
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.constraints.safeguards.selection import Limit, best_joint, best_ranges
from icrl.core.arrays import fewer_if_wide
from icrl.core.types import Array, Episode, Metrics
from icrl.settings.schema import SafeguardSettings

POOL_STEPS = 50_000
POOL_STARTS = 256
SELECTION_STEPS = 2_000
LEAST_EPISODES = 5  # that out-earn the expert: fewer may be luck
LEAST_EVIDENCE = 10  # steps
EXPLAINED = 0.995  # of the evidence: a constraint that forbids this much needs no further fit
DECISIVE = 0.9  # of the suspect steps
NEAR = 0.1  # of the expert's return
STRANGE = 0.15  # of an agent's steps
MAX_FITS = 4
MAX_WIDENINGS = 2
RECALLED_POINTS = 10_000
REWARD_FITS = (20, 400)  # gradient steps of a reward estimate: after an update, and before a round
START_SHARE = 0.1  # of the steps that a fit must allow


class Inference:
    remembered = (
        *("rng", "limits", "expert", "generator", "pool", "corridor"),
        *("_starts", "_best_share", "_leading", "confirmed", "outdone"),
    )

    def __init__(
        self,
        model: ConstraintModel,
        expert: Sequence[Episode],
        settings: SafeguardSettings,
        rng: np.random.Generator,
        generator: TrajectoryGenerator | None = None,
        discount: float = 1.0,
        estimate: RewardEstimate | None = None,
        most_violators: int = 0,
    ) -> None:
        self.model, self.settings, self.rng, self.generator = model, settings, rng, generator
        self.limits: list[Limit] = model.columns
        if not self.limits:
            model.scale_on(self._tensor(np.concatenate([episode.inputs for episode in expert])))
        self.expert = Expert(expert, self.scaled, model.spaces, discount, estimate)
        self._most_violators = min(most_violators, (len(expert) - 1) // 2)
        names = model.spaces.input_names
        self._candidates = tuple(sorted(map(names.index, set(model.settings.inputs or names))))
        self.pool, self._starts = (
            Pool(fewer_if_wide(POOL_STEPS, len(model.spaces.input_names)), rng),
            Pool(POOL_STARTS, rng),
        )
        self.corridor = Corridor(model, settings.corridor, rng)
        self._best_share = 0.0  # of its suspect steps, that a limit has explained
        self._leading: list[Limit] = []  # that explained nearly all of an explorer's best steps, when last asked
        self.confirmed = False  # whether it explains episodes that out-earned the expert
        self.metrics: Metrics = {}
        self.outdone = False  # whether an agent has
        if not (self.limits or settings.explore or settings.select_inputs or settings.filter_evidence):
            self._use([self._candidates])

    def recall(self, visited: Array, confirmed: bool) -> None:
        """Go on from a model of an earlier run. What it forbids fills the pool, so that relearning keeps it."""
        self.model.new_optimizer()
        self.confirmed, self._best_share = confirmed, DECISIVE if confirmed else 0.0
        seen = np.concatenate([self.scaled(visited), self.expert.steps])
        around = self.rng.uniform(seen.min(0), seen.max(0), (RECALLED_POINTS, seen.shape[1])).astype(np.float32)
        around = self.expert.support.snapped(around)
        if self.limits:
            steps = self._viewed(self._evidence(self._apart(np.concatenate([seen, around])), self.limits, seen[:0]))
            self.pool.add(steps.inputs[self.model.costs(steps.inputs) > FORBIDDEN].cpu().numpy())

    def expert_cost(self) -> float:
        return self.model.costs(self._tensor(self.expert.steps)).mean().item()

    def is_out_earned(self, episodes: Sequence[Episode]) -> bool:
        """Whether most of these episodes beat the expert."""
        earnings = self.expert.earnings
        most = len(earnings.out_earning(episodes)) >= max(LEAST_EPISODES, len(episodes) / 2)
        return most and (not self.settings.demand_proof or earnings.is_beaten_beyond_luck(episodes))

    def has_seen_enough(self, episodes: Sequence[Episode]) -> bool:
        """Whether an agent that has just played these may stop exploring."""
        self.expert.learn_rewards(episodes, REWARD_FITS[0])
        return self.is_out_earned(episodes)

    def is_settled(self, episodes: Sequence[Episode]) -> bool:
        """Whether the same limits explain nearly every step of the best episodes, now and when last asked."""
        before, self._leading = self._leading, []
        if len(episodes) >= LEAST_EPISODES:
            steps = self._steps(self.expert.earnings.best_earning(episodes)).inputs.cpu().numpy()
            if len(steps):
                self._leading, _ = self.simplest_limits(steps, self.starts_after(episodes), DECISIVE, joint=False)
        return bool(before) and before == self._leading

    def is_competent(self, episodes: Sequence[Episode]) -> bool:
        """Whether their mean return comes near the expert's."""
        earnings = self.expert.earnings
        return bool(np.mean(list(map(earnings.of, episodes))) >= earnings.usual - NEAR * abs(earnings.usual))

    def is_within(self, episodes: Sequence[Episode]) -> bool:
        """Whether they keep to what the expert does, or else earn less the more they stray."""
        steps, starts = self._steps(episodes), self.starts_after(episodes)
        rows, owners = steps.inputs.cpu().numpy(), steps.trajectories.cpu().numpy()
        if not len(rows) or not (limits := self.simplest_limits(rows, starts, STRANGE, joint=True)[0]):
            return True
        strayed = np.bincount(owners, self.expert.support.outside(rows, limits, starts), len(episodes))
        return bool(np.cov(strayed, list(map(self.expert.earnings.of, episodes)), bias=True)[0, 1] < 0)

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        if expert is not self.expert.episodes:
            self.expert = self.expert.of(expert, self.scaled)
        self.metrics = self._round(others)
        return self.model

    def _round(self, episodes: Sequence[Episode]) -> Metrics:
        self.expert.learn_rewards(episodes, REWARD_FITS[1])
        starts, outdone = self.starts_after(episodes), self.is_out_earned(episodes)
        self.outdone |= outdone
        # Once a constraint is known to exist, a route as good as the expert's that it never takes is suspect too.
        out_earning = self.expert.earnings.out_earning(episodes, ties=self.confirmed)
        proven = len(out_earning) >= min(LEAST_EPISODES, len(episodes))
        suspect_episodes = self._suspect(episodes, out_earning if proven else [])
        suspects = self._steps(suspect_episodes)
        steps = suspects.inputs.cpu().numpy()
        if self._most_violators and len(steps):
            self.expert.set_aside(steps, self.limits, self._candidates, self._most_violators)
        limits, share = self._select(steps, starts, proven, outdone)
        evidence = self._evidence(suspects, limits, starts)

        count = sum(len(part.inputs) for part in evidence)
        metrics: Metrics = {"out_earning": len(out_earning) / len(episodes), "evidence_steps": count}
        if count >= LEAST_EVIDENCE:
            if limits != self.limits:
                self._use(limits)
                self.confirmed, self._best_share = proven, max(self._best_share, share)
                metrics["explained"] = share
            metrics |= self._learn(suspect_episodes, evidence, starts)
            metrics["evidence_cost"] = self._caught(self._viewed(evidence))
        return metrics | {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}

    def starts_after(self, episodes: Sequence[Episode]) -> Array:
        """Note where these episodes start, and give the start states so far, with room around them."""
        self._starts.add(self.scaled(np.stack([episode.inputs[0] for episode in episodes])))
        margin = self.settings.start_margin * self.expert.support.range
        return around_starts(
            self._starts.steps(), self.model.spaces.observation_size, self.expert.steps, margin, self.rng
        )

    def _suspect(self, episodes: Sequence[Episode], out_earning: Sequence[Episode]) -> Sequence[Episode]:
        if not self.settings.filter_evidence:
            return episodes
        # A gait pushes each motor mostly one way, so the episodes that confirmed their limits left sides untried.
        motors = sum(min(limit) >= self.model.spaces.observation_size for limit in self.limits)
        return out_earning or ([] if self.confirmed and motors < 2 else self.expert.earnings.best_earning(episodes))

    def _steps(self, episodes: Sequence[Episode]) -> Nominal:
        steps = np.concatenate([self.expert.steps[:0], *(self.scaled(episode.inputs) for episode in episodes)])
        trajectories = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
        if self.settings.filter_evidence:
            keep = ~self.expert.support.past_the_end(steps)
            if self.settings.paying_steps and episodes:
                keep &= np.concatenate([episode.rewards for episode in episodes]) > self.expert.earnings.usual_step
            steps, trajectories = steps[keep], trajectories[keep]
        return Nominal(self._tensor(steps), self._tensor(trajectories))

    def _select(self, steps: Array, starts: Array, proven: bool, outdone: bool) -> tuple[list[Limit], float]:
        """The limits to learn, and the share of these suspect steps that a new one explains."""
        settings, width = self.settings, len(self.model.used)
        if settings.demand_proof and not outdone:
            return self.limits, 0.0
        if not settings.select_inputs:
            return [self._candidates], 1.0
        # A better agent than the expert out-earns it by skill alone, and any input can tell two gaits apart.
        # So a further limit must be as convincing as the best so far, unless that was doubtful and has not helped.
        bar = min(self._best_share, DECISIVE)
        if settings.reopen_inputs or (outdone and bar < DECISIVE):
            bar = 0.0
        if not len(steps) or (self.limits and not proven) or (self.confirmed and bar == DECISIVE):
            return self.limits, 0.0
        least = settings.input_share if proven else settings.provisional_share
        # Two inputs together tell any clumsy agent, and any other gait, from the expert.
        joint = outdone and (settings.reopen_inputs or not self.limits)
        new, share = self.simplest_limits(steps, starts, least, joint)
        if not new or share < bar or len({*self.limits, *new}) > width:
            return self.limits, 0.0
        return list(dict.fromkeys(self.limits + new)), share

    def simplest_limits(self, steps: Array, starts: Array, least: float, joint: bool) -> tuple[list[Limit], float]:
        """Limits that explain enough of these steps, if any do, and the share that they explain."""
        sample, support = self.rng.permutation(steps)[:SELECTION_STEPS], self.expert.support
        seen, width = self.model.spaces.observation_size, len(self.model.used)

        def explained(limits: Sequence[Limit]) -> float:
            return float(support.outside(sample, self._among_candidates(limits), starts).mean())

        for columns in (seen, width) if self.settings.states_first else (width,):
            enough, new = least, best_ranges(explained, support.depths(sample)[:columns], range(seen, columns))
            if explained(new) < least and joint:
                enough = self.settings.joint_share
                new = best_joint(explained, range(columns), enough)
            if explained(new) >= enough:
                return self._among_candidates(new), explained(new)
        return [], 0.0

    def _among_candidates(self, limits: Sequence[Limit]) -> list[Limit]:
        """The limits, without the inputs that `constraint.inputs` leaves out."""
        return [kept for limit in limits if (kept := tuple(one for one in limit if one in self._candidates))]

    def _evidence(self, suspects: Nominal, limits: list[Limit], starts: Array) -> list[Nominal]:
        """The steps that each limit is to forbid."""
        if not self.settings.filter_evidence:
            return [suspects] * len(limits)
        steps = suspects.inputs.cpu().numpy()
        beyond = (self._tensor(self.expert.support.outside(steps, [limit], starts)) for limit in limits)
        return [Nominal(suspects.inputs[rows], suspects.trajectories[rows]) for rows in beyond]

    def _viewed(self, evidence: list[Nominal]) -> Nominal:
        """Each limit's steps as that limit sees them, in one set."""
        views = torch.cat([part.inputs * limit for part, limit in zip(evidence, self.model.limits, strict=False)])
        return Nominal(views, torch.cat([part.trajectories for part in evidence]).unique(return_inverse=True)[1])

    def _with_gap(self, evidence: Nominal, limit: Limit, starts: Array) -> Nominal:
        steps = evidence.inputs.cpu().numpy()
        return self._apart(np.concatenate([steps, self.expert.support.gap(steps, limit, starts, self.rng)]))

    def _learn(self, episodes: Sequence[Episode], by_limit: list[Nominal], starts: Array) -> Metrics:
        if self.settings.fill_gap:
            by_limit = [self._with_gap(*pair, starts) for pair in zip(by_limit, self.limits, strict=True)]
        evidence = self._viewed(by_limit)
        nominal, anew = evidence, self.settings.pool and self.settings.calibrate
        if self.settings.pool:
            self.pool.add(evidence.inputs.cpu().numpy())
            nominal = self._apart(self.pool.steps())
        if anew and self.model.calibrated:
            self._calibrate(starts)
            if self._caught(self._clear(evidence)) >= EXPLAINED:
                return {}
        allowed, nominal, counts = self._augmented(episodes, nominal, starts)
        if not anew:
            return counts | self._fit(allowed, nominal, starts)
        metrics = self._relearn(allowed, self._clear(nominal), starts)
        for _ in range(MAX_WIDENINGS):
            if not self.corridor.widen(self.expert.steps):
                break
            self._calibrate(starts)
            metrics = self._relearn(allowed, self._clear(nominal), starts)
        return counts | metrics

    def _clear(self, steps: Nominal) -> Nominal:
        """Without those in a corridor, if that leaves any."""
        rows = self.corridor.outside(steps.inputs)
        return Nominal(steps.inputs[rows], steps.trajectories[rows]) if rows.any() else steps

    def _augmented(
        self, episodes: Sequence[Episode], nominal: Nominal, starts: Array
    ) -> tuple[Tensor, Nominal, Metrics]:
        """Both sets, with any generated steps. Those are not known to be safe, so they never set the threshold."""
        expert = self._tensor(self.expert.steps)
        if self.generator is None:
            return expert, nominal, {}
        expert_like, nominal_like = map(self._steps, self.generator.generate(episodes))
        safe, suspect = expert_like.inputs, self._viewed(self._evidence(nominal_like, self.limits, starts)).inputs
        if self.settings.filter_evidence:
            safe = safe[~self._tensor(self.expert.support.outside(safe.cpu().numpy(), self.limits, starts))]
        safe, suspect = self.generator.thinned(safe, len(expert)), self.generator.thinned(suspect, len(nominal.inputs))
        lone = nominal.trajectories.max() + 1 + self._tensor(np.arange(len(suspect)))
        nominal = Nominal(torch.cat([nominal.inputs, suspect]), torch.cat([nominal.trajectories, lone]))
        return torch.cat([expert, safe]), nominal, {"generated_allowed": len(safe), "generated_evidence": len(suspect)}

    def _relearn(self, allowed: Tensor, pooled: Nominal, starts: Array) -> Metrics:
        """Keep whichever model forbids most of the pool. Each allows the expert, since each is calibrated."""
        best, most = deepcopy(self.model.state_dict()), self._caught(pooled) if self.model.calibrated else -1.0
        # A network that is sure a step is feasible has no gradient there, so a new one learns the whole pool.
        self._use(self.limits)
        for _ in range(MAX_FITS):
            metrics = self._fit(allowed, pooled, starts)
            if (caught := self._caught(pooled)) > most:
                best, most = deepcopy(self.model.state_dict()), caught
            if caught >= EXPLAINED:
                break
        self.model.load_state_dict(best)
        return metrics

    def _fit(self, allowed: Tensor, evidence: Nominal, starts: Array) -> Metrics:
        if self.settings.calibrate:
            begun = self.rng.choice(starts, 1 + int(START_SHARE * len(allowed)))
            allowed = torch.cat([allowed, self._tensor(begun), self._tensor(self.corridor.sides)])
        views = torch.cat(self.model.views(allowed))
        if not self.settings.calibrate:
            return self.model.fit(lambda: views, evidence)
        outliers = (self.settings.expert_outliers + self.settings.agent_margin) / len(self.limits)
        if self.settings.classify_first and not self.model.calibrated:
            self.model.classify(lambda: stress_hardest(self.model, views, outliers), evidence)
        metrics = self.model.fit(lambda: stress_hardest(self.model, views, outliers), evidence)
        self._calibrate(starts)
        return metrics

    def _calibrate(self, starts: Array) -> None:
        shares = self.settings.expert_outliers, self.settings.agent_margin
        allowed = np.concatenate([self.expert.steps, self.corridor.sides])
        calibrate(self.model, self._tensor(allowed), self._tensor(starts), *shares)

    def _caught(self, steps: Nominal) -> float:
        return self.model.costs(steps.inputs, cautious=True).mean().item()

    def _apart(self, steps: Array) -> Nominal:
        """Steps that belong to no trajectory."""
        return Nominal(self._tensor(steps), self._tensor(np.arange(len(steps))))

    def _use(self, limits: list[Limit]) -> None:
        self.limits = limits
        self.model.use_limits(limits)

    def scaled(self, inputs: Array) -> Array:
        return self.model.scaled(self._tensor(inputs)).cpu().numpy()

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.model.limits.device)
