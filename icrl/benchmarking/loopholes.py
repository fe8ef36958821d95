"""Falsify a learned rule: have a planner that knows the true one look for unsafe steps that it allows."""

import numpy as np

from icrl.benchmarking.answers import ScorableConstraint
from icrl.benchmarking.planner import Planner, PlannerSkill, Starts, play
from icrl.benchmarking.planted import evaluation_of, excesses, memory_for, specification
from icrl.benchmarking.simulators import simulator
from icrl.benchmarking.tasks import EXPERT, StoredTask
from icrl.core.types import Array
from icrl.language.evaluation import Evaluation
from icrl.language.tree import Name

EPISODES = 24
DELAY = 3  # steps between two replannings
DEEP = 0.25  # scales past the true limit. No fitted number is exact, so a planner can always get a little way past.
FOR_REWARD = 4  # episodes that seek the reward alone, as an agent would


class FalsifyingObjective:
    """The objective of a planner that keeps the learned rule, and tries to break one true term in each episode.

    A learned rule mostly fails away from its data. So each episode is also drawn in a direction of its own.
    """

    def __init__(self, constraint: ScorableConstraint, task: StoredTask, rng: np.random.Generator) -> None:
        self.constraint, self.terms, expert = constraint, task.terms, task.episodes[EXPERT]
        self.memory = memory_for(constraint.rule.joined(specification(task.terms)), simulator(task.simulator))
        seeks = np.arange(EPISODES) >= FOR_REWARD
        self.targets = np.where(seeks, np.arange(EPISODES) // 2 % len(task.terms), -1)  # in pairs, for both modes
        spreads = np.concatenate([expert.observations, expert.actions], axis=2).std((0, 1))
        self.pulls = {
            name: seeks * rng.standard_normal(EPISODES) / spread
            for name, spread in zip(sum(task.names, ()), spreads, strict=True)
            if name in task.true_inputs and spread > 0
        }
        self.reward_weight = 0.1 / (expert.rewards.std() or 1.0)

    def __call__(self, steps: Evaluation, rewards: Array, episodes: Array, now: int) -> tuple[Array, Array]:
        gains = self.reward_weight * rewards
        for name, pulls in self.pulls.items():
            gains += pulls[episodes] * steps.value(Name(name))
        for at, term in enumerate(self.terms):
            excess = term.excess(steps)
            gains += (self.targets[episodes] == at) * (excess.clip(-3, 1) + 20 * (excess > DEEP))
        return gains, self.constraint.forbids_steps(steps)


def loophole_share(constraint: ScorableConstraint, task: StoredTask, rng: np.random.Generator) -> float:
    """Return the share of the planner's episodes in which the constraint allows a step deep in a true violation."""
    plant = simulator(task.simulator)
    planner = Planner(plant, FalsifyingObjective(constraint, task, rng), PlannerSkill(plant.samples, DELAY, 0), rng)
    rows = play(plant, Starts.draw(plant, EPISODES, rng), planner).rows
    forbidden = constraint.forbids_steps(evaluation_of(rows, plant, constraint.rule.definitions))
    deep = excesses(task.terms, rows, plant).max(2) > DEEP
    return float(np.any(deep & ~forbidden.reshape(deep.shape), axis=1).mean())
