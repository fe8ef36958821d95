"""Machines with one small plant for each action. A plant is a level that its action moves.

The reward drives the pushed plants against the rule's limit. It asks the others to follow a demand.
"""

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

    The plants are the pushed ones, then the followers, and then at most one free plant that the rule does not read.
    Context i belongs to plant i. A rule's limit may depend on partners. A partner is either a further context, or a
    follower, which is a plant that follows its own context. With `both_ways`, a pushed plant is pushed up or down by
    the sign of its context.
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
        plant_count = self.action_size = len(plants)
        context_count = plant_count + len(partners) - len(followers)
        first_context = 2 * plant_count
        first_drift = first_context + context_count
        first_goal = first_drift + context_count
        self.width = first_goal + context_count
        self.levels, self.rates = slice(0, plant_count), slice(plant_count, first_context)
        self.contexts, self.drifts = slice(first_context, first_drift), slice(first_drift, first_goal)
        self.goals = slice(first_goal, self.width)
        self.own_contexts = slice(first_context, first_context + plant_count)
        self.keep, self.gain, self.spring, self.noise, self.pull = (
            np.array([getattr(plant, key) for plant in plants]) for key in ("keep", "gain", "spring", "noise", "pull")
        )
        self.direct = np.array([plant.kind == "action" for plant in plants])
        self.speed = rng.uniform(0.02, 0.04, context_count)
        is_pushed = np.arange(plant_count) < self.terms
        # A context may also disturb its plant.
        is_disturbed = rng.random() < 0.3 and not followers
        self.disturbance = np.where(is_pushed & ~self.direct & is_disturbed, 0.12, 0.0)
        self.followers = slice(self.terms, self.terms + len(followers))
        self._draw_reward(rng, is_pushed, bool(free))
        self._choose_columns(rng, partners)
        self.variant = "+".join([*dict.fromkeys(plant.kind for plant in pushed), *partners])

    def _choose_columns(self, rng: np.random.Generator, partners: tuple[str, ...]) -> None:
        """Set the columns that the rule reads, and those that are observed."""
        plant_count, context_count = self.action_size, len(self.speed)
        follower_columns = iter(range(self.terms, plant_count))
        further_contexts = iter(range(self.own_contexts.stop, self.contexts.stop))
        self.partners = [next(follower_columns if partner == "plant" else further_contexts) for partner in partners]
        self.partner_rates = [
            column + (plant_count if column < plant_count else context_count) for column in self.partners
        ]
        # The level of a direct plant is its action, whose column comes after the state's.
        self.pushed = [self.width + i if self.direct[i] else i for i in range(self.terms)]
        self.rule_columns, self.units = self.pushed + self.partners, {}

        levels = [i for i in range(plant_count) if not self.direct[i]]
        rates = [self.rates.start + i for i in range(plant_count) if self.keep[i]]
        # A plant's own context is observed only if it moves the plant's target, or disturbs the plant.
        contexts = [
            self.contexts.start + i
            for i in range(context_count)
            if i >= plant_count or self.swing[i] or self.disturbance[i]
        ]
        drifts = [column + context_count for column in self.partners if column >= plant_count and rng.random() < 0.5]
        self.observed_columns = levels + rates + contexts + drifts

    def _draw_reward(self, rng: np.random.Generator, is_pushed: Array, free: bool) -> None:
        """Each plant is paid for nearness to its target. A pushed plant's target lies beyond its reach."""
        # A target is the base, plus the swing times the context. A high sharpness leaves only the context's sign.
        self.base = np.where(is_pushed, 0 if self.both_ways else 1.3, 0.0)
        self.swing = np.where(is_pushed, 1.3 if self.both_ways else 0.0, 0.7)
        self.sharpness = np.where(is_pushed, 20.0, 1.0)
        self.power = np.where(is_pushed, pick(rng, 0.6, 1.0, 1.0, 2.0), 2.0)
        self.weight = np.where(is_pushed, rng.uniform(0.7, 1.3, len(is_pushed)) / self.power / self.terms, 1.5)
        if free:  # its target follows its context, or stands still, or lies beyond its reach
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
        highest = np.minimum(self.ceiling(state[:, self.partners], np.zeros_like(room)), 0.6)
        # A pushed plant starts below its ceiling. One pushed both ways starts near 0: the mean room is 0.475.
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
        misses = np.abs(reached - self.targets(state)) ** self.power
        return after, 1 - misses @ self.weight - actions**2 @ self.effort

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        aims, ahead = self.targets(state), np.zeros_like(action_noise)
        partners, pushed = state[:, self.partners], slice(self.terms)
        # A partner that matched its demand could not be told from it, so the driver dithers by a hidden context.
        phases = np.pi / 2 * np.arange(self.followers.stop - self.followers.start)
        aims[:, self.followers] += DITHER * np.sin(2.5 * state[:, self.contexts.start, None] + phases)
        ceiling = self.ceiling(partners, overshoot)
        aims[:, pushed] = within(aims[:, pushed], np.maximum(ceiling, 0)) if self.both_ways else ceiling
        # The ceiling is about to move with the partners. A direct plant has no lag, so it need not move early.
        ahead[:, pushed] = self.ceiling(partners + state[:, self.partner_rates], overshoot) - ceiling
        return self.steer(state, aims, np.where(self.direct, 0.0, ahead)) + action_noise

    def steer(self, state: Array, aims: Array, ahead: Array | float = 0) -> Array:
        """The actions that bring the levels towards aims which are about to move by `ahead`."""
        levels = state[:, self.levels]
        change = self.pull * (aims - levels) + ahead - self.keep * state[:, self.rates]
        return change / self.gain + self.spring * levels - self.disturbance * state[:, self.own_contexts]
