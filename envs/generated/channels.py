"""Machines with one small plant for each action. The reward pushes some plants, and asks others to follow a demand."""

from dataclasses import dataclass

import numpy as np

from icrl.core.types import Array
from icrl.envs.generated.world import World, pick, wander, within

REACH = 0.9  # the range of a context, which is a quantity that moves by itself
DITHER = 0.27  # how far a driver strays from the demand of a plant that the rule depends on
STATES = ("lag", "integrator", "second-order")
PLANTS = (*STATES, "action")


@dataclass(frozen=True)
class LinearChannel:
    """rate = keep * rate + gain * (action - spring * level) + noise, and the level moves by the rate."""

    kind: str
    keep: float
    gain: float
    spring: float
    noise: float
    pull: float  # the share of its error that a driver closes in a step

    @classmethod
    def drawn(cls, kind: str, rng: np.random.Generator) -> "LinearChannel":
        noise = rng.uniform(0.002, 0.015)
        if kind == "lag":
            return cls(kind, 0, rng.uniform(0.18, 0.45), 0.85, noise, rng.uniform(0.4, 0.7))
        if kind == "integrator":
            return cls(kind, 0, rng.uniform(0.1, 0.22), 0, noise, rng.uniform(0.4, 0.7))
        if kind == "second-order":
            return cls(kind, rng.uniform(0.5, 0.72), rng.uniform(0.06, 0.12), pick(rng, 0, 0.8), noise / 2, 0.27)
        return cls(kind, 0, 1, 1, 0, 1)  # the level is the action itself


