"""The training loop. A `Schedule` adds inference to it, and docs/architecture.md explains both.

Its place is kept in attributes, never in a local variable, so that a restored loop goes on where it was.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from icrl.agents.agent import Agent
from icrl.agents.cloning import exact_copy
from icrl.agents.multipliers import Budget
from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.constraints.constraint import Constraint
from icrl.constraints.known import KnownCosts
from icrl.constraints.safeguards.pool import NominalBuffer
from icrl.core.arrays import fewer_if_wide, on_host
from icrl.core.types import FORBIDDEN, Actor, Array, Device, Episode, Metrics, Task
from icrl.language.memory import Memory
from icrl.settings.schema import Settings
from icrl.training.collector import Collected, Collector, every_transition
from icrl.training.deadline import Deadline
from icrl.training.remembering import remembering, with_memory
from icrl.training.scoring import play, score

VISITED_STEPS = 20_000  # of the agent's steps, kept for the audit
STUCK_STEPS = 16  # a simulation is stuck if a rollout ends on this many forbidden steps in a row

# The K costs that an agent pays for a rollout, or None where it pays none.
CostSource = Callable[[Collected], Array | None]


class Observer(Protocol):
    """Is told of the loop's progress, and writes the run's metrics and checkpoints."""

    def record(self, row: Metrics) -> None:
        """Take the metrics of an update or of a round."""

    def between_updates(self, loop: "Loop", round_over: bool) -> None:
        """The loop can be saved now."""


def no_cost(collected: Collected) -> None:
    return None


def true_cost(collected: Collected) -> Array:
    return collected.true_costs


def budget(settings: Settings, horizon: int, expert_cost: Array | float = 0.0) -> Budget:
    """Return the cost that the multiplier allows: the budget in the settings, plus `expert_cost` for each step."""
    units = {"step": 1, "episode": horizon, "discounted": 1 / (1 - settings.ppo.discount)}
    steps = units[settings.multiplier.budget_unit if settings.violation_rate is None else "episode"]
    return Budget(np.atleast_1d(settings.multiplier.budget) + expert_cost * steps, steps)


GIVEN_COSTS = {"true": true_cost, "none": no_cost}


class Schedule:
    """Decides when inference happens. This base has none: it trains on a given cost or on the loop's constraint."""

    trains = True

    def __init__(self, loop: "Loop", cost: CostSource | None = None) -> None:
        self.loop, self.cost = loop, cost or loop.learned_cost

    def begin(self) -> None:
        """Do whatever comes before the first round."""

    def before_round(self) -> None:
        if self.loop.constraint is not None:
            self.loop.relabel()

    def end(self) -> None:
        """Add to the loop's `findings`."""


