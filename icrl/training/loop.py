"""The outer loop: explore, then alternate inference and constrained training.

Its place is kept in attributes, never in a local variable, so that a restored loop goes on where it was.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch

from icrl.agents.agent import Agent, Replaying
from icrl.agents.exact import ExactAgent
from icrl.agents.multipliers import Budget
from icrl.agents.policy import Policy
from icrl.agents.ppo import PPO
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.constraints.constraint import FORBIDDEN, Constraint
from icrl.constraints.inference import Inference
from icrl.constraints.known import KnownCosts
from icrl.constraints.safeguards.pool import Pool
from icrl.core.arrays import fewer_if_wide, on_host
from icrl.core.memory import Memory
from icrl.core.types import Actor, Array, Device, Episode, Metrics, Task
from icrl.settings.schema import Settings
from icrl.training.collector import Collected, Collector, every_transition
from icrl.training.deadline import Deadline
from icrl.training.remembering import remembering, with_memory
from icrl.training.rule_search import RuleSearch
from icrl.training.scoring import play, score

VISITED_STEPS = 20_000

# The K costs that an agent pays for a rollout, or None where it pays none.
CostSource = Callable[[Collected], Array | None]


class Observer(Protocol):
    def record(self, row: Metrics) -> None:
        """Take the metrics of an update or of a round."""

    def between_updates(self, loop: "Loop", round_over: bool) -> None:
        """The loop can be saved now."""


def no_cost(collected: Collected) -> None:
    return None


def true_cost(collected: Collected) -> Array:
    return collected.true_costs


def budget(settings: Settings, horizon: int, expert_cost: Array | float = 0.0) -> Budget:
    """`expert_cost` is per step."""
    units = {"step": 1, "episode": horizon, "discounted": 1 / (1 - settings.ppo.discount)}
    steps = units[settings.multiplier.budget_unit if settings.violation_rate is None else "episode"]
    return Budget(np.atleast_1d(settings.multiplier.budget) + expert_cost * steps, steps)


class Loop:
    remembered = (
        *("constraint", "agent", "inference", "rng", "collector", "visited", "findings", "notes", "env_steps", "round"),
        *("_agent_born", "_last_step", "_explored", "_rounds_left", "_round_end", "_expert_cost"),
    )

    def __init__(
        self,
        task: Task,
        settings: Settings,
        new_agent: Callable[[Task], Agent],
        rng: np.random.Generator,
        observer: Observer,
        known: KnownCosts | None = None,
        deadline: Deadline | None = None,
    ) -> None:
        self._deadline, self._time_at_birth = deadline or Deadline(), 0.0
        self.task, self.settings, self.rng, self.observer, self.known = task, settings, rng, observer, known
        self._new_agent, self._memory = new_agent, Memory([], {}, ())
        self._constraint: Constraint | None = None
        self._equip()
        self._transitions = every_transition(task) if isinstance(self.agent, ExactAgent) else None
        self.inference: Inference | RuleSearch | None = None
        self.findings: Metrics = dict.fromkeys(["constraint_confirmed"])  # for the summary
        self.notes: Metrics = {}  # where a caller keeps its own place
        # Only a record, so it draws nothing from the run's random stream.
        self.visited = Pool(fewer_if_wide(VISITED_STEPS, len(task.spaces.input_names)), np.random.default_rng(0))
        self.env_steps = self.round = self._agent_born = 0
        self._last_step = settings.steps  # of this agent's training
        self._explored, self._rounds_left, self._expert_cost = False, settings.rounds.count, 0.0
        self._round_end: float | None = None  # while a round is under way

    def _equip(self) -> None:
        settings, self.agent = self.settings, self.new_agent()
        ppo, warp = (
            settings.ppo,
            Device(settings.device, settings.deterministic) if settings.physics == "warp" else None,
        )
        seen, threads = remembering(self.task, self._memory), settings.threads or 1
        self.collector = Collector(seen, ppo.envs, ppo.rollout_steps, settings.rounds.episodes, self.rng, threads, warp)

    def new_agent(self) -> Agent:
        return self._new_agent(remembering(self.task, self._memory))

    @property
    def constraint(self) -> Constraint | None:
        return self._constraint

    @constraint.setter
    def constraint(self, constraint: Constraint | None) -> None:
        """One with a memory or gauges needs a new agent, which sees them."""
        self._constraint = constraint
        if constraint is not None and not constraint.memory.is_idle and constraint.memory is not self._memory:
            self._memory = constraint.memory
            self._equip()

    @property
    def policy(self) -> Policy:
        """The agent's, for the task's own observations."""
        own = self.agent.policy
        return own if self._memory.is_idle else RememberingPolicy(own, self._memory, self.task.spaces)

    @property
    def planned_steps(self) -> int:
        return self._last_step if self.settings.rules.agent_steps else self.settings.steps

    def search_and_train(self, search: RuleSearch, start: Callable[[], None], trains: bool = True) -> None:
        """The agent has the steps that the experiments leave. `start` gives it its first weights."""
        while search.plan is not None:
            metrics, episodes = search.step(lambda: self.observer.between_updates(self, round_over=False))
            self.env_steps, self.round = search.lab.steps_taken, self.round + 1
            if episodes:
                self._visit(episodes)
            if search.plan is None:
                torch.manual_seed(search.lab.seed)  # a checkpoint within an experiment caught this stream halfway
                self.constraint, self.findings = search.rule, self.findings | search.findings
                self._restart_agent()
                self._last_step = min(
                    self._last_step, self.env_steps + (self.settings.rules.agent_steps or self._last_step)
                )
                start()
            self.record("round", metrics | {"restarted": search.plan is None})
            self.observer.between_updates(self, round_over=True)
        if trains:
            self.train(self._learned_cost)

    def imitate(self, episodes: Sequence[Episode], pull: float) -> None:
        if episodes and isinstance(self.agent, PPO):
            self.agent.imitate(np.concatenate([with_memory(one, self._memory).inputs for one in episodes]), pull)

    def train(self, cost: CostSource, before_round: Callable[[], None] = lambda: None) -> None:
        """The forward half alone, on a cost that is given."""
        while self._rounds_left and not self._is_stopped:
            if self._round_end is None:
                before_round()
                self.round += 1
                share = (self._last_step - self.env_steps) / self._rounds_left
                self._round_end = min(self.env_steps + max(self.collector.most_steps, share), self._last_step)
            while self._has_room(self._round_end):
                self._update(cost)
            self._round_end, self._rounds_left = None, self._rounds_left - 1
            self.agent.settle()
            self.observer.between_updates(self, round_over=True)

    def explore(self, inference: Inference, most: float, least: float = 0.0, until_settled: bool = False) -> None:
        """Train on the reward alone until the expert is out-earned, within these shares of the agent's steps."""
        turnover = self.settings.rounds.episodes * self.task.horizon  # after which the recent episodes are all new
        earliest, limit = (self._agent_born + share * (self._last_step - self._agent_born) for share in (least, most))
        while not self._explored and self._has_room(limit):
            if inference.expert.estimate is not None:
                self.agent.settle()  # since fitting it draws on torch's random stream
            if self.env_steps >= earliest and inference.has_seen_enough(self.collector.recent):
                break
            due = until_settled and self.env_steps % turnover < self.collector.most_steps
            if due and inference.is_settled(self.collector.recent) and self.env_steps >= earliest:
                break
            # Reward can be too rare for an agent that starts at random.
            if earliest <= self.env_steps and least and self._is_lost(inference):
                self.agent.settle()
                self.agent = self.new_agent()
                self.collector.restart_all()
                self._imitate(inference, pull=0)
                self.findings["explorer_replaced"] = True
            self._update(no_cost)
        self.agent.settle()
        self._explored = True

    def train_under(self, constraint: Constraint, expert_cost: float) -> None:
        """The forward half, on a learned constraint that stays as it is."""
        self.constraint, self._expert_cost = constraint, expert_cost
        self.train(self._learned_cost, self._relabel)

    def infer_and_train(self, inference: Inference) -> None:
        """It ends on training, so that the final agent has met the final constraint."""
        guards = self.settings.safeguards
        if guards.explore and not inference.limits:
            self.explore(inference, guards.explore_share, guards.least_explore_share, guards.stop_when_settled)
        self.train(self._learned_cost, lambda: self._infer(inference))
        self.findings |= {
            "constraint_confirmed": inference.confirmed,
            "expert_out_earned": inference.outdone or inference.confirmed,
            "expert_reward": inference.expert.earnings.mean,
            "episodes_set_aside": inference.expert.violators,
        }
        if not inference.limits and (episodes := list(self.collector.recent)):
            competent = inference.is_competent(episodes) and not self.findings.get("explorer_replaced")
            self.findings |= {"explorer_competent": competent, "agent_within_expert": inference.is_within(episodes)}

    def _infer(self, inference: Inference) -> None:
        episodes = self.nominal_episodes() if self.env_steps else []
        if not episodes:
            return
        limits = inference.limits
        inference.update(inference.expert.episodes, episodes)
        metrics = inference.metrics
        if inference.limits != limits:
            self.findings["constraint_found_at"] = self.env_steps
        self._expert_cost = metrics["expert_cost"]
        # A new agent needs time: late in a run, the old one is the better start.
        early = self.env_steps < self.settings.steps / 2
        restart = self.settings.safeguards.restart_agent and inference.limits != limits and early
        restart &= not isinstance(self.agent, Replaying)
        if restart:
            self._restart_agent()
            self._imitate(inference, self.settings.safeguards.imitation_pull)
        self._relabel()
        self.record("round", metrics | {"restarted": restart})

    def _is_lost(self, inference: Inference) -> bool:
        """Whether the agent never matches the expert, and imitation is still to be tried."""
        untried = self.settings.safeguards.imitate and isinstance(self.agent, PPO) and not self.agent.update.lesson
        return untried and not inference.expert.earnings.out_earning(self.collector.recent)

    def _imitate(self, inference: Inference, pull: float) -> None:
        if self.settings.safeguards.imitate and isinstance(self.agent, PPO):
            self.agent.imitate(inference.expert.raw_steps(), pull)

    def _relabel(self) -> None:
        if isinstance(self.agent, Replaying):
            self.agent.relabel(lambda rollout: self._paid(self._learned_cost, Collected(rollout, np.zeros(0))))

    def begin_again(self, share: float) -> None:
        """Start a new agent, which is to explore and train for this share of the steps that are left."""
        self._restart_agent(share)
        self._explored, self._rounds_left = False, self.settings.rounds.count

    def _restart_agent(self, share: float = 1.0) -> None:
        self.agent, self._agent_born, self._time_at_birth = self.new_agent(), self.env_steps, self._deadline.share_used
        self._last_step = self.env_steps + int(share * (self.settings.steps - self.env_steps))
        self.collector.restart_all()

    def play(self, actor: Actor, count: int) -> list[Episode]:
        """Whole episodes that count as steps of learning. None if they would leave no room to train."""
        opaque = self.task.opaque
        count = (opaque and opaque.copies) or count
        if not self._has_room(self.settings.steps - count * self.task.horizon):
            return []
        episodes = [scored.episode for scored in play(self.task, actor, count, self.rng, self.settings.threads or 1)]
        self.env_steps += count * max(len(episode.rewards) for episode in episodes)
        if opaque and opaque.shared:
            self.collector.start_afresh()
        return episodes

    def nominal_episodes(self) -> Sequence[Episode]:
        rounds = self.settings.rounds
        fresh = self.play(self.agent.policy.frozen(), rounds.episodes) if rounds.fresh_episodes else []
        episodes = fresh or list(self.collector.recent)
        if episodes:
            self._visit(episodes)
        return episodes

    def _visit(self, episodes: Sequence[Episode]) -> None:
        self.visited.add(np.concatenate([episode.inputs for episode in episodes], dtype=self.task.spaces.dtype))

    def _learned_cost(self, collected: Collected) -> Array | None:
        model, rollout = self.constraint, collected.rollout
        if model is None or not model.inputs:
            return None
        return model.agent_costs(rollout.observations, rollout.actions)

    def _paid(self, cost: CostSource, collected: Collected) -> Array | None:
        """The known costs come after the others, and are paid even while exploring."""
        costs, rollout = cost(collected), collected.rollout
        if self.known is None:
            return costs
        if costs is None:
            costs = np.zeros((*rollout.rewards.shape, self.agent.cost_count - self.known.count), np.float32)
        known = self.known(
            on_host(rollout.observations)[..., : self.task.spaces.observation_size], on_host(rollout.actions)
        )
        return np.concatenate([on_host(costs), known], axis=-1)

    def _budget(self) -> Budget:
        allowed = np.zeros(self.agent.cost_count)
        if self.settings.multiplier.above_expert and not self.settings.safeguards.calibrate:
            allowed[0] = self._expert_cost
        return budget(self.settings, self.task.horizon, allowed)

    def stop(self) -> None:
        """Train no further. A rule search still finishes its experiments."""
        self.findings["stopped_early"] = True

    @property
    def _is_stopped(self) -> bool:
        return "stopped_early" in self.findings

    def _has_room(self, limit: float) -> bool:
        fits = self.env_steps + self.collector.most_steps <= limit and not self._is_stopped
        if fits and not self._deadline.allows(self.collector.most_steps):
            self.findings["out_of_time"] = True
            self.stop()
        return fits and not self._is_stopped

    def _update(self, cost: CostSource) -> None:
        progress = (self.env_steps - self._agent_born) / (self._last_step - self._agent_born)
        progress = max(progress, (self._deadline.share_used - self._time_at_birth) / (1 - self._time_at_birth))
        # A planner needs no rollout, so it plans first, and the rollout shows what it made of the latest cost.
        if (every := self._transitions) is not None:
            metrics = self.agent.learn(every.rollout, self._paid(cost, every), self._budget(), progress)
        collected = self.collector.collect(self.agent.actor(), self.agent.is_busy)
        self.env_steps += self.collector.steps_taken
        # An update that is still running shares torch's random stream with a cost that is drawn at random.
        self.agent.settle()
        costs = self._paid(cost, collected)
        stuck = self._stuck(on_host(costs), collected.rollout.ended)
        if self.settings.violation_rate is not None:
            collected.rollout.ended[-1] |= stuck  # for the agent's count of episodes
        if every is None:
            metrics = self.agent.learn(collected.rollout, costs, self._budget(), progress)
        self.collector.restart(stuck)
        metrics["cost"] = None if costs is None else on_host(costs).mean(axis=(0, 1)).tolist()
        self.record("update", score(self.collector.log.take_finished(), self.task) | metrics)
        self.observer.between_updates(self, round_over=False)

    def _stuck(self, costs: Array | None, ended: Array) -> Array:
        """The simulations that are to be restarted, since they stay in the forbidden region."""
        guards = self.settings.safeguards
        if costs is None or not (guards.restart_stuck and self.collector.interruptible):
            return np.zeros(ended.shape[1], bool)
        return np.all(((costs > FORBIDDEN).any(axis=-1) & ~ended)[-guards.stuck_steps :], axis=0)

    def record(self, kind: str, metrics: Metrics) -> None:
        self.observer.record({"kind": kind, "env_steps": self.env_steps, "round": self.round} | metrics)
