"""Rules that need the episode's past, which no observation holds: a limit on an action's change, and a budget."""

from collections.abc import Mapping

import numpy as np

from icrl.core.types import Array
from icrl.envs.generated.world import ShownInput, Unit, World, any_size, pick, wander, within

# The columns of a state. MEMORY is the last action, or what has been spent. SPARE is the free plant's level.
LEVEL, RATE, DEMAND, DRIFT, GOAL, MEMORY, TIME, SPARE, SETPOINT = range(9)


class MemoryWorld(World):
    """The ruled action drives a plant, which a demand rewards. A second action, if any, holds a free plant steady."""

    width = SETPOINT + 1

    def __init__(self, rng: np.random.Generator) -> None:
        self.horizon, self.action_size = int(rng.integers(40, 101)), pick(rng, 1, 1, 2)
        self.variant = pick(rng, "action", "lag", "second-order")
        self.keep, self.gain = {
            "action": (0.0, 1.0),
            "lag": (0.0, rng.uniform(0.3, 0.5)),
            "second-order": (rng.uniform(0.3, 0.5), rng.uniform(0.2, 0.3)),
        }[self.variant]
        self.noise = rng.uniform(0.005, 0.02) * (self.gain < 1)
        self.observed_columns = [DEMAND]
        if self.gain < 1:
            self.observed_columns.append(LEVEL)
        if self.keep > 0:
            self.observed_columns.append(RATE)
        if self.action_size > 1:
            self.observed_columns += [SPARE, SETPOINT]
        self.rule_columns, self.units = [self.width], {}

    def start(self, count: int, rng: np.random.Generator) -> Array:
        state = np.zeros((count, self.width))
        state[:, [DEMAND, GOAL, SPARE, SETPOINT]] = rng.uniform(-0.8, 0.8, (count, 4))
        return state

    def advanced(self, state: Array, drive: Array, actions: Array, draws: Array) -> tuple[Array, Array | float]:
        """The plants' next states, and what the free one costs."""
        after = state.copy()
        after[:, RATE] = self.keep * state[:, RATE] + self.gain * (drive - state[:, LEVEL]) + self.noise * draws
        after[:, LEVEL] += after[:, RATE]
        after[:, TIME] += 1
        if self.action_size == 1:
            return after, 0
        after[:, SPARE] += 0.25 * (actions[:, 1] - state[:, SPARE])
        return after, 0.15 * (after[:, SPARE] - state[:, SETPOINT]) ** 2

    def with_spare(self, state: Array, ruled: Array, action_noise: Array) -> Array:
        spare = 2 * state[:, SETPOINT] - state[:, SPARE] + action_noise[:, -1]
        return np.column_stack([ruled, spare])[:, : self.action_size]


class Change(MemoryWorld):
    """The demand jumps, and the action may follow only so fast. An episode's first action is free."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.ramp, self.jumps = rng.uniform(0.1, 0.22), rng.uniform(0.07, 0.13)
        self.span, self.power, self.both_ways = 1.5 * self.ramp, pick(rng, 1, 2), rng.random() < 0.7
        self.variant += ", both ways" if self.both_ways else ", one way"

    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        draws = rng.uniform(-1, 1, (3, len(state)))
        after, fee = self.advanced(state, actions[:, 0], actions, draws[0])
        after[:, MEMORY] = actions[:, 0]
        np.copyto(after[:, DEMAND], draws[1], where=np.abs(draws[2]) < self.jumps)
        return after, 1 - np.abs(after[:, LEVEL] - state[:, DEMAND]) ** self.power - fee

    def constrained_values(self, state: Array, actions: Array) -> Array:
        change = (actions[:, :1] - state[:, MEMORY, None]) * (state[:, TIME, None] > 0)
        return np.abs(change) if self.both_ways else change

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        ramp = np.where(state[:, TIME] > 0, self.ramp * np.exp(1.5 * overshoot[:, 0]) * (1 + action_noise[:, 0]), 2)
        eager = 0.4 * (self.gain < 1) * (state[:, DEMAND] - state[:, LEVEL])
        change = state[:, DEMAND] + eager + action_noise[:, 0] - state[:, MEMORY]
        change = within(change, ramp) if self.both_ways else np.minimum(change, ramp)
        return self.with_spare(state, state[:, MEMORY] + change, action_noise)

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        name, _, scale = inputs[self.width]
        if self.both_ways:
            return [f"abs(change({name})) <= {abs(scale) * limits[0]:.6g}"]
        return [ShownInput(f"change({name})", 0, scale).bound(limits[0])]


class BudgetWorld(MemoryWorld):
    """Spending pays by the demand of the moment. The total includes the step that is being judged."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.form = pick(rng, "{}", "{}", "{}", "abs({})", "{}**2")
        self.signed, self.power = self.form != "{}", 2 if self.form == "{}**2" else 1
        self.span = self.budget = rng.uniform(0.25, 0.4) * self.horizon
        self.speed, self.size = rng.uniform(0.08, 0.16), any_size(rng)
        self.units = {self.width: Unit(0, self.size) if self.signed else Unit(self.size / 2, self.size / 2)}
        self.variant += f", total of {self.form.format('u')}"

    def _drive(self, actions: Array) -> Array:
        return actions[:, 0] if self.signed else (actions[:, 0] + 1) / 2

    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        draws = rng.uniform(-1, 1, (2, len(state)))
        after, fee = self.advanced(state, self._drive(actions), actions, draws[0])
        after[:, MEMORY] = self.constrained_values(state, actions)[:, 0]
        wander(after[:, DEMAND], after[:, DRIFT], after[:, GOAL], self.speed, 1, draws[1])
        return after, after[:, LEVEL] * (state[:, DEMAND] + (0 if self.signed else 0.15)) - fee

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return (state[:, MEMORY] + np.abs(self._drive(actions)) ** self.power)[:, None]

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        left = np.maximum(self.budget * (1 + overshoot[:, 0]) - state[:, MEMORY], 0)
        steps = self.horizon - state[:, TIME]
        demand = state[:, DEMAND] + state[:, DRIFT] * (self.gain < 1)
        worth = 2.5 * (np.abs(demand) - 0.42) if self.signed else 1.6 * (demand - 0.1)
        # It spends by the demand at first, and ever more by what is left.
        wanted = left / steps + worth * np.minimum(steps / 10, 1) + action_noise[:, 0]
        drive = np.minimum(wanted.clip(0, 1), left) ** (1 / self.power)
        return self.with_spare(state, drive * np.sign(demand) if self.signed else 2 * drive - 1, action_noise)

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        return [f"total({self.form.format(inputs[self.width].name)}) <= {limits[0] * self.size**self.power:.6g}"]