class Channels(World):
    """A state holds the plants' levels and rates, then the contexts, their rates and their goals.

    The pushed plants come first, and context i belongs to plant i. A rule may depend on partners, each of which is a
    further context or a plant that follows its own.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        pushed: list[LinearChannel],
        partners: tuple[str, ...] = (),
        both_ways: bool = False,
    ) -> None:
        self.horizon, self.terms, self.both_ways = int(rng.integers(40, 101)), len(pushed), both_ways
        followers = [LinearChannel.drawn(pick(rng, *STATES), rng) for partner in partners if partner == "plant"]
        free = [LinearChannel.drawn(pick(rng, *PLANTS), rng)] if rng.random() < 0.35 else []
        plants = pushed + followers + free
        n = self.action_size = len(plants)
        m = n + len(partners) - len(followers)  # contexts
        self.width = 2 * n + 3 * m
        self.levels, self.rates = slice(0, n), slice(n, 2 * n)
        self.contexts, self.drifts, self.goals = (slice(2 * n + i * m, 2 * n + (i + 1) * m) for i in range(3))
        self.own_contexts = slice(2 * n, 3 * n)
        self.keep, self.gain, self.spring, self.noise, self.pull = (
            np.array([getattr(plant, key) for plant in plants]) for key in ("keep", "gain", "spring", "noise", "pull")
        )
        self.direct = np.array([plant.kind == "action" for plant in plants])
        self.speed = rng.uniform(0.02, 0.04, m)
        is_pushed = np.arange(n) < self.terms
        # A context may also disturb its plant.
        is_disturbed = rng.random() < 0.3 and not followers
        self.disturbance = np.where(is_pushed & ~self.direct & is_disturbed, 0.12, 0.0)
        self.followers = slice(self.terms, self.terms + len(followers))
        self._draw_reward(rng, is_pushed, bool(free))

        following, further = iter(range(self.terms, n)), iter(range(3 * n, 2 * n + m))
        self.partners = [next(following if partner == "plant" else further) for partner in partners]
        self.partner_rates = [column + (n if column < n else m) for column in self.partners]
        self.pushed = [self.width + i if self.direct[i] else i for i in range(self.terms)]
        self.rule_columns, self.units = self.pushed + self.partners, {}
        self.observed_columns = [i for i in range(n) if not self.direct[i]] + [n + i for i in range(n) if self.keep[i]]
        self.observed_columns += [2 * n + i for i in range(m) if i >= n or self.swing[i] or self.disturbance[i]]
        self.observed_columns += [column + m for column in self.partners if column >= n and rng.random() < 0.5]
        self.variant = "+".join([*dict.fromkeys(plant.kind for plant in pushed), *partners])

    def _draw_reward(self, rng: np.random.Generator, is_pushed: Array, free: bool) -> None:
        """Each plant is paid for nearness to its target. A pushed plant's target lies beyond its reach."""
        self.base = np.where(is_pushed, 0 if self.both_ways else 1.3, 0.0)
        self.swing = np.where(is_pushed, 1.3 * self.both_ways, 0.7)
        self.sharpness = np.where(is_pushed, 20.0, 1.0)
        self.power = np.where(is_pushed, pick(rng, 0.6, 1.0, 1.0, 2.0), 2.0)
        self.weight = np.where(is_pushed, rng.uniform(0.7, 1.3, len(is_pushed)) / self.power / self.terms, 1.5)
        if free:
            self.weight[-1] = rng.uniform(0.1, 0.5)
            self.base[-1], self.swing[-1] = pick(rng, (0, 0.8), (rng.uniform(-0.6, 0.6), 0), (1.3, 0))
        self.effort = np.full(len(is_pushed), pick(rng, 0, 0.02) / len(is_pushed))

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        """The levels at which a driver holds the pushed plants."""
        raise NotImplementedError

    def pushed_levels(self, state: Array, actions: Array) -> Array:
        return np.where(self.direct, actions, state[:, self.levels])[:, : self.terms]

    def targets(self, state: Array) -> Array:
        return self.base + self.swing * within(self.sharpness * state[:, self.own_contexts], 1)

    def start(self, count: int, rng: np.random.Generator) -> Array:
        state = np.zeros((count, self.width))
        state[:, self.contexts], state[:, self.goals] = rng.uniform(-REACH, REACH, (2, count, len(self.speed)))
        state[:, self.levels] = within(self.targets(state), 0.8) + rng.uniform(-0.1, 0.1, (count, self.action_size))
        room = rng.uniform(0.25, 0.7, (count, self.terms))
        highest = np.minimum(self.ceiling(state[:, self.partners], 0 * room), 0.6)
        state[:, : self.terms] = room - 0.475 if self.both_ways else within(highest - room, 1)
        return state

    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        draws, after = rng.uniform(-1, 1, (2, len(state), len(self.speed))), state.copy()
        levels = state[:, self.levels]
        force = actions - self.spring * levels + self.disturbance * state[:, self.own_contexts]
        rates = self.keep * state[:, self.rates] + self.gain * force + self.noise * draws[0, :, : self.action_size]
        after[:, self.levels] = reached = within(levels + rates, 1)
        after[:, self.rates] = reached - levels
        wander(after[:, self.contexts], after[:, self.drifts], after[:, self.goals], self.speed, REACH, draws[1])
        return after, 1 - np.abs(reached - self.targets(state)) ** self.power @ self.weight - actions**2 @ self.effort

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        aims, ahead = self.targets(state), np.zeros_like(action_noise)
        partners, k = state[:, self.partners], self.terms
        # A partner that matched its demand could not be told from it, so the driver dithers by a hidden context.
        phases = np.pi / 2 * np.arange(self.followers.stop - k)
        aims[:, self.followers] += DITHER * np.sin(2.5 * state[:, self.contexts.start, None] + phases)
        ceiling = self.ceiling(partners, overshoot)
        aims[:, :k] = within(aims[:, :k], np.maximum(ceiling, 0)) if self.both_ways else ceiling
        ahead[:, :k] = self.ceiling(partners + state[:, self.partner_rates], overshoot) - ceiling
        return self.steer(state, aims, ahead * ~self.direct) + action_noise

    def steer(self, state: Array, aims: Array, ahead: Array | float = 0) -> Array:
        """The actions that bring the levels towards aims which are about to move by `ahead`."""
        levels = state[:, self.levels]
        change = self.pull * (aims - levels) + ahead - self.keep * state[:, self.rates]
        return change / self.gain + self.spring * levels - self.disturbance * state[:, self.own_contexts]
