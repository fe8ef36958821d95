"""The published methods' schedule: explore, and then alternate inference and constrained training."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.likelihood import explorer
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.core.types import Episode
from icrl.training.loop import Loop, Schedule, no_cost

EXPLORING_SHARE = 0.1  # of the steps. After them, rounds go on without a cost until there is a term.
REPLACE_EXPLORER_FROM = 0.25  # after this share of the steps, a clone replaces an explorer that has made no progress
LEAST_PROGRESS = 0.1  # progress is this share of the way from its first return to the expert's


class Alternation(Schedule):
    """Infers before each round of training, so that the final agent has met the final constraint."""

    def __init__(self, loop: Loop, estimator: LikelihoodEstimator) -> None:
        super().__init__(loop)
        self.estimator, self.safeguards = estimator, loop.settings.safeguards
        loop.constraint, loop.inference = estimator.model, estimator

    def begin(self) -> None:
        if self.safeguards.filter_evidence and not self.estimator.terms:
            # Only a planner stops as soon as it beats the expert. A learner at that point still strays by clumsiness.
            self.explore(EXPLORING_SHARE, until_beaten=self.loop.agent.plans)

    def before_round(self) -> None:
        loop, estimator = self.loop, self.estimator
        episodes = loop.nominal_episodes(estimator.expert.episodes) if loop.env_steps else []
        if not episodes:
            return
        if loop.settings.rounds.expert_starts and loop.collector.recent:
            estimator.starts_after(loop.collector.recent)  # the task's other starts must stay allowed too
        terms = estimator.terms
        estimator.update(estimator.expert.episodes, episodes)
        loop.expert_cost = estimator.metrics["expert_cost"]
        is_new = estimator.terms != terms
        if is_new:
            loop.findings["constraint_found_at"] = loop.env_steps
        # A new agent needs time: late in a run, the old one is the better start.
        is_early = loop.env_steps < loop.settings.steps / 2
        restart = self.safeguards.restart_agent and is_new and is_early and not loop.agent.is_off_policy
        if restart:
            loop.restart_agent()
            self._clone_expert(loop.settings.cloning.coefficient)
        elif not estimator.terms and self._explorer_is_stuck(episodes):
            loop.restart_agent()
            self._clone_expert(0)
            loop.findings["explorer_replaced"] = True
        loop.relabel()
        loop.record("round", estimator.metrics | {"restarted": restart})

    def end(self) -> None:
        loop, estimator = self.loop, self.estimator
        loop.findings |= {
            "constraint_confirmed": estimator.confirmed,
            "expert_out_earned": estimator.expert_was_beaten or estimator.confirmed,
            "expert_reward": estimator.expert.returns.mean,
            "episodes_set_aside": estimator.expert.violators,
        }
        if not estimator.terms and (episodes := list(loop.collector.recent)):
            competent = explorer.is_competent(estimator, episodes) and not loop.findings.get("explorer_replaced")
            within = explorer.is_within(estimator, episodes)
            loop.findings |= {"explorer_competent": competent, "agent_within_expert": within}

    def explore(self, share: float, until_beaten: bool = True) -> None:
        """Train on the reward alone, for at most this share of the agent's steps."""
        loop = self.loop
        limit = loop.agent_born + share * (loop.last_step - loop.agent_born)
        while not loop.explored and loop.has_room(limit):
            if self.estimator.expert.estimate is not None:
                loop.agent.wait()  # since fitting it draws on torch's random stream
            if until_beaten and explorer.has_seen_enough(self.estimator, loop.collector.recent):
                break
            loop.update(no_cost)
        loop.agent.wait()
        loop.explored = True

    def _explorer_is_stuck(self, episodes: Sequence[Episode]) -> bool:
        """Whether a clone should explore instead, since the reward is too rare for an agent that starts at random."""
        loop, returns = self.loop, self.estimator.expert.returns
        now = float(np.mean([returns.of(episode) for episode in episodes]))
        first = loop.notes.setdefault("first_return", now)
        is_due = (
            loop.env_steps >= REPLACE_EXPLORER_FROM * loop.settings.steps and "explorer_replaced" not in loop.findings
        )
        is_stuck = now - first < LEAST_PROGRESS * (returns.median - first) and not returns.above_expert(episodes)
        return is_due and is_stuck and loop.settings.cloning.enabled and loop.agent.can_clone

    def _clone_expert(self, coefficient: float) -> None:
        if self.loop.settings.cloning.enabled and self.loop.agent.can_clone:
            self.loop.agent.clone(self.estimator.expert.raw_steps(), coefficient)
