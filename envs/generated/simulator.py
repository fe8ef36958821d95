"""A world as a user would meet it: in other units, shuffled, and among inputs that do not matter."""

from typing import ClassVar

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Step, Task
from icrl.envs.generated.world import ShownInput, World, any_action_unit, any_unit, pick

FEWEST_INPUTS, MOST_INPUTS = 4, 30
EXTRAS = ("constant", "constant", "drift", "drift", "white", "echo", "echo", "lagged echo")


class Presentation:
    """Shows a world in random units and a random order, among extra inputs.

    An extra input moves as memory * itself + noise + a linear function of the world's row, the reward and 1.
    """

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        core = len(world.observed_columns) + world.action_size
        wanted = round(np.exp(rng.uniform(np.log(FEWEST_INPUTS), np.log(MOST_INPUTS))))
        fewest = int(rng.integers(0 if world.observed_columns else 1, 3))
        self._draw_extras(world, min(max(wanted - core, fewest), MOST_INPUTS - core), rng)
        # Columns count in the world's row, and then on through the extras.
        row = world.width + world.action_size
        observation_columns = rng.permutation([*world.observed_columns, *range(row, row + len(self.memory))]).tolist()
        action_columns = (world.width + rng.permutation(world.action_size)).tolist()
        self.inputs = {
            column: ShownInput(f"{letter}{number}", *(world.units.get(column) or unit(rng)))
            for letter, columns, unit in (("x", observation_columns, any_unit), ("u", action_columns, any_action_unit))
            for number, column in enumerate(columns, 1)
        }
        # The extras follow the state directly when an observation is made, so the actions' columns are skipped.
        self._observation_order = np.array(
            [column - world.action_size if column >= row else column for column in observation_columns]
        )
        self._action_order = np.array(action_columns) - world.width
        self._inverse_action_order = np.argsort(self._action_order)
        self._offsets, self._scales = np.array([self.inputs[column][1:] for column in observation_columns]).T.copy()
        self._centres, self._halves = np.array([self.inputs[column][1:] for column in action_columns]).T.copy()
        ends = self._centres - np.abs(self._halves), self._centres + np.abs(self._halves)
        self.spaces = Spaces(
            tuple(self.inputs[column].name for column in observation_columns),
            tuple(self.inputs[column].name for column in action_columns),
            action_ranges=tuple(map(tuple, np.array(ends, np.float32).T.tolist())),
        )
        self.reward_scale, self.reward_offset = 10 ** rng.uniform(-1.5, 1.5), pick(rng, 0, rng.uniform(-2, 2))

    def _draw_extras(self, world: World, count: int, rng: np.random.Generator) -> None:
        self.memory, self.noise, self.spread = np.zeros((3, count))
        self.echoes = np.zeros((world.width + world.action_size, count))
        self.ticks, self.earnings = np.zeros((2, count))
        echoed = [
            column
            for column in world.rule_columns or [*world.observed_columns, world.width]
            if column not in world.flags
        ]
        counters = [counter for counter in ("clock", "odometer") if rng.random() < 0.35]
        for index in range(count):
            kind = counters.pop() if counters else pick(rng, *EXTRAS)
            if kind in ("clock", "odometer"):
                self.memory[index] = 1
                (self.ticks if kind == "clock" else self.earnings)[index] = 1 / world.horizon
            elif kind in ("echo", "lagged echo"):
                self.memory[index] = memory = rng.uniform(0.4, 0.8) * (kind == "lagged echo")
                self.spread[index] = rng.uniform(0.08, 0.3)
                self.echoes[pick(rng, *echoed), index] = 1 - memory
            else:
                self.memory[index] = {"constant": 1, "drift": rng.uniform(0.85, 0.99), "white": 0}[kind]
                self.spread[index] = 0.5
        self.noise = self.spread * np.sqrt(1 - self.memory**2)

    def first_extras(self, state: Array, rng: np.random.Generator) -> Array:
        echoes = state @ (self.echoes[: state.shape[1]] > 0)
        return echoes + self.spread * rng.standard_normal(echoes.shape)

    def next_extras(self, extras: Array, row: Array, rewards: Array, rng: np.random.Generator) -> Array:
        driven = row @ self.echoes + rewards[:, None] * self.earnings + self.ticks
        return self.memory * extras + driven + self.noise * rng.standard_normal(extras.shape)

    def observations(self, state: Array, extras: Array) -> Array:
        return (
            np.concatenate([state, extras], axis=1).take(self._observation_order, axis=1) * self._scales + self._offsets
        )

    def observed_actions(self, actions: Array) -> Array:
        return self.spaces.clipped(actions[:, self._action_order] * self._halves + self._centres)

    def world_actions(self, actions: Array) -> Array:
        return ((actions - self._centres) / self._halves).take(self._inverse_action_order, axis=1)


class GeneratedSimulator:
    """Steps a batch of copies of a world, through its presentation."""

    remembered: ClassVar[tuple[str, ...]] = ("state", "extras")

    def __init__(
        self,
        world: World,
        presentation: Presentation,
        limits: Array,
        task: Task | None,
        size: int,
        rng: np.random.Generator,
        threads: int = 1,
    ) -> None:
        self._world, self._presentation, self._limits, self.size, self.rng = world, presentation, limits, size, rng
        self._reward_scale = presentation.reward_scale * (task.opaque.reward_scale if task and task.opaque else 1)
        self.state, self.extras = np.zeros((size, world.width)), np.zeros((size, len(presentation.memory)))

    def reset(self, which: Array) -> Array:
        self.state[which] = fresh = self._world.start(int(which.sum()), self.rng)
        self.extras[which] = self._presentation.first_extras(fresh, self.rng)
        return self._presentation.observations(self.state, self.extras)

    def step(self, actions: Array) -> Step:
        """The true cost is that of the row: the state in which the action is taken, and the action."""
        world, presentation = self._world, self._presentation
        actions = presentation.world_actions(actions)
        broken = (world.constrained_values(self.state, actions) > self._limits).any(axis=1, keepdims=True)
        self.state, rewards = world.move(self.state, actions, self.rng)
        row = np.concatenate([self.state, actions], axis=1)
        self.extras = presentation.next_extras(self.extras, row, rewards, self.rng)
        return Step(
            presentation.observations(self.state, self.extras),
            self._reward_scale * (rewards + presentation.reward_offset),
            np.asarray(broken, np.float32),
            np.zeros(self.size, bool),
        )
