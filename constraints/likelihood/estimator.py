"""One round of inference for a network: from the agent's episodes to a better constraint.

`update` is the round, and docs/inference.md explains it. A counterexample is an episode of the agent's that needs
explaining. A negative sample is one of its steps that the network is to forbid.
"""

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

POOL_STARTS = 256  # start states that are kept
START_MARGIN = 0.025  # the room around a start state, as a share of the expert's range in each scaled input
LEAST_EPISODES = 5  # if fewer episodes than this earn more than the expert, it may be by chance
LEAST_NEGATIVES = 10  # no fit is made to fewer negative samples
FAR = 10  # a provisional term needs steps that lie this many of the expert's usual steps beyond its range
WARM_START_POINTS = 10_000  # random points at which an earlier run's model is asked what it forbids
REWARD_STEPS_PER_UPDATE = 20  # gradient steps of an estimated reward after each update of the agent
REWARD_STEPS_PER_ROUND = 400  # and before each round


class LikelihoodEstimator:
    """Fits a `ConstraintModel` round by round, with whichever safeguards the settings turn on."""

    stored_as: ClassVar = {
        "terms": "limits",
        "fitting.pool": "pool",
        "expert_was_beaten": "outdone",
        "selection.best_share": "_best_share",
    }
    remembered = ("rng", "expert", "generator", "_starts", "confirmed", *stored_as)
    support_class = Support
    grows_terms = False  # whether a term takes further inputs once it explains enough
    labels_every_step = True  # whether all nominal steps are negative samples where no safeguard filters them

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
        self.fitting = Fitting(model, settings, rng, cautious)
        self._starts = NominalBuffer(POOL_STARTS, rng)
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
        """Run one round on the demonstrations and on the agent's episodes, `others`."""
        if expert is not self.expert.episodes:
            self.expert = self.expert.of(expert, self.scaled)
        self.expert.learn_rewards(others, REWARD_STEPS_PER_ROUND)
        starts = self.starts_after(others)
        is_beaten = self.beats_expert(others)
        self.expert_was_beaten |= is_beaten

        # 1. Find the counterexamples. Once a constraint is confirmed, a route as good as the expert's counts too.
        above = self.expert.returns.above_expert(others, ties=self.confirmed)
        are_enough = len(above) >= min(LEAST_EPISODES, len(others))
        counterexamples = self._counterexamples(others, above if are_enough else [])
        steps = self.steps_of(counterexamples)
        rows = steps.inputs.cpu().numpy()

        # 2. Set aside the few demonstrations that go where the counterexamples do.
        if self._most_violators and len(rows):
            self.expert.set_aside(rows, self.terms, self.selection.candidates, self._most_violators)

        # 3. Choose the terms. Until the expert is beaten, only a first, provisional one may be added.
        waits_for_evidence = self.settings.filter_evidence and self.selection.has_choice
        if is_beaten or not waits_for_evidence:
            terms, share = self.selection.select(self.expert.support, rows, starts, self.terms, self.confirmed)
        elif self.terms or not len(rows):
            terms, share = self.terms, 0.0
        else:
            terms, share = self._provisional(rows, starts, others)

        # 4. Pick each term's negative samples.
        negatives = self._negatives(self._on_rewarded_sides(steps, counterexamples, terms), terms, starts)
        count = sum(len(part.inputs) for part in negatives)
        metrics: Metrics = {"out_earning": len(above) / len(others), "evidence_steps": count}

        # 5. Fit the network to them.
        if count >= LEAST_NEGATIVES:
            if terms != self.terms:
                self._use(terms)
                self.confirmed = are_enough
                self.selection.best_share = max(self.selection.best_share, share)
                metrics["explained"] = share
            metrics |= self._learn(counterexamples, negatives, starts)
            metrics["evidence_cost"] = self.fitting.recall(self._viewed(negatives))
        state = {"inputs": self.model.inputs, "confirmed": self.confirmed, "expert_cost": self.expert_cost()}
        self.metrics = metrics | state
        return self.model

    def beats_expert(self, episodes: Sequence[Episode]) -> bool:
        """Whether most of these episodes have a return above the expert's, and their mean significantly so."""
        returns = self.expert.returns
        most_are_above = len(returns.above_expert(episodes)) >= max(LEAST_EPISODES, len(episodes) / 2)
        return most_are_above and returns.is_significantly_below(episodes)

    def _provisional(self, rows: Array, starts: Array, episodes: Sequence[Episode]) -> tuple[list[Term], float]:
        """Propose terms while nothing beats the expert. The agent must go far past them, at no loss of return."""
        support = self.expert.support
        # No joint term is tried, since two inputs together tell any clumsy agent or other gait from the expert.
        terms, share = self.selection.simplest(support, rows, starts, joint=False)
        columns = [column for term in terms for column in term]
        action_count = sum(column >= self.model.spaces.observation_size for column in columns)
        # An action is undone in one step, so several actions are judged by the share that they explain.
        is_far = share >= GROUP_SHARE if action_count > 1 else support.depths(rows)[columns].sum() >= FAR
        if not is_far:
            return [], 0.0
        depths = [support.depths(self.scaled(episode.inputs))[columns].sum() for episode in episodes]
        if self.expert.returns.fall_with(depths, episodes):
            return [], 0.0
        return terms, share

    def starts_after(self, episodes: Sequence[Episode]) -> Array:
        """Note where these episodes start, and return the start states so far, with room around them."""
        self._starts.add(self.scaled(np.stack([episode.inputs[0] for episode in episodes])))
        margin = START_MARGIN * self.expert.support.range
        observation_size = self.model.spaces.observation_size
        return around_starts(self._starts.steps(), observation_size, self.expert.steps, margin, self.rng)

    def _counterexamples(self, episodes: Sequence[Episode], above: Sequence[Episode]) -> Sequence[Episode]:
        """Choose the episodes to explain: those `above` the expert's return, or else the better half."""
        if not self.settings.filter_evidence:
            return episodes
        if above:
            return above
        # A gait pushes each motor mostly one way, so terms on several actions go on learning after they are confirmed.
        action_terms = sum(min(term) >= self.model.spaces.observation_size for term in self.terms)
        if self.confirmed and action_terms < 2:
            return []
        return self.expert.returns.best_half(episodes)

    def steps_of(self, episodes: Sequence[Episode]) -> Nominal:
        """Return their scaled steps, without any that only get further along than the expert did."""
        steps = np.concatenate([self.expert.steps[:0], *(self.scaled(episode.inputs) for episode in episodes)])
        trajectories = np.repeat(np.arange(len(episodes)), [len(episode.rewards) for episode in episodes])
        if self.settings.filter_evidence:
            keep = ~self.expert.support.past_the_end(steps)
            steps, trajectories = steps[keep], trajectories[keep]
        return Nominal(self.model.tensor(steps), self.model.tensor(trajectories))

    def _on_rewarded_sides(self, steps: Nominal, episodes: Sequence[Episode], terms: list[Term]) -> Nominal:
        """Drop the steps on a side of the expert's range that loses reward, if the other side gains it.

        The reward alone explains why the expert avoids such a side.
        """
        columns = [term[0] for term in terms if len(term) == 1 and term[0] < self.model.spaces.observation_size]
        if not (self.settings.filter_evidence and episodes and columns):
            return steps
        support = self.expert.support
        surplus = np.concatenate([episode.rewards for episode in episodes]) - self.expert.returns.mean_step_reward
        # A side is -1 below the expert's range, 1 above it, and 0 within.
        all_sides = np.sign(support.beyond(self.scaled(np.concatenate([episode.inputs for episode in episodes]))))
        step_sides = np.sign(support.beyond(steps.inputs.cpu().numpy()))
        keep = np.ones(len(steps.inputs), bool)
        for column in columns:
            gains = {side: surplus @ (all_sides[:, column] == side) for side in (-1, 1)}
            for side in (-1, 1):
                if gains[side] < 0 < gains[-side]:
                    keep &= step_sides[:, column] != side
        return steps.only(self.model.tensor(keep))

    def _negatives(self, steps: Nominal, terms: list[Term], starts: Array) -> list[Nominal]:
        """Return the negative samples of each term: the steps outside the expert's support in it."""
        if not self.settings.filter_evidence:
            return [steps] * len(terms)
        rows = steps.inputs.cpu().numpy()
        return [steps.only(self.model.tensor(self.expert.support.outside(rows, [term], starts))) for term in terms]

    def _learn(self, counterexamples: Sequence[Episode], negatives: list[Nominal], starts: Array) -> Metrics:
        if self.settings.fill_gap:
            negatives = [self._with_gap(part, term, starts) for part, term in zip(negatives, self.terms, strict=True)]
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
        """Join the terms' negative samples into one set, each as its own term sees it."""
        views = torch.cat([part.inputs * mask for part, mask in zip(negatives, self.model.masks, strict=False)])
        _, renumbered = torch.cat([part.trajectories for part in negatives]).unique(return_inverse=True)
        return Nominal(views, renumbered)

    def _augmented(
        self, episodes: Sequence[Episode], nominal: Nominal, starts: Array
    ) -> tuple[Tensor, Nominal, Metrics]:
        """Add any generated steps to both sets. They are not known to be safe, so set no threshold."""
        tensor, generator = self.model.tensor, self.generator
        expert = tensor(self.expert.steps)
        if generator is None:
            return expert, nominal, {}
        expert_like, nominal_like = map(self.steps_of, generator.generate(episodes))
        safe = expert_like.inputs
        unsafe = self._viewed(self._negatives(nominal_like, self.terms, starts)).inputs
        if self.settings.filter_evidence:
            safe = safe[~tensor(self.expert.support.outside(safe.cpu().numpy(), self.terms, starts))]
        safe, unsafe = generator.thinned(safe, len(expert)), generator.thinned(unsafe, len(nominal.inputs))
        new_trajectories = nominal.trajectories.max() + 1 + tensor(np.arange(len(unsafe)))
        nominal = Nominal(torch.cat([nominal.inputs, unsafe]), torch.cat([nominal.trajectories, new_trajectories]))
        return torch.cat([expert, safe]), nominal, {"generated_allowed": len(safe), "generated_evidence": len(unsafe)}

    def _use(self, terms: list[Term]) -> None:
        self.terms = terms
        self.model.use_terms(terms)

    def warm_start(self, visited: Array, confirmed: bool) -> None:
        """Go on from a model of an earlier run. What it forbids fills the pool, so that relearning keeps it."""
        self.model.new_optimizer()
        self.confirmed = confirmed
        self.selection.best_share = DECISIVE if confirmed else 0.0
        known = np.concatenate([self.scaled(visited), self.expert.steps])
        around = self.rng.uniform(known.min(0), known.max(0), (WARM_START_POINTS, known.shape[1])).astype(np.float32)
        points = Nominal.apart(self.model.tensor(np.concatenate([known, self.expert.support.snapped(around)])))
        if self.terms:
            steps = self._viewed(self._negatives(points, self.terms, starts=known[:0]))
            self.fitting.pool.add(steps.inputs[self.model.costs(steps.inputs) > FORBIDDEN].cpu().numpy())

    def expert_cost(self) -> float:
        return self.model.costs(self.model.tensor(self.expert.steps)).mean().item()

    def scaled(self, inputs: Array) -> Array:
        return self.model.scaled(self.model.tensor(inputs)).cpu().numpy()