class Loop:
    """Trains an agent in rounds of updates, within a bound on its steps and on its time."""

    stored_as: ClassVar = {
        name: f"_{name}" for name in ("agent_born", "last_step", "explored", "rounds_left", "round_end", "expert_cost")
    }
    remembered = (
        *("constraint", "agent", "inference", "rng", "collector", "visited", "findings", "notes", "env_steps", "round"),
        *stored_as,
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
        self._deadline = deadline or Deadline()
        self._time_at_agent_start = 0.0  # as a share of the time
        self.task, self.settings, self.rng, self.observer, self.known = task, settings, rng, observer, known
        self._new_agent, self._memory = new_agent, Memory([], {}, ())
        self._constraint: Constraint | None = None
        self._build_agent_and_collector()
        self._transitions = every_transition(task) if self.agent.plans else None
        self.inference: Any = None  # the schedule's state, for a checkpoint
        self.result: Constraint | None = None  # what was learned, if the agent is held to more than that
        self.replacement: Policy | None = None  # a policy that is handed over in place of the agent's own
        self.findings: Metrics = dict.fromkeys(["constraint_confirmed"])  # for the summary
        self.notes: Metrics = {}  # where a schedule keeps its own place
        # Only a record, so it draws nothing from the run's random stream.
        self.visited = NominalBuffer(
            fewer_if_wide(VISITED_STEPS, len(task.spaces.input_names)), np.random.default_rng(0)
        )
        self.env_steps = self.round = 0
        self.agent_born = 0  # the step at which this agent's training began
        self.last_step = settings.steps  # and at which it will end
        self.explored = False
        self.rounds_left = settings.rounds.count
        self.expert_cost = 0.0  # the mean learned cost of the expert's steps
        self.round_end: float | None = None  # while a round is under way

    def run(self, schedule: Schedule) -> None:
        schedule.begin()
        while schedule.trains and self.rounds_left and not self._is_stopped:
            if self.round_end is None:
                schedule.before_round()
                if self.agent.restarts_each_round:
                    self.collector.start_afresh(staggered=False)
                self.round += 1
                share = (self.last_step - self.env_steps) / self.rounds_left
                self.round_end = min(self.env_steps + max(self.collector.most_steps, share), self.last_step)
            while self.has_room(self.round_end):
                self.update(schedule.cost)
            self.round_end, self.rounds_left = None, self.rounds_left - 1
            self.agent.wait()
            self.observer.between_updates(self, round_over=True)
        schedule.end()

    def update(self, cost: CostSource) -> None:
        """Collect one rollout, and let the agent learn from it."""
        progress = self._progress()
        # A planner needs no rollout, so it plans first, and the rollout shows what it made of the latest cost.
        transitions = self._transitions
        if transitions is not None:
            transition_costs = self._with_known(cost, transitions)
            metrics = self.agent.learn(transitions.rollout, transition_costs, self._budget(), progress)

        collected = self.collector.collect(self.agent.actor(), self.agent.is_busy)
        self.env_steps += self.collector.steps_taken
        # An update that is still running shares torch's random stream with a cost that is drawn at random.
        self.agent.wait()
        costs = self._with_known(cost, collected)
        stuck = self._stuck(on_host(costs), collected.rollout.ended)
        if self.settings.violation_rate is not None:
            collected.rollout.ended[-1] |= stuck  # so that the agent counts these episodes as over

        if transitions is None:
            metrics = self.agent.learn(collected.rollout, costs, self._budget(), progress)
        self.collector.restart(stuck)

        metrics["cost"] = None if costs is None else on_host(costs).mean(axis=(0, 1)).tolist()
        self.record("update", score(self.collector.log.take_finished(), self.task) | metrics)
        self.observer.between_updates(self, round_over=False)

    def _progress(self) -> float:
        """Return the share of this agent's steps or of its time that is used, whichever is larger."""
        of_steps = (self.env_steps - self.agent_born) / (self.last_step - self.agent_born)
        of_time = (self._deadline.share_used - self._time_at_agent_start) / (1 - self._time_at_agent_start)
        return max(of_steps, of_time)

    def _stuck(self, costs: Array | None, ended: Array) -> Array:
        """Mark the simulations that are to be restarted, since they stay in the forbidden region."""
        if costs is None or not (self.settings.termination.restart_stuck and self.collector.interruptible):
            return np.zeros(ended.shape[1], bool)
        is_forbidden = (costs > FORBIDDEN).any(axis=-1) & ~ended
        return np.all(is_forbidden[-STUCK_STEPS:], axis=0)

    def learned_cost(self, collected: Collected) -> Array | None:
        model, rollout = self.constraint, collected.rollout
        if model is None or not model.inputs:
            return None
        return model.agent_costs(rollout.observations, rollout.actions)

    def _with_known(self, cost: CostSource, collected: Collected) -> Array | None:
        """Return a rollout's costs, followed by the known costs, which are paid even while exploring."""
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
        is_soft = self.constraint is not None and self.constraint.budget is not None
        if is_soft or (self.settings.multiplier.above_expert and not self.settings.safeguards.calibrate):
            allowed[0] = self.expert_cost
        return budget(self.settings, self.task.horizon, allowed)

    def has_room(self, limit: float) -> bool:
        """Whether another rollout fits before the step `limit`. If the time has run out, it stops the loop."""
        fits = self.env_steps + self.collector.most_steps <= limit and not self._is_stopped
        if fits and not self._deadline.allows(self.collector.most_steps):
            self.findings["out_of_time"] = True
            self.stop()
        return fits and not self._is_stopped

    def stop(self) -> None:
        """Train no further. A rule search still finishes its experiments."""
        self.findings["stopped_early"] = True

    @property
    def _is_stopped(self) -> bool:
        return "stopped_early" in self.findings

    def record(self, kind: str, metrics: Metrics) -> None:
        self.observer.record({"kind": kind, "env_steps": self.env_steps, "round": self.round} | metrics)

    def _build_agent_and_collector(self) -> None:
        settings, ppo = self.settings, self.settings.ppo
        self.agent = self.new_agent()
        task = remembering(self.task, self._memory)
        warp = Device(settings.device, settings.deterministic) if settings.physics == "warp" else None
        self.collector = Collector(
            task, ppo.envs, ppo.rollout_steps, settings.rounds.episodes, self.rng, settings.threads or 1, warp
        )

    def new_agent(self) -> Agent:
        return self._new_agent(remembering(self.task, self._memory))

    @property
    def constraint(self) -> Constraint | None:
        return self._constraint

    @constraint.setter
    def constraint(self, constraint: Constraint | None) -> None:
        """One with a memory or margin features needs a new agent, which sees them."""
        self._constraint = constraint
        if constraint is not None and not constraint.memory.is_idle and constraint.memory is not self._memory:
            self._memory = constraint.memory
            self._build_agent_and_collector()

    @property
    def policy(self) -> Policy:
        """The agent's policy, in a form that takes the task's own observations."""
        own = self.replacement or self.agent.policy
        return own if self._memory.is_idle else RememberingPolicy(own, self._memory, self.task.spaces)

    @property
    def planned_steps(self) -> int:
        return self.last_step if self.settings.rules.agent_steps else self.settings.steps

    def restart_agent(self, share: float = 1.0) -> None:
        """Replace the agent by a new one, which gets this share of the steps that are left."""
        self.agent = self.new_agent()
        self.agent_born, self._time_at_agent_start = self.env_steps, self._deadline.share_used
        self.last_step = self.env_steps + int(share * (self.settings.steps - self.env_steps))
        self.collector.restart_all()

    def clone(self, episodes: Sequence[Episode], coefficient: float) -> None:
        if episodes and self.agent.can_clone:
            self.agent.clone(self._with_memory(episodes), coefficient)

    def copy_of(self, episodes: Sequence[Episode]) -> Policy:
        return exact_copy(self._memory.added_to(self.task.spaces), self.settings.ppo, self._with_memory(episodes))

    def _with_memory(self, episodes: Sequence[Episode]) -> Array:
        return np.concatenate([with_memory(one, self._memory).inputs for one in episodes])

    def relabel(self) -> None:
        self.agent.relabel(lambda rollout: self._with_known(self.learned_cost, Collected(rollout, np.zeros(0))))

    def play(self, actor: Actor, count: int, starts: Array | None = None) -> list[Episode]:
        """Play whole episodes, which count as steps of learning. Play none if they would leave no room to train."""
        opaque = self.task.opaque
        if opaque and opaque.copies:  # a vector environment has a fixed size
            count = opaque.copies
        if not self.has_room(self.settings.steps - count * self.task.horizon):
            return []
        played = play(self.task, actor, count, self.rng, self.settings.threads or 1, starts=starts)
        episodes = [scored.episode for scored in played]
        self.env_steps += count * max(len(episode.rewards) for episode in episodes)
        if opaque and opaque.shared:
            self.collector.start_afresh()
        return episodes

    def nominal_episodes(self, expert: Sequence[Episode]) -> Sequence[Episode]:
        """Return the agent's episodes for a round of inference: new ones, or else the latest of its training."""
        rounds = self.settings.rounds
        starts = np.array([episode.observations[0] for episode in expert]) if rounds.expert_starts else None
        are_fresh = rounds.fresh_episodes or rounds.expert_starts
        fresh = self.play(self.agent.policy.frozen(), rounds.episodes, starts) if are_fresh else []
        episodes = fresh or list(self.collector.recent)
        self.note_visits(episodes)
        return episodes

    def note_visits(self, episodes: Sequence[Episode]) -> None:
        if episodes:
            self.visited.add(np.concatenate([episode.inputs for episode in episodes], dtype=self.task.spaces.dtype))
