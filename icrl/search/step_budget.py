"""How a rule search shares out its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icrl.core.types import Episode, Task, step_count

SEARCH_SHARE = 0.75  # of a run's steps, at most
EXPLORING_SHARE = 0.25  # of a run's steps, for its own agent as an explorer
ATTACK_SHARE = 0.06  # of a run's steps, for one attack in the simulator
ATTACK_STEPS, MOST_ATTACK_STEPS = 30_000, 100_000  # the range of that, where five such attacks fit
PLAYING_SHARE = 0.3  # of an attack's steps, for playing the trained adversary
CONFIRMING_STEPS = 6_000  # for playing in the simulator an adversary that trained in the model
CONFIRMATIONS = 10  # that must fit. Otherwise each gets fewer steps.
BATCH_STEPS, BATCH_EPISODES = 2_500, (8, 32)  # of a batch: about so many steps, within so many episodes
FEWEST_EPISODES = 3  # of a batch, where steps are scarce
HORIZON_FACTOR = 2  # times the expert's longest episode, at which a played one is cut off
SEED_SETS = 3  # batches of seeds, which the clone plays and the other policies choose from
ENVS, ROLLOUT = 32, 1024  # of an adversary's training


@dataclass(frozen=True)
class StepBudget:
    """The simulator's steps for each part of a search. Policies are played in batches of whole episodes."""

    total: float
    attack: int  # for one attack in the simulator
    confirming: float  # for playing an adversary of the model
    exploring: float  # for the run's own agent, at most
    episodes: int  # in a batch
    length: int  # of the expert's episodes, on average
    horizon: int
    seed_sets: int
    envs: int  # in which an adversary trains at once

    @classmethod
    def of(cls, task: Task, expert: Sequence[Episode], run_steps: int, share: float = SEARCH_SHARE) -> "StepBudget":
        total, length = share * run_steps, step_count(expert) // len(expert)
        attack = int(min(max(ATTACK_SHARE * run_steps, ATTACK_STEPS), MOST_ATTACK_STEPS, total / 5))
        fewest = np.clip(total / CONFIRMATIONS / 3 // length, FEWEST_EPISODES, BATCH_EPISODES[0])
        wanted_episodes = int(np.clip(min(BATCH_STEPS, attack / 12) // length, fewest, BATCH_EPISODES[1]))
        fixed_copies = task.opaque.copies if task.opaque else None  # where the user gave a vector of environments
        episodes = fixed_copies or wanted_episodes
        return cls(
            total,
            attack,
            confirming=min(CONFIRMING_STEPS, total / CONFIRMATIONS),
            exploring=EXPLORING_SHARE * run_steps,
            episodes=episodes,
            length=length,
            horizon=min(task.horizon, HORIZON_FACTOR * max(len(episode.rewards) for episode in expert)),
            seed_sets=SEED_SETS * max(1, wanted_episodes // episodes),
            envs=fixed_copies or ENVS,
        )

    @property
    def batch(self) -> int:
        """The steps of a batch, at most."""
        return self.episodes * self.horizon

    @property
    def training(self) -> float:
        return (1 - PLAYING_SHARE) * self.attack

    @property
    def playing(self) -> float:
        return PLAYING_SHARE * self.attack

    def most_steps(self, in_model: bool) -> float:
        """The most that one attack takes of the simulator. Training and playing may each overshoot their share."""
        if in_model:
            return max(self.confirming, 3 * self.batch)
        return self.training * 9 / 8 + 2 * max(ROLLOUT, 8 * self.envs) + max(self.playing, 5 * self.batch)
