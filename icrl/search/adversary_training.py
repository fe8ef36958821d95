"""Train an adversary by PPO, on the reward less an exact penalty for breaking a rule."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from icrl.agents.adversary import Adversary
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.gains import violation
from icrl.core.types import Actor, Array, Rollout, Task
from icrl.search.attacks import AttackPlan
from icrl.search.step_budget import EXPLORING_SHARE, ROLLOUT, StepBudget
from icrl.training.collector import Collector
from icrl.training.remembering import remembering

FEWEST_UPDATES = 40  # a rollout is shorter where there would be fewer
FREE_NOISE, RULED_NOISE = 0.5, 0.25  # at the start, without a rule and under one, in half-ranges of an action
CRITIC_UPDATES = 4  # at the start, in which only the critic learns
NOISY_DEPTH = 0.2  # scales past the rule, on average, at which a clone's noise is lowered
FIRST_WEIGHT, WEIGHT_RANGE = 3.0, (1.5, 60.0)  # of a term's penalty, in multiples of its price


class TrainingUpdate(NamedTuple):
    """What an adversary's training reports after each update."""

    progress: float  # from 0 to 1
    steps: int  # that the update took
    snapshot: Callable[[], Actor]  # copies the policy as it is now


class NoisyActor(NamedTuple):
    """Plays with its noise even when asked for none. An agent that has only begun to learn stands still without."""

    actor: Actor
    rng: np.random.Generator

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.actor.sample(observations, self.rng)


@dataclass(frozen=True)
class AdversaryTrainer:
    """Trains adversaries on one task, within a budget of steps."""

    task: Task
    step_budget: StepBudget
    threads: int
    less_known_costs: Callable[[Array, Array, Array], Array]  # takes observations, actions and rewards
    given_penalty: float  # for a scale past a term that the user gave

    def train(
        self, adversary: Adversary, rule: Rule, plan: AttackPlan, noise_scale: float, rng: np.random.Generator
    ) -> Iterator[TrainingUpdate]:
        """Train under a `rule` that has the user's terms, and then the plan's.

        The penalty is exact: each weight rises while its term is broken, and never falls below the term's price.
        """
        budget, prices = self.step_budget, np.array(plan.prices)
        weights, discount = FIRST_WEIGHT * prices, 1 - 1 / float(np.clip(budget.length / 3, 25, 100))
        length = max(8, int(min(ROLLOUT, budget.training / FEWEST_UPDATES)) // budget.envs)
        collector = Collector(remembering(self.task, rule.memory), budget.envs, length, 1, rng, self.threads)
        noise = FREE_NOISE if plan.is_exploring else FREE_NOISE * noise_scale
        adversary.begin(min(noise, RULED_NOISE) if plan.terms else noise, rng)
        update, progress = 0, 0.0
        while progress < 1:
            rollout = collector.collect(adversary).rollout
            collector.log.take_finished()
            update, progress = update + 1, min(1, progress + collector.steps_taken / budget.training)

            given_depths, depths = np.split(self._depths(rollout, rule), [len(rule.given.terms)], axis=-1)
            penalties = violation(depths) @ weights + self.given_penalty * violation(given_depths).sum(-1)
            rollout = rollout._replace(rewards=self._rewards(rollout) - penalties)
            adversary.learn(rollout, self.task.horizon, discount, progress, acts=update > CRITIC_UPDATES)
            if plan.start == "clone" and update <= CRITIC_UPDATES and depths.sum(-1).mean() > NOISY_DEPTH:
                adversary.reduce_noise()

            # A weight rises while its term is broken in more than a share of the steps that falls from 12% to 2%.
            over_target = (depths > 0).mean((0, 1)) / (0.02 + 0.1 * (1 - progress))
            weights = weights * np.interp(over_target, (0.9, 1.1, 4), (0.95, 1.07, 1.25))
            weights = weights.clip(WEIGHT_RANGE[0] * prices, WEIGHT_RANGE[1] * prices)
            yield TrainingUpdate(progress, collector.steps_taken, lambda: deepcopy(adversary))

    def explore(
        self, new_agent: Callable[[], PPO], steps_left: float, rng: np.random.Generator
    ) -> Iterator[TrainingUpdate]:
        """Train the run's own agent without a rule, as in the first part of a run. Later attacks keep some steps."""
        torch.manual_seed(int(rng.integers(2**63)))
        budget, agent, progress = self.step_budget, new_agent(), 0.0
        spare = max(0, steps_left - 3 * budget.attack)
        steps, envs = min(budget.training + spare, budget.exploring), agent.settings.envs
        length = max(2, min(agent.settings.rollout_steps, int(steps) // 8 // envs))
        collector = Collector(self.task, envs, length, 1, rng, self.threads)

        def snapshot() -> Actor:
            agent.wait()
            return NoisyActor(agent.policy.frozen(), rng)

        while progress < 1:
            rollout = collector.collect(agent.actor(), agent.is_busy).rollout
            collector.log.take_finished()
            progress = min(1, progress + collector.steps_taken / steps)
            rollout = rollout._replace(rewards=self._rewards(rollout))
            agent.learn(rollout, None, Budget(np.zeros(1)), EXPLORING_SHARE * progress)
            yield TrainingUpdate(progress, collector.steps_taken, snapshot)

    def _rewards(self, rollout: Rollout) -> Array:
        return self.less_known_costs(rollout.observations, rollout.actions, rollout.rewards)

    def _depths(self, rollout: Rollout, rule: Rule) -> Array:
        """How many scales each step is past each term. A term that the action is clipped to is always kept."""
        observations, states = np.split(rollout.observations, [self.task.spaces.observation_size], axis=-1)
        excess = rule.excess(np.concatenate([observations, rollout.actions], axis=-1), states)
        return np.where(rule.is_clipped, 0.0, excess[..., : len(rule.is_clipped)].clip(min=0))
