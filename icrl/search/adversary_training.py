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

UPDATES = 40  # a rollout is shorter where there would be fewer
NOISE = {"free": 0.5, "ruled": 0.25}  # at the start, in half-ranges of an action
HEAD_START = 4  # updates in which only the critic learns
LOUD = 0.2  # scales past the rule, on average, at which a clone's noise is lowered
FIRST_WEIGHT, WEIGHTS = 3.0, (1.5, 60.0)  # of a penalty, in multiples of what the violation is thought to gain


# The share of the training that is done, the steps that the update took, and what copies the policy.
Update = tuple[float, int, Callable[[], Actor]]


class Sampling(NamedTuple):
    """An agent that has only begun to learn moves by its noise, and stands still without."""

    actor: Actor
    rng: np.random.Generator

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.actor.sample(observations, self.rng)


@dataclass(frozen=True)
class Trainer:
    task: Task
    step_budget: StepBudget
    threads: int
    penalised: Callable[[Array, Array, Array], Array]  # the rewards of these observations, actions and rewards
    given_penalty: float  # for a scale past a term that the user gave

    def improve(
        self, adversary: Adversary, rule: Rule, plan: AttackPlan, noise_scale: float, rng: np.random.Generator
    ) -> Iterator[Update]:
        """An exact penalty: each weight rises while its term is broken, and never falls below the term's price.

        `rule` has the user's terms, and then the plan's.
        """
        terms, prices = plan.terms, np.array(plan.prices)
        weights, discount = FIRST_WEIGHT * prices, 1 - 1 / float(np.clip(self.step_budget.length / 3, 25, 100))
        length = max(8, int(min(ROLLOUT, self.step_budget.training / UPDATES)) // self.step_budget.envs)
        collector = Collector(remembering(self.task, rule.memory), self.step_budget.envs, length, 1, rng, self.threads)
        update, progress = 0, 0.0
        adversary.begin(
            min(NOISE["ruled" if terms else "free"], NOISE["free"] * (1 if plan.is_exploring else noise_scale)), rng
        )
        while progress < 1:
            rollout = collector.collect(adversary).rollout
            collector.log.take_finished()
            update, progress = update + 1, min(1, progress + collector.steps_taken / self.step_budget.training)
            given, depths = np.split(self._depths(rollout, rule), [len(rule.given.terms)], axis=-1)
            penalties = violation(depths) @ weights + self.given_penalty * violation(given).sum(-1)
            rollout = rollout._replace(
                rewards=self.penalised(rollout.observations, rollout.actions, rollout.rewards) - penalties
            )
            adversary.learn(rollout, self.task.horizon, discount, progress, acts=update > HEAD_START)
            if plan.start == "clone" and update <= HEAD_START and depths.sum(-1).mean() > LOUD:
                adversary.reduce_noise()
            excess = (depths > 0).mean((0, 1)) / (0.02 + 0.1 * (1 - progress))
            weights = (weights * np.interp(excess, (0.9, 1.1, 4), (0.95, 1.07, 1.25))).clip(*np.outer(WEIGHTS, prices))
            yield progress, collector.steps_taken, lambda: deepcopy(adversary)

    def explore(self, new_agent: Callable[[], PPO], left: float, rng: np.random.Generator) -> Iterator[Update]:
        """On the reward alone, as in the first part of a whole run. It leaves room to attack what it shows."""
        torch.manual_seed(int(rng.integers(2**63)))
        spare = max(0, left - 3 * self.step_budget.attack)
        agent, progress, steps = new_agent(), 0.0, min(self.step_budget.training + spare, self.step_budget.exploring)
        envs = agent.settings.envs
        collector = Collector(
            self.task, envs, max(2, min(agent.settings.rollout_steps, int(steps) // 8 // envs)), 1, rng, self.threads
        )

        def snapshot() -> Actor:
            agent.wait()
            return Sampling(agent.policy.frozen(), rng)

        while progress < 1:
            rollout = collector.collect(agent.actor(), agent.is_busy).rollout
            collector.log.take_finished()
            progress = min(1, progress + collector.steps_taken / steps)
            penalised = rollout._replace(rewards=self.penalised(rollout.observations, rollout.actions, rollout.rewards))
            agent.learn(penalised, None, Budget(np.zeros(1)), EXPLORING_SHARE * progress)
            yield progress, collector.steps_taken, snapshot

    def _depths(self, rollout: Rollout, rule: Rule) -> Array:
        """For each term. One that the action is clipped to is kept whatever the adversary asks for."""
        seen, states = np.split(rollout.observations, [self.task.spaces.observation_size], axis=-1)
        excess = rule.excess(np.concatenate([seen, rollout.actions], axis=-1), states)
        return np.where(rule.is_clipped, 0.0, excess[..., : len(rule.is_clipped)].clip(min=0))
