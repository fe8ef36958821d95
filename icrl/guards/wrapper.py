"""A shield around a Gymnasium environment, or in front of a batch of episodes."""

import warnings
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from icrl.core.errors import InputError, InputWarning
from icrl.core.layout import changing_wrappers, in_space
from icrl.core.spaces import Spaces
from icrl.core.types import Actor, Array, Metrics, Recurrent
from icrl.guards.action_set import ROUNDING
from icrl.guards.shield import Shield
from icrl.training.scoring import ScoredEpisode


def check_wrappers(env: Any, spaces: Spaces) -> None:
    """Refuse a wrapper that normalises the inputs, and warn of others that the constraint was learned without."""
    added = [name for name in changing_wrappers(env) if name not in spaces.wrappers]
    if normalisers := [name for name in added if "Normalize" in name]:
        raise InputError(f"the constraint needs raw observations, and {normalisers[0]} changes them. Wrap inside it.")
    if added:
        message = f"The constraint was learned without {', '.join(added)}, and judges what that gives. Wrap inside it."
        warnings.warn(message, InputWarning, stacklevel=3)


class ShieldedEnv(gymnasium.Wrapper, RecordConstructorArgs):
    """An environment behind a shield. It has these `spaces`, in which the shield's inputs stand at `columns`."""

    def __init__(self, env: gymnasium.Env, shield: Shield, spaces: Spaces, columns: list[int]) -> None:
        RecordConstructorArgs.__init__(self, shield=shield, spaces=spaces, columns=columns, _disable_deepcopy=True)
        super().__init__(env)
        self.shield, self._spaces, self._observation = copy(shield), spaces, np.zeros(0)
        self._observation_columns, self._action_columns = np.split(np.array(columns), [shield.spaces.observation_size])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.shield.reset()
        self._observation = self._spaces.observation_rows(observation).flatten()
        return observation, info

    def step(self, action: Any) -> Any:
        if not len(self._observation):
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        spaces, size = self._spaces, len(self._observation)
        row = np.append(self._observation, spaces.action_rows(action))
        # An environment need not clip an action itself, so it gets the one that the shield has judged.
        asked = row[size:].copy()
        row[size:] = np.where(np.isfinite(asked), spaces.clipped(asked), np.nan)
        is_outside = not np.allclose(row[size:], asked, rtol=ROUNDING, atol=0)
        taken, shielded, safe = self.shield.step(row[None, self._observation_columns], row[None, self._action_columns])
        row[self._action_columns] = taken[0]
        shielded = shielded or is_outside
        if shielded:
            action = in_space(self.action_space, spaces.own_actions(spaces.clipped(np.nan_to_num(row[size:]))))
        observation, *rest, info = self.env.step(action)
        self._observation = spaces.observation_rows(observation).flatten()
        return observation, *rest, info | {"shielded": shielded, "safe_action": safe, "taken_action": action}


class ShieldedActor:
    """An actor behind a shield, which counts how often the shield steps in."""

    def __init__(self, actor: Actor, shield: Shield, spaces: Spaces, columns: list[int]) -> None:
        self.actor, self.shield, self.spaces, self.columns = actor, shield, spaces, columns
        self._steps = 0
        self._totals = np.zeros(2)  # of the steps that were shielded, and of those that were not safe

    def begin(self, count: int) -> None:
        if isinstance(self.actor, Recurrent):
            self.actor.begin(count)
        self._states = np.zeros((count, self.shield.memory.size))
        self._decisions = list[Array]()  # for each step, a row for each episode of the batch
        self._next_episode = 0  # of the batch, that is to be counted

    def counting(self, played: Iterable[ScoredEpisode]) -> Iterator[ScoredEpisode]:
        """Pass on the episodes that it plays. A batch goes on past an episode's end, and those steps do not count."""
        for scored in played:
            length = len(scored.episode.rewards)
            self._totals += np.sum([step[self._next_episode] for step in self._decisions[:length]], axis=0)
            self._steps += length
            self._next_episode += 1
            yield scored

    def rates(self) -> Metrics:
        shielded, not_safe = (self._totals / self._steps).tolist()
        return {"intervention_rate": shielded, "no_safe_action_rate": not_safe}

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        rows = np.hstack([observations, self.spaces.executed(self.actor.sample(observations, rng))], dtype=float)
        size = self.shield.spaces.observation_size
        observed, proposed = np.split(rows[:, self.columns], [size], axis=1)
        (taken, shielded, safe), self._states = self.shield.stateless(observed, proposed, self._states)
        rows[:, self.columns[size:]] = taken
        self._decisions.append(np.column_stack([shielded, ~safe]))
        return self.spaces.as_samples(rows[:, observations.shape[1] :])
