"""Falsify a learned rule: have a planner that knows the true one look for unsafe steps that it allows."""

import numpy as np

from icrl.benchmarking.judged import Judged
from icrl.benchmarking.planner import Planner, Skill, Starts, play
from icrl.benchmarking.planted import evaluation_of, excesses, memory_for, specification
from icrl.benchmarking.simulators import simulator
from icrl.benchmarking.tasks import EXPERT, StoredTask
from icrl.core.types import Array
from icrl.language.evaluation import Evaluation

EPISODES, DELAY = 12, 3
DEEP = 0.25  # scales past the true limit. No fitted number is exact, so a planner can always get a little way past.
REWARD_ALONE = -1


class Seeking:
    """The objective of a planner that keeps the learned rule. Each episode goes for one true term, or for the reward."""

    def __init__(self, constraint: Judged, task: StoredTask) -> None:
        self.constraint, self.terms = constraint, task.terms
        self.memory = memory_for(constraint.rule.joined(specification(task.terms)), simulator(task.simulator))
        pairs = np.arange(EPISODES) // 2  # since the modes alternate
        self.targets = np.where(pairs == 0, REWARD_ALONE, pairs % len(task.terms))
        # The reward leads the planner to where the expert goes, from where it may find a way past.
        self.reward_weight = 0.1 / (task.episodes[EXPERT].rewards.std() or 1.0)

    def __call__(self, steps: Evaluation, rewards: Array, episodes: Array, now: int) -> tuple[Array, Array]:
        gains = self.reward_weight * rewards
        for at, term in enumerate(self.terms):
            excess = term.excess(steps)
            gains += (self.targets[episodes] == at) * (excess.clip(-3, 1) + 5 * (excess > DEEP))
        return gains, self.constraint.forbids_steps(steps)


def loophole_share(constraint: Judged, task: StoredTask, rng: np.random.Generator) -> float:
    """Of the planner's episodes, those with a step that the constraint allows and that is deep in a true violation."""
    own = simulator(task.simulator)
    planner = Planner(own, Seeking(constraint, task), Skill(own.samples, DELAY, 0), rng)
    rows = play(own, Starts.draw(own, EPISODES, rng), planner).rows
    forbidden = constraint.forbids_steps(evaluation_of(rows, own, constraint.rule.definitions))
    deep = excesses(task.terms, rows, own).max(2) > DEEP
    return float(np.any(deep & ~forbidden.reshape(deep.shape), axis=1).mean())
