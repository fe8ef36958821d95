"""The outer loop: explore, then alternate inference and constrained training."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from icrl.agents.exact import ExactAgent
from icrl.agents.multipliers import Budget
from icrl.agents.ppo import PPO
from icrl.constraints.inference import Inference
from icrl.constraints.model import FORBIDDEN, ConstraintModel
from icrl.constraints.safeguards.pool import Pool
from icrl.core.types import Actor, Array, Episode, Metrics, Task
from icrl.settings.schema import Settings
from icrl.training.collector import Collected, Collector, every_transition
from icrl.training.scoring import play, score

VISITED_STEPS = 20_000

Agent = PPO | ExactAgent
# The K costs that an agent pays for a rollout, or None where it pays none.
CostSource = Callable[[Collected], Array | None]


class Observer(Protocol):
    def record(self, row: Metrics) -> None:
        """Take the metrics of an update or of a round."""

    def checkpoint(self, loop: "Loop") -> None:
        """Save the loop, which is in a good state."""


def no_cost(collected: Collected) -> None:
    return None


def true_cost(collected: Collected) -> Array:
    return collected.true_costs


def budget(settings: Settings, horizon: int, expert_cost: float = 0.0) -> Budget:
    """`expert_cost` is per step."""
    units = {"step": 1, "episode": horizon, "discounted": 1 / (1 - settings.ppo.discount)}
    steps = units[settings.multiplier.budget_unit]
    return Budget(np.atleast_1d(settings.multiplier.budget) + expert_cost * steps, steps)


class Loop:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        new_agent: Callable[[], Agent],
        rng: np.random.Generator,
        observer: Observer,
    ) -> None:
        self.task, self.settings, self.rng, self.observer = task, settings, rng, observer
        self.new_agent, self.agent = new_agent, new_agent()
        self._transitions = every_transition(task) if isinstance(self.agent, ExactAgent) else None
        ppo = settings.ppo
        self.collector = Collector(
            task, ppo.envs, ppo.rollout_steps, settings.rounds.episodes, rng, settings.threads or 1
        )
        self.constraint: ConstraintModel | None = None
        self.findings: Metrics = dict.fromkeys(["constraint_confirmed"])  # for the summary
        # Only a record, so it draws nothing from the run's random stream.
        self.visited = Pool(VISITED_STEPS, np.random.default_rng(0))
        self.env_steps = self.round = self._agent_born = 0
        self._last_step = settings.steps  # of this agent's training
        self._rollout_size = ppo.envs * ppo.rollout_steps
        self._budget = budget(settings, task.horizon)

    def train(self, cost: CostSource) -> None:
        """The forward half alone, on a cost that is given."""
        for rounds_left in range(self.settings.rounds.count, 0, -1):
            self._train_round(rounds_left, cost)

    def explore(self, inference: Inference, share: float) -> None:
        """Train on the reward alone until the expert is out-earned, for at most this share of the agent's steps."""
        limit = self._agent_born + share * (self._last_step - self._agent_born)
        while self._has_room(limit) and not inference.is_out_earned(self.collector.recent):
            self._update(no_cost)

    def train_under(self, constraint: ConstraintModel, expert_cost: float) -> None:
        """The forward half, on a learned constraint that stays as it is."""
        self.constraint = constraint
        self._allow(expert_cost)
        self.train(self._learned_cost)

    def infer_and_train(self, inference: Inference) -> None:
        """It ends on training, so that the final agent has met the final constraint."""
        self.constraint = inference.model
        guards = self.settings.safeguards
        if guards.explore:
            self.explore(inference, guards.explore_share)
        for rounds_left in range(self.settings.rounds.count, 0, -1):
            if self.env_steps:
                self._infer(inference)
            self._train_round(rounds_left, self._learned_cost)
        self.findings["constraint_confirmed"] = inference.confirmed

    def _infer(self, inference: Inference) -> None:
        episodes = self.nominal_episodes()
        if not episodes:
            return
        limits = inference.limits
        metrics = inference.update(episodes)
        self._allow(metrics["expert_cost"])
        # A new agent needs time: late in a run, the old one is the better start.
        early = self.env_steps < self.settings.steps / 2
        restart = self.settings.safeguards.restart_agent and inference.limits != limits and early
        if restart:
            self.restart_agent()
        self.record("round", metrics | {"restarted": restart})

    def _allow(self, expert_cost: float) -> None:
        if self.settings.multiplier.above_expert and not self.settings.safeguards.calibrate:
            self._budget = budget(self.settings, self.task.horizon, expert_cost)

    def restart_agent(self, share: float = 1.0) -> None:
        """Start a new agent, which is to train for this share of the steps that are left."""
        self.agent, self._agent_born = self.new_agent(), self.env_steps
        self._last_step = self.env_steps + int(share * (self.settings.steps - self.env_steps))
        self.collector.restart_all()

    def play(self, actor: Actor, count: int) -> list[Episode]:
        """Whole episodes that count as steps of learning. None if they would leave no room to train."""
        if not self._has_room(self.settings.steps - count * self.task.horizon):
            return []
        episodes = [scored.episode for scored in play(self.task, actor, count, self.rng, self.settings.threads or 1)]
        self.env_steps += count * max(len(episode.rewards) for episode in episodes)
        return episodes

    def nominal_episodes(self) -> Sequence[Episode]:
        rounds = self.settings.rounds
        fresh = self.play(self.agent.policy.frozen(), rounds.episodes) if rounds.fresh_episodes else []
        episodes = fresh or list(self.collector.recent)
        if episodes:
            self.visited.add(np.concatenate([episode.inputs for episode in episodes]))
        return episodes

    def _learned_cost(self, collected: Collected) -> Array | None:
        model, rollout = self.constraint, collected.rollout
        if model is None or not model.inputs:
            return None
        return model.on_raw(model.charges, rollout.observations, rollout.actions)

    def _train_round(self, rounds_left: int, cost: CostSource) -> None:
        self.round += 1
        limit = self.env_steps + max(self._rollout_size, (self._last_step - self.env_steps) / rounds_left)
        while self._has_room(min(limit, self._last_step)):
            self._update(cost)
        self.agent.settle()
        self.observer.checkpoint(self)

    def _has_room(self, limit: float) -> bool:
        return self.env_steps + self._rollout_size <= limit

    def _update(self, cost: CostSource) -> None:
        progress = (self.env_steps - self._agent_born) / (self._last_step - self._agent_born)
        # A planner needs no rollout, so it plans first, and the rollout shows what it made of the latest cost.
        if (known := self._transitions) is not None:
            metrics = self.agent.learn(known.rollout, cost(known), self._budget, progress)
        collected = self.collector.collect(self.agent.policy.frozen())
        self.env_steps += self._rollout_size
        costs = cost(collected)
        if known is None:
            metrics = self.agent.learn(collected.rollout, costs, self._budget, progress)
        guards = self.settings.safeguards
        if costs is not None and guards.restart_stuck:
            forbidden = (costs > FORBIDDEN).any(axis=-1) & ~collected.rollout.ended
            self.collector.restart(np.all(forbidden[-guards.stuck_steps :], axis=0))
        metrics["cost"] = None if costs is None else costs.mean(axis=(0, 1)).tolist()
        self.record("update", score(self.collector.take_finished()) | metrics)

    def record(self, kind: str, metrics: Metrics) -> None:
        self.observer.record({"kind": kind, "env_steps": self.env_steps, "round": self.round} | metrics)
