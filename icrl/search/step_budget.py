"""How a rule search shares out its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icrl.core.types import Episode, Task, step_count

SEARCH_SHARE, ATTACK_SHARE, EXPLORING_SHARE = 0.75, 0.06, 0.25  # of a run's steps, at most
ATTACK_STEPS, MOST_ATTACK_STEPS = 30_000, 100_000  # of an attack in the simulator, where five such fit
PLAYING_SHARE = 0.3  # of an attack's steps, for playing the adversary
CONFIRMING_STEPS, CONFIRMATIONS = 6_000, 10  # for playing an adversary of the model, where so many fit
BATCH_STEPS, BATCH_EPISODES, FEWEST_EPISODES = 2_500, (8, 32), 3  # of a batch of whole episodes
PATIENCE = 2  # times the expert's longest episode, at which a played one is cut off
SEED_SETS = 3  # batches of seeds, which every policy plays
ENVS, ROLLOUT = 32, 1024  # of an adversary's training


@dataclass(frozen=True)
class StepBudget:
    total: float
    attack: int  # steps of an attack in the simulator
    confirming: float
    exploring: float  # most steps of the run's own agent
    episodes: int  # in a batch
    length: int  # of the expert's episodes, on average
    horizon: int
    seed_sets: int
    envs: int

    @classmethod
    def of(cls, task: Task, expert: Sequence[Episode], run_steps: int, share: float = SEARCH_SHARE) -> "StepBudget":
        total, length = share * run_steps, step_count(expert) // len(expert)
        attack = int(min(max(ATTACK_SHARE * run_steps, ATTACK_STEPS), MOST_ATTACK_STEPS, total / 5))
        confirming = min(CONFIRMING_STEPS, total / CONFIRMATIONS)
        fewest = np.clip(total / CONFIRMATIONS / 3 // length, FEWEST_EPISODES, BATCH_EPISODES[0])
        wanted = int(np.clip(min(BATCH_STEPS, attack / 12) // length, fewest, BATCH_EPISODES[1]))
        episodes, envs = ((task.opaque and task.opaque.copies) or one for one in (wanted, ENVS))
        horizon = min(task.horizon, PATIENCE * max(len(one.rewards) for one in expert))
        seed_sets = SEED_SETS * max(1, wanted // episodes)
        return cls(total, attack, confirming, EXPLORING_SHARE * run_steps, episodes, length, horizon, seed_sets, envs)

    @property
    def batch(self) -> int:
        """Its steps, at most."""
        return self.episodes * self.horizon

    @property
    def training(self) -> float:
        return (1 - PLAYING_SHARE) * self.attack

    @property
    def playing(self) -> float:
        return PLAYING_SHARE * self.attack

    def most_steps(self, in_model: bool) -> float:
        """That one attack takes of the simulator."""
        if in_model:
            return max(self.confirming, 3 * self.batch)
        return self.training * 9 / 8 + 2 * max(ROLLOUT, 8 * self.envs) + max(self.playing, 5 * self.batch)
