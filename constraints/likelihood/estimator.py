"""The published methods' estimator: nominal episodes in, a better constraint out. docs/inference.md has it in short."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from icrl.constraints.likelihood.expert import ExpertData
from icrl.constraints.likelihood.fitting import Fitting
from icrl.constraints.likelihood.ftg import TrajectoryGenerator
from icrl.constraints.likelihood.model import ConstraintModel, Nominal
from icrl.constraints.safeguards.calibration import around_starts
from icrl.constraints.safeguards.feature_selection import DECISIVE, GROUP_SHARE, FeatureSelection
from icrl.constraints.safeguards.pool import NominalBuffer
from icrl.constraints.safeguards.reward_estimate import RewardEstimate
from icrl.constraints.safeguards.support import Support, Term
from icrl.core.types import FORBIDDEN, Array, Episode, Metrics
from icrl.settings.schema import SafeguardSettings

POOL_STARTS = 256
START_MARGIN = 0.025  # of the expert's range in each scaled input
LEAST_EPISODES = 5  # with a return above the expert's: fewer may be luck
LEAST_NEGATIVES = 10  # steps
FAR = 10  # steps at the expert's pace, beyond its range
RECALLED_POINTS = 10_000
REWARD_FITS = (20, 400)  # gradient steps of a reward estimate: after an update, and before a round


class LikelihoodEstimator:
    stored_as: ClassVar = {
        **{"terms": "limits", "fitting.pool": "pool", "expert_was_beaten": "outdone"},
        "selection.best_share": "_best_share",
    }
    remembered = ("rng", "expert", "generator", "_starts", "confirmed", *stored_as)
    support_class = Support
    grows_terms = False
    labels_every_step = True  # as negative, where no safeguard filters them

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
        cautious: bool = True,
    ) -> None:
        """A `cautious` agent pays a little sooner than the constraint forbids."""
        self.model, self.settings, self.rng, self.generator = model, settings, rng, generator
        self.terms: list[Term] = model.columns
        if not self.terms:
            model.scale_on(model.tensor(np.concatenate([episode.inputs for episode in expert])))
        self.expert = ExpertData(
            expert, self.scaled, model.spaces, discount, estimate, self.paired_by, self.support_class
        )
        allowed = model.settings.allowed_inputs(model.spaces)
        self.selection = FeatureSelection(model.spaces, allowed, settings, rng, self.grows_terms)
        self.fitting, self._starts = Fitting(model, settings, rng, cautious), NominalBuffer(POOL_STARTS, rng)
        self._most_violators = min(most_violators, (len(expert) - 1) // 2)
        self.confirmed = False  # whether the constraint explains returns above the expert's
        self.expert_was_beaten, self.metrics = False, Metrics()
        if self.labels_every_step and not (self.terms or settings.select_inputs or settings.filter_evidence):
            self._use([self.selection.candidates])

    @property
    def paired_by(self) -> Term:
        """The observations by whose first values an episode finds the demonstrations that it is compared with."""
        return tuple(map(self.model.spaces.observation_names.index, self.model.settings.task_inputs or ()))

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> ConstraintModel:
        if expert is not self.expert.episodes:
            self.expert = self.expert.of(expert, self.scaled)
        self.expert.learn_rewards(others, REWARD_FITS[1])
        starts, is_beaten = self.starts_after(others), self.beats_expert(others)
        self.expert_was_beaten |= is_beaten

        # Once a constraint is known to exist, a route as good as the expert's that it never takes counts too.
        above = self.expert.returns.above_expert(others, ties=self.confirmed)
        are_many = len(above) >= min(LEAST_EPISODES, len(others))
        counterexamples = self._counterexamples(others, above if are_many else [])
        steps = self.steps_of(counterexamples)
        rows = steps.inputs.cpu().numpy()
        if self._most_violators and len(rows):
            self.expert.set_aside(rows, self.terms, self.selection.candidates, self._most_violators)

        if is_beaten or not (self.settings.filter_evidence and self.selection.has_choice):
            terms, share = self.selection.select(self.expert.support, rows, starts, self.terms, self.confirmed)
        elif self.terms or not len(rows):
            terms, share = self.terms, 0.0
        else:
            terms, share = self._provisional(rows, starts, others)
        negatives = self._negatives(self._on_tempting_sides(steps, counterexamples, terms), terms, starts)
        count = sum(len(part.inputs) for part in negatives)
        metrics: Metrics = {"out_earning": len(above) / len(others), "evidence_steps": count}
        if count >= LEAST_NEGATIVES:
            if terms != self.terms:
                self._use(terms)
                self.confirmed, self.selection.best_share = are_many, max(self.selection.best_share, share)
                metrics["explained"] = share
            metrics |= self._learn(counterexamples, negatives, starts)
            metrics["evidence_cost"] = self.fitting.recall(self._viewed(negatives))
        state = {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}
        self.metrics = metrics | state
        return self.model

    def beats_expert(self, episodes: Sequence[Episode]) -> bool:
        """Whether most of these episodes have a return above the expert's, and their mean significantly so."""
        returns = self.expert.returns
        most = len(returns.above_expert(episodes)) >= max(LEAST_EPISODES, len(episodes) / 2)
        return most and returns.is_significantly_below(episodes)

    def _provisional(self, rows: Array, starts: Array, episodes: Sequence[Episode]) -> tuple[list[Term], float]:
        """A term while nothing beats the expert: one that the agent goes far past, at no loss of return."""
        support = self.expert.support
        # Two inputs together tell any clumsy agent, and any other gait, from the expert.
        terms, share = self.selection.simplest(support, rows, starts, joint=False)
        columns = [column for term in terms for column in term]
        # An action is undone at once, so it is never far.
        are_motors = sum(column >= self.model.spaces.observation_size for column in columns) > 1
        is_far = share >= GROUP_SHARE if are_motors else support.depths(rows)[columns].sum() >= FAR
        if not is_far:
            return [], 0.0
        depths = [support.depths(self.scaled(episode.inputs))[columns].sum() for episode in episodes]
        return ([], 0.0) if self.expert.returns.fall_with(depths, episodes) else (terms, share)

    def starts_after(self, episodes: Sequence[Episode]) -> Array:
        """Note where these episodes start, and give the start states so far, with room around them."""
        self._starts.add(self.scaled(np.stack([episode.inputs[0] for episode in episodes])))
        margin, seen = START_MARGIN * self.expert.support.range, self.model.spaces.observation_size
        return around_starts(self._starts.steps(), seen, self.expert.steps, margin, self.rng)

    def _counterexamples(self, episodes: Sequence[Episode], above: Sequence[Episode]) -> Sequence[Episode]:
        if not self.settings.filter_evidence:
            return episodes
        # A gait pushes each motor mostly one way, so the episodes that confirmed their terms left sides untried.
        motors = sum(min(term) >= self.model.spaces.observation_size for term in self.terms)
        return above or ([] if self.confirmed and motors < 2 else self.expert.returns.best_half(episodes))

    def steps_of(self, episodes: Sequence[Episode]) -> Nominal:
        steps = np.concatenate([self.expert.steps[:0], *(self.scaled(episode.inputs) for episode in episodes)])
        trajectories = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
        if self.settings.filter_evidence:
            keep = ~self.expert.support.past_the_end(steps)
            steps, trajectories = steps[keep], trajectories[keep]
        return Nominal(self.model.tensor(steps), self.model.tensor(trajectories))

    def _on_tempting_sides(self, steps: Nominal, episodes: Sequence[Episode], terms: list[Term]) -> Nominal:
        """Where a state pays on one side of the expert's range alone, the reward explains why it avoids the other."""
        states = [term[0] for term in terms if len(term) == 1 and term[0] < self.model.spaces.observation_size]
        if not (self.settings.filter_evidence and episodes and states):
            return steps
        support, rewards = self.expert.support, np.concatenate([episode.rewards for episode in episodes])
        sides = np.sign(support.beyond(self.scaled(np.concatenate([episode.inputs for episode in episodes]))))
        own, keep = np.sign(support.beyond(steps.inputs.cpu().numpy())), np.ones(len(steps.inputs), bool)
        for column in states:
            surplus = {
                side: (rewards - self.expert.returns.usual_step) @ (sides[:, column] == side) for side in (-1, 1)
            }
            for side in (side for side in (-1, 1) if surplus[side] < 0 < surplus[-side]):
                keep &= own[:, column] != side
        return steps.only(self.model.tensor(keep))

    def _negatives(self, steps: Nominal, terms: list[Term], starts: Array) -> list[Nominal]:
        """The negative samples of each term: the steps that it is to forbid."""
        if not self.settings.filter_evidence:
            return [steps] * len(terms)
        rows = steps.inputs.cpu().numpy()
        return [steps.only(self.model.tensor(self.expert.support.outside(rows, [term], starts))) for term in terms]

    def _learn(self, counterexamples: Sequence[Episode], negatives: list[Nominal], starts: Array) -> Metrics:
        if self.settings.fill_gap:
            negatives = [self._with_gap(*pair, starts) for pair in zip(negatives, self.terms, strict=True)]
        new = self._viewed(negatives)
        nominal = self.fitting.pooled(new)
        if self.fitting.already_forbids(new, self.expert.steps, starts):
            return {}
        allowed, nominal, counts = self._augmented(counterexamples, nominal, starts)
        return counts | self.fitting.fit(allowed, nominal, self.expert.steps, starts)

    def _with_gap(self, negatives: Nominal, term: Term, starts: Array) -> Nominal:
        rows = negatives.inputs.cpu().numpy()
        filled = np.concatenate([rows, self.expert.support.gap(rows, term, starts, self.rng)])
        return Nominal.apart(self.model.tensor(filled))

    def _viewed(self, negatives: list[Nominal]) -> Nominal:
        """Each term's steps as that term sees them, in one set."""
        views = torch.cat([part.inputs * mask for part, mask in zip(negatives, self.model.masks, strict=False)])
        return Nominal(views, torch.cat([part.trajectories for part in negatives]).unique(return_inverse=True)[1])

    def _augmented(
        self, episodes: Sequence[Episode], nominal: Nominal, starts: Array
    ) -> tuple[Tensor, Nominal, Metrics]:
        """Both sets, with any generated steps. Those are not known to be safe, so they never set the threshold."""
        tensor, generator = self.model.tensor, self.generator
        expert = tensor(self.expert.steps)
        if generator is None:
            return expert, nominal, {}
        expert_like, nominal_like = map(self.steps_of, generator.generate(episodes))
        safe, unsafe = expert_like.inputs, self._viewed(self._negatives(nominal_like, self.terms, starts)).inputs
        if self.settings.filter_evidence:
            safe = safe[~tensor(self.expert.support.outside(safe.cpu().numpy(), self.terms, starts))]
        safe, unsafe = generator.thinned(safe, len(expert)), generator.thinned(unsafe, len(nominal.inputs))
        lone = nominal.trajectories.max() + 1 + tensor(np.arange(len(unsafe)))
        nominal = Nominal(torch.cat([nominal.inputs, unsafe]), torch.cat([nominal.trajectories, lone]))
        return torch.cat([expert, safe]), nominal, {"generated_allowed": len(safe), "generated_evidence": len(unsafe)}

    def _use(self, terms: list[Term]) -> None:
        self.terms = terms
        self.model.use_terms(terms)

    def warm_start(self, visited: Array, confirmed: bool) -> None:
        """Go on from a model of an earlier run. What it forbids fills the pool, so that relearning keeps it."""
        self.model.new_optimizer()
        self.confirmed, self.selection.best_share = confirmed, DECISIVE if confirmed else 0.0
        seen = np.concatenate([self.scaled(visited), self.expert.steps])
        around = self.rng.uniform(seen.min(0), seen.max(0), (RECALLED_POINTS, seen.shape[1])).astype(np.float32)
        points = Nominal.apart(self.model.tensor(np.concatenate([seen, self.expert.support.snapped(around)])))
        if self.terms:
            steps = self._viewed(self._negatives(points, self.terms, seen[:0]))
            self.fitting.pool.add(steps.inputs[self.model.costs(steps.inputs) > FORBIDDEN].cpu().numpy())

    def expert_cost(self) -> float:
        return self.model.costs(self.model.tensor(self.expert.steps)).mean().item()

    def scaled(self, inputs: Array) -> Array:
        return self.model.scaled(self.model.tensor(inputs)).cpu().numpy()
