"""A safety filter: the nearest action from which the rule can still be kept.

The margin of an action is the least of the rule's own margin now and a learned safety value, which is the margin that
the best actions can hold from the next step on. All but the early exit is written for NumPy and torch alike.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import library
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in, load_tensors, save_tensors
from icrl.core.spaces import Spaces
from icrl.core.types import Array

FAR = 2.0  # units of a margin, beyond which all are alike
ROUNDS, GRID, CORNERS = 3, 7, 16
PULLS = (0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0)  # shares of the way back to the proposed action
NOW, LATER = 1e5, 1e3  # the prices of a breach beside that of a distance: a certain one, and a foreseen one
MOST_CHOICES, ROUNDING = 256, 1e-6


class Decision(NamedTuple):
    action: Any
    shielded: Any  # whether it is not the proposed one
    safe: Any  # if not, no action was, and this is the safest


class SafetyValue(NamedTuple):
    """The layers of a `SmallNetwork`, and the units of what goes in and comes out."""

    centre: Array
    size: Array
    margin_units: Array
    resting: Array  # rows of actions that are always tried, as samples
    layers: tuple[Array, ...]

    def features(self, rows: Array, margins: Array) -> Array:
        """`rows` hold an observation, the memory's state and an action."""
        xp = library(rows)
        scaled = ((rows - _like(self.centre, rows)) / _like(self.size, rows)).clip(-6.0, 6.0)
        return _like(xp.concatenate([scaled, margins], axis=-1), self.layers[0], rows)

    def __call__(self, rows: Array, margins: Array) -> Array:
        inputs, xp = self.features(rows, margins), library(rows)
        first, second, last, line, *biases = (_like(layer, inputs) for layer in self.layers)
        hidden = xp.tanh(xp.tanh(inputs @ first + biases[0]) @ second + biases[1])
        return margins + _like(hidden @ last + inputs @ line + biases[2], margins)


def _like(values: Any, model: Any, place: Any = None) -> Any:
    """With the number type of `model`, in the library of `place` or else of `model`."""
    if library(model if place is None else place) is np:
        return np.asarray(values, model.dtype)
    kind = model.dtype if isinstance(model, torch.Tensor) else torch.float32
    return values.to(kind) if isinstance(values, torch.Tensor) else torch.tensor(values, dtype=kind)


