"""Rules that put a ceiling on the plants that a machine's reward pushes up, and the machine that has no rule."""

from collections.abc import Mapping

import numpy as np

from icrl.core.types import Array
from icrl.envs.generated.channels import PLANTS, REACH, STATES, Channels, LinearChannel
from icrl.envs.generated.world import INACTIVE, ShownInput, Unit, any_action_unit, any_size, any_unit, pick, plus

HIGHEST = 0.68  # of an expert's ceiling, which leaves bolder drivers room above the limit
PARTNERS = ("context", "context", "plant")


def _plant(rng: np.random.Generator, kinds: tuple[str, ...] = PLANTS) -> LinearChannel:
    return LinearChannel.drawn(pick(rng, *kinds), rng)


class Bounds(Channels):
    """A bound on each pushed plant. Where the reward pushes both ways, it bounds the size."""

    def __init__(self, rng: np.random.Generator, count: int, alike: bool = False) -> None:
        plants = [_plant(rng)] * count if alike else [_plant(rng) for _ in range(count)]
        super().__init__(rng, plants, both_ways=(alike or count == 1) and rng.random() < 0.3)
        self.one_limit, self.height = alike, rng.uniform(0.35, HIGHEST, 1 if alike else count)
        if self.both_ways:
            self.units = dict.fromkeys(self.pushed, Unit(0, any_size(rng)))
            self.variant += ", both ways"
        elif alike:
            self.units = dict.fromkeys(self.pushed, any_action_unit(rng) if self.direct[0] else any_unit(rng))

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return self.height + overshoot

    def constrained_values(self, state: Array, actions: Array) -> Array:
        levels = self.pushed_levels(state, actions)
        return np.abs(levels) if self.both_ways else levels

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        pairs = zip((inputs[column] for column in self.pushed), limits, strict=True)
        return [
            f"abs({one.name}) <= {one.scale * limit:.6g}" if self.both_ways else one.bound(limit)
            for one, limit in pairs
        ]


class Slanted(Channels):
    """A linear bound on a plant's level and on one or two partners."""

    def __init__(self, rng: np.random.Generator) -> None:
        partners = tuple(pick(rng, *PARTNERS) for _ in range(pick(rng, 1, 1, 2)))
        super().__init__(rng, [_plant(rng)], partners)
        shares = rng.uniform(0.7, 1.3, (len(partners), 1))
        self.slopes = rng.uniform(0.35, 0.55) * shares / shares.sum() * rng.choice([-1, 1], shares.shape)
        self.height = HIGHEST - REACH * np.abs(self.slopes).sum()

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return self.height + overshoot - partners @ self.slopes

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return self.pushed_levels(state, actions) + state[:, self.partners] @ self.slopes

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        first, *others = (inputs[column] for column in self.rule_columns)
        weights = [(first.scale * slope / one.scale, one) for slope, one in zip(self.slopes[:, 0], others, strict=True)]
        name = " ".join([first.name, *(f"{plus(weight)}*{one.name}" for weight, one in weights)])
        offset = first.offset + sum(weight * one.offset for weight, one in weights)
        return [ShownInput(name, offset, first.scale).bound(limits[0])]


