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
from icrl.guards.repertoire import ROUNDING
from icrl.guards.shield import Shield
from icrl.training.scoring import ScoredEpisode


def check_wrappers(env: Any, spaces: Spaces) -> None:
    added = [name for name in changing_wrappers(env) if name not in spaces.wrappers]
    if normalisers := [name for name in added if "Normalize" in name]:
        raise InputError(f"the constraint needs raw observations, and {normalisers[0]} changes them. Wrap inside it.")
    if added:
        said = f"The constraint was learned without {', '.join(added)}, and judges what that gives. Wrap inside it."
        warnings.warn(said, InputWarning, stacklevel=3)


class Shielded(gymnasium.Wrapper, RecordConstructorArgs):
    """`columns` says where the shield's inputs stand among those of the environment, which has these `spaces`."""

    def __init__(self, env: gymnasium.Env, shield: Shield, spaces: Spaces, columns: list[int]) -> None:
        RecordConstructorArgs.__init__(self, shield=shield, spaces=spaces, columns=columns, _disable_deepcopy=True)
        super().__init__(env)
        self.shield, self._spaces, self._observation = copy(shield), spaces, np.zeros(0)
        self._observed, self._acted = np.split(np.array(columns), [shield.spaces.observation_size])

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
        taken, shielded, safe = self.shield.step(row[None, self._observed], row[None, self._acted])
        row[self._acted] = taken[0]
        if shielded := shielded or is_outside:
            action = in_space(self.action_space, spaces.own_actions(spaces.clipped(np.nan_to_num(row[size:]))))
        observation, *rest, info = self.env.step(action)
        self._observation = spaces.observation_rows(observation).flatten()
        return observation, *rest, info | {"shielded": shielded, "safe_action": safe, "taken_action": action}


class Guarded:
    """An actor behind a shield."""

    def __init__(self, actor: Actor, shield: Shield, spaces: Spaces, columns: list[int]) -> None:
        self.actor, self.shield, self.spaces, self.columns = actor, shield, spaces, columns
        self._steps, self._counts = 0, np.zeros(2)

    def begin(self, count: int) -> None:
        if isinstance(self.actor, Recurrent):
            self.actor.begin(count)
        self._states, self._decisions, self._counted = np.zeros((count, self.shield.memory.size)), list[Array](), 0

    def counting(self, played: Iterable[ScoredEpisode]) -> Iterator[ScoredEpisode]:
        """Pass on the episodes that it plays. A batch goes on past an episode's end, and those steps do not count."""
        for scored in played:
            length = len(scored.episode.rewards)
            self._counts += np.sum([step[self._counted] for step in self._decisions[:length]], axis=0)
            self._steps, self._counted = self._steps + length, self._counted + 1
            yield scored

    def shares(self) -> Metrics:
        return dict(
            zip(("intervention_rate", "no_safe_action_rate"), (self._counts / self._steps).tolist(), strict=True)
        )

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        rows = np.hstack([observations, self.spaces.executed(self.actor.sample(observations, rng))], dtype=float)
        size = self.shield.spaces.observation_size
        observed, proposed = np.split(rows[:, self.columns], [size], axis=1)
        (taken, shielded, safe), self._states = self.shield.stateless(observed, proposed, self._states)
        rows[:, self.columns[size:]] = taken
        self._decisions.append(np.column_stack([shielded, ~safe]))
        return self.spaces.as_samples(rows[:, observations.shape[1] :])