class Shield:
    """`shield(observation, action)` gives a `Decision`. Call `reset` between episodes if the rule has a memory."""

    def __init__(self, constraint: Constraint, spaces: Spaces, value: SafetyValue, about: Mapping[str, Any]) -> None:
        """`spaces` has the actions that it may choose. `about` says how it was fitted."""
        self.constraint, self.spaces, self.value, self.about = constraint, spaces, value, dict(about)
        self.memory, size = constraint.memory, spaces.action_size
        if spaces.choices > MOST_CHOICES:
            raise InputError(
                f"a shield takes up to {MOST_CHOICES} discrete actions, and the task has {spaces.choices}."
            )
        low, high = self._ends = spaces.action_bounds.astype(float)
        self._reach, self._whole = np.maximum(high - low, 1e-30), np.array(spaces.rounded or (False,) * size)
        self.resting = spaces.executed(value.resting).astype(float)
        self.usual_observation = value.centre[: spaces.observation_size]
        # A candidate is `kept` of the best so far, `pulled` of the proposed action, and `fixed`.
        axes, pulls = np.eye(size), np.array(PULLS)[:, None, None]
        pulled = np.concatenate([pulls * np.ones((1, size)), *[pulls * axes] * (size > 1)], axis=1).reshape(-1, size)
        moved = np.tile(axes, (GRID, 1))
        grid = np.repeat(np.linspace(low, high, GRID), size, axis=0) * moved
        self._pulled = np.concatenate([np.zeros((1, size)), pulled, 0 * moved])
        self._kept = np.concatenate([np.ones((1, size)), 1 - pulled, 1 - moved])
        self._fixed = np.concatenate([np.zeros((1 + len(pulled), size)), grid])
        self.reset()

    def reset(self) -> None:
        self._state = np.zeros((1, self.memory.size))
        self._last_seen = self.usual_observation[None]

    def __call__(self, observation: Any, action: Any) -> Decision:
        """For one step, as the environment gives and takes them. A safe action comes back as the same object."""
        spaces = self.spaces
        seen, proposed = spaces.observation_rows(observation).reshape(1, -1), spaces.action_rows(action).reshape(1, -1)
        if (seen.size, proposed.size) != (spaces.observation_size, spaces.action_size):
            raise InputError(
                f"the step has {seen.size} observations and {proposed.size} actions. Give one step of "
                f"{', '.join(spaces.observation_names[:30])}, and of {', '.join(spaces.action_names[:30])}."
            )
        taken, shielded, safe = self.step(seen, proposed)
        return Decision(spaces.own_actions(taken[0]) if shielded else action, shielded, safe)

    def step(self, seen: Array, proposed: Array) -> Decision:
        """The same for a row of each. A reading that is not finite keeps its last value, and makes the step unsafe."""
        known = np.isfinite(seen)
        self._last_seen = seen = np.where(known, seen, self._last_seen)
        taken, shielded, safe = self.filtered(seen, proposed, self._state)
        self._state = self.after(seen, taken, self._state)
        return Decision(taken, bool(shielded[0]), bool(safe[0] and known.all()))

    def after(self, seen: Array, done: Array, states: Array) -> Array:
        xp = library(seen)
        return self.memory.after(states, xp.concatenate([seen, self._executed(done)], axis=-1))

    def _executed(self, done: Array) -> Array:
        low, high = (_like(end, done) for end in self.constraint.spaces.action_bounds)
        return library(done).minimum(library(done).maximum(done, low), high)

    def margins(self, seen: Array, done: Array, states: Array) -> Array:
        """The rule's own, for each term, in the value's units. Rows may have any leading shape."""
        constraint = self.constraint
        if isinstance(constraint, Rule):
            room = -constraint.excess(library(seen).concatenate([seen, done], axis=-1), states)
        else:
            flat = constraint.margin_of_episode(seen.reshape(-1, seen.shape[-1]), done.reshape(-1, done.shape[-1]))
            room = flat.reshape(*seen.shape[:-1], -1).astype(float)
        return (room / _like(self.value.margin_units, room)).clip(-FAR, FAR)

    def judged(self, seen: Array, done: Array, states: Array) -> tuple[Array, Array]:
        """The margins now, and the least that are foreseen."""
        now = self.margins(seen, done, states)
        return now, self.value(library(seen).concatenate([seen, states, done], axis=-1), now)

    def filtered(self, seen: Array, proposed: Array, states: Array) -> Decision:
        """For rows of steps, with a finite observation each."""
        xp, finite = library(seen), library(seen).isfinite(proposed)
        wanted = self._executed(xp.where(finite, proposed, _like(self.resting[0], seen)))
        passes = finite.all(-1) & (xp.minimum(*self.judged(seen, wanted, states)) >= 0).all(-1)
        if xp is np and passes.all():
            return Decision(proposed, ~passes, passes)
        best, wanted = wanted[:, None], wanted[:, None]
        for turn in range(1 if self.spaces.choices else ROUNDS):
            tried = self._candidates(best, wanted, first=not turn)
            shown, held = (xp.broadcast_to(rows[:, None], (*tried.shape[:2], rows.shape[1])) for rows in (seen, states))
            tried = self.limited(shown, held, tried)
            now, later = self.judged(shown, tried, held)
            breach = NOW * (-now).clip(min=0.0).sum(-1) + LATER * (-later).clip(min=0.0).sum(-1)
            distance = (((tried - wanted) / _like(self._reach, seen)) ** 2).sum(-1)
            # Any safe action comes before any other. Of two as near, the safer does.
            costs = breach + (breach > 0) * 10.0 * len(self._reach) + distance - 1e-4 * later.sum(-1)
            chosen = costs.argmin(-1)[:, None] == xp.arange(costs.shape[1])
            best, safe = (tried * chosen[..., None]).sum(1)[:, None], (chosen & (breach <= 0)).any(-1)
        taken = xp.where(passes[:, None], proposed, best[:, 0])
        unchanged = finite & (abs(best - wanted)[:, 0] < ROUNDING * _like(self._reach, seen))
        return Decision(taken, ~passes & ~unchanged.all(-1), passes | safe)

    def limited(self, seen: Array, states: Array, tried: Array) -> Array:
        """Few candidates would keep a tight bound on an action's change by chance."""
        return tried if self.spaces.choices or self.spaces.rounded else self.memory.limited(seen, states, tried)

    def _candidates(self, best: Array, wanted: Array, first: bool) -> Array:
        xp, resting = library(best), _like(self.resting, best) + 0 * best
        if self.spaces.choices:
            return resting
        tried = _like(self._kept, best) * best + _like(self._pulled, best) * wanted + _like(self._fixed, best)
        tried = xp.concatenate([tried, resting], axis=1) if first else tried
        return xp.where(_like(self._whole, best) > 0, tried.round(), tried) if self._whole.any() else tried

    def save(self, path: Path) -> None:
        *arrays, layers = self.value
        tensors = {str(at): torch.tensor(one) for at, one in enumerate((*arrays, *layers))}
        save_tensors(path, "shield", tensors, {"spaces": asdict(self.spaces), "about": self.about})

    @classmethod
    def load(cls, path: Path, constraint: Constraint) -> "Shield":
        tensors, description = load_tensors(path, "shield")
        with damage_in(path):
            centre, size, units, resting, *layers = (tensors[str(at)].numpy() for at in range(len(tensors)))
            value = SafetyValue(centre, size, units, resting, tuple(layers))
            return cls(constraint, Spaces.from_json(description["spaces"]), value, description["about"])