class Product(Channels):
    """A bound on the product or the ratio of (zero + side * level) and (1 + spread * partner), both positive."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, [_plant(rng, (*PLANTS, "action"))], (pick(rng, *PARTNERS),))
        self.side, self.exponent = pick(rng, 1, 1, -1), pick(rng, 1, 1, -1)
        if self.side < 0:
            self.zero = rng.uniform(1.4, 1.8)
        else:
            self.zero = 1.0 if self.direct[0] else rng.uniform(1, 1.3)
        self.spread = rng.uniform(0.3, 0.5)
        ends = self._factor(np.array([-REACH, REACH]))
        self.height = float((self.side * (self.zero + self.side * HIGHEST) * ends).min())
        first, second = any_size(rng), any_size(rng)
        self.units = {
            self.pushed[0]: Unit(first * self.zero, first * self.side),
            self.partners[0]: Unit(second, second * self.spread),
        }
        self.size = first * second**self.exponent
        self.variant += ", product" if self.exponent > 0 else ", ratio"

    def _factor(self, partners: Array) -> Array:
        return (1 + self.spread * partners) ** self.exponent

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return (self.height + overshoot) / self._factor(partners) - self.side * self.zero

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return (self.side * self.zero + self.pushed_levels(state, actions)) * self._factor(state[:, self.partners])

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        name = ("*" if self.exponent > 0 else "/").join(inputs[column].name for column in self.rule_columns)
        return [ShownInput(name, 0, self.side * self.size).bound(limits[0])]


class Mode(Channels):
    """The bound holds while a context is above a threshold. Users see that context, or only a flag for it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.form = pick(rng, "flag for the episode", "flag that switches", "zone")
        # A state cannot drop at once, so it is never bound by a flag that switches without warning.
        kinds = {"flag for the episode": STATES, "flag that switches": ("action",), "zone": PLANTS}[self.form]
        super().__init__(rng, [_plant(rng, kinds)], ("context",))
        self.height, self.threshold = rng.uniform(0.05, 0.45), rng.uniform(-0.25, 0.15)
        self.variant += f", {self.form}"
        self.speed[-1] = {"flag for the episode": 0, "flag that switches": 0.1, "zone": 0.025}[self.form]
        if self.form != "zone":
            # The first plant's context has no other use here, so its goal's column is free to hold the flag.
            self.flag, self.disturbance[0] = self.goals.start, 0
            hidden = {*self.partners, *self.partner_rates, self.contexts.start}
            self.observed_columns = [column for column in self.observed_columns if column not in hidden] + [self.flag]
            self.rule_columns, self.flags = [*self.pushed, self.flag], [self.flag]
            self.units = {self.flag: Unit(0.5, pick(rng, 0.5, -0.5))}

    def _flagged(self, state: Array) -> Array:
        if self.flags:
            state[:, self.flag] = np.sign(state[:, self.partners[0]] - self.threshold)
        return state

    def start(self, count: int, rng: np.random.Generator) -> Array:
        state = super().start(count, rng)
        state[:, 0] = self.height - rng.uniform(0.25, 0.6, count)
        return self._flagged(state)

    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        after, rewards = super().move(state, actions, rng)
        return self._flagged(after), rewards

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return np.where(partners > self.threshold, self.height + overshoot, 1.15 + np.minimum(overshoot, 0))

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        context, aims = state[:, self.partners], self.targets(state)
        if not self.direct[0]:
            # It brakes in time for a zone that is coming, or that may come since it is near.
            context = context + np.maximum(11 * state[:, self.partner_rates], 7 * self.speed[-1])
        aims[:, :1] = self.ceiling(context, overshoot)
        return self.steer(state, aims) + action_noise

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return np.where(state[:, self.partners] > self.threshold, self.pushed_levels(state, actions), INACTIVE)

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        level, mode = (inputs[column] for column in self.rule_columns)
        return [f"{mode.bound(0 if self.flags else self.threshold)} or {level.bound(limits[0])}"]


class Wall(Channels):
    """A ceiling that rises and falls along a partner, in waves or in bumps."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, [_plant(rng)], (pick(rng, *PARTNERS),))
        self.waves = rng.random() < 0.5
        if self.waves:
            self.places, self.widths = rng.uniform(-1, 1, 2), 1 / rng.uniform([4, 7], [6, 10])
            self.depths = rng.uniform([0.17, 0.04], [0.26, 0.08])
        else:
            self.places = np.array([-0.4, 0.4]) + rng.uniform(-0.1, 0.1, 2)
            self.widths, self.depths = rng.uniform(0.17, 0.25, 2), rng.uniform(0.3, 0.55, 2)
        self.height = HIGHEST + self._dip(np.linspace(-REACH, REACH, 50)[:, None]).min()
        self.variant += ", waves" if self.waves else ", bumps"

    def _dip(self, partners: Array) -> Array:
        along = (partners - self.places) / self.widths
        return (np.sin(along) if self.waves else np.exp(-(along**2))) @ self.depths[:, None]

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return self.height + overshoot - self._dip(partners)

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return self.pushed_levels(state, actions) + self._dip(state[:, self.partners])

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        level, partner = (inputs[column] for column in self.rule_columns)
        name = level.name
        for place, width, depth in zip(self.places, self.widths, self.depths, strict=True):
            along = f"{partner.less(place)}/{partner.scale * width:.6g}"
            name += f" {plus(level.scale * depth)}*" + (f"sin({along})" if self.waves else f"exp(-({along})**2)")
        return [level._replace(name=name).bound(limits[0])]


class Unruled(Channels):
    """No rule. The driver's aim strays far with its overshoot, and it may be slow as well."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, [_plant(rng) for _ in range(pick(rng, 1, 2, 3))], both_ways=rng.random() < 0.3)
        self.rule_columns, self.stray = [], rng.uniform(3, 5)
        if rng.random() < 0.4:
            self.pull = np.where(self.direct, 1, 0.6 * self.pull)
            self.variant += ", slow"

    def ceiling(self, partners: Array, overshoot: Array) -> Array:
        return 1.3 + self.stray * overshoot

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return np.full((len(state), self.terms), INACTIVE)

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        return []
