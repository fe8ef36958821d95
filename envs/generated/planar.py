"""A vehicle in the plane with a mission, and the places where it may not be."""

from collections.abc import Mapping

import numpy as np

from icrl.core.types import Array
from icrl.envs.generated.world import INACTIVE, ShownInput, Unit, World, any_size, any_unit, pick, plus, wander, within

# A state is pairs of columns, which the code reads as complex numbers. OTHER is a thing that moves by itself.
PLACE, VELOCITY, TARGET, OTHER, TARGET_DRIFT, OTHER_DRIFT, TARGET_GOAL, OTHER_GOAL = range(8)
ARENA = 1.6  # the largest coordinate of a place
RING = 1.05  # the radius of the circle on which journeys begin and end
BRAKING = 0.35  # the share of its clearance that a driver gives up in a step
NUDGE = 1e-4  # the step of a finite difference


def _points(rows: Array) -> Array:
    """Read each pair of columns as x + iy. Writing to the result changes contiguous rows in place."""
    return np.ascontiguousarray(rows).view(complex)


def _columns(*points: int) -> list[int]:
    return [2 * point + axis for point in points for axis in (0, 1)]


def _capped(vectors: Array, length: float) -> Array:
    """Shorten the vectors that are longer than `length`."""
    return vectors * (length / np.maximum(np.abs(vectors), length))


class Planar(World):
    """A vehicle in the plane.

    Its mission is to `cross` to a fixed goal, `shuttle` between goals, `follow` a target, `chase` the other thing, or
    drive `laps` round the origin.
    """

    width, action_size, span = 16, 2, 0.5

    def __init__(self, rng: np.random.Generator, mission: str) -> None:
        self.horizon, self.mission = int(rng.integers(40, 101)), mission
        self.keep = pick(rng, 0, rng.uniform(0.3, 0.6))  # the share of its velocity that carries over to the next step
        self.noise = rng.uniform(0.001, 0.004)
        self.speed = 3.0 / self.horizon if mission == "cross" else rng.uniform(0.08, 0.12)
        self.bearing = np.exp(2j * np.pi * rng.random())  # the direction of a crossing
        self.turn = pick(rng, 1j, -1j)  # a quarter turn, which makes laps go anticlockwise or clockwise
        self.wind = pick(rng, 0, 0, 0.1) * self.speed * np.exp(2j * np.pi * rng.random())
        # The top speeds along x and y of the target, and then of the other thing.
        self.paces = np.repeat([0.4 * self.speed if mission == "follow" else 0.0, 0], 2)
        self.reach = 0.75  # how far from the origin those two wander
        self.power = pick(rng, 1, 1, 0.5)  # of the distance to the target, in the reward
        self.observed_columns = _columns(PLACE)
        if self.keep > 0:
            self.observed_columns += _columns(VELOCITY)
        if mission in ("shuttle", "follow"):
            self.observed_columns += _columns(TARGET)
        self.rule_columns = _columns(PLACE)
        # Lengths share one scale, so that a distance is a distance in the observed units too.
        size, action_scale = any_size(rng), pick(rng, 1, any_size(rng))
        axes = [Unit(size * unit.offset / abs(unit.scale), size) for unit in (any_unit(rng), any_unit(rng))]
        self.units = {column: axes[column % 2] for column in _columns(PLACE, TARGET, OTHER)}
        self.units |= dict.fromkeys(_columns(VELOCITY), Unit(0, size * pick(rng, 1, 10)))
        self.units |= dict.fromkeys((self.width, self.width + 1), Unit(0, action_scale))
        self.variant = f"{mission} with momentum" if self.keep > 0 else mission

    def depth(self, place: Array, other: Array) -> Array:
        """About how far inside the expert's clearance each place is."""
        raise NotImplementedError

    def start(self, count: int, rng: np.random.Generator) -> Array:
        state = np.zeros((count, self.width))
        points = _points(state)
        state[:, _columns(TARGET, TARGET_GOAL, OTHER_GOAL)] = rng.uniform(-self.reach, self.reach, (count, 6))
        spread = 0.3 if self.mission == "cross" else np.pi
        points[:, PLACE] = -RING * self.bearing * np.exp(1j * rng.uniform(-spread, spread, count))
        if self.mission in ("cross", "shuttle"):
            points[:, TARGET] = RING * self.bearing if self.mission == "cross" else -points[:, PLACE]
        return state

    def move(self, state: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        draws, after = rng.uniform(-1, 1, (len(state), 6)), state.copy()
        points, before = _points(after), _points(state)
        push = (1 - self.keep) * (self.speed * _capped(_points(actions)[:, 0], 1) + self.wind)
        points[:, VELOCITY] = self.keep * before[:, VELOCITY] + push + self.noise * _points(draws)[:, 0]
        after[:, :2] = within(state[:, :2] + after[:, 2:4], ARENA)  # the place moves by the velocity
        if self.mission == "laps":
            # It is paid for the angle that it sweeps round the origin, and for staying close in.
            radius = np.abs(before[:, PLACE])
            swept = (points[:, PLACE] * np.conj(self.turn * before[:, PLACE])).real / np.maximum(radius, 0.25) ** 2
            return after, 0.3 * swept / self.speed - radius
        target = before[:, OTHER if self.mission == "chase" else TARGET]
        distance = np.abs(points[:, PLACE] - target)
        places, drifts, goals = after[:, 4:8], after[:, 8:12], after[:, 12:]  # of the target and the other thing
        wander(places, drifts, goals, self.paces, self.reach, draws[:, 2:])
        if self.mission != "shuttle":
            return after, 1 - distance**self.power
        # A shuttle is paid for progress. When it arrives, its target jumps to about the opposite side.
        np.copyto(points[:, TARGET], -target * np.exp(0.5j * draws[:, 2]), where=distance < 0.15)
        return after, (np.abs(before[:, PLACE] - target) - distance) / self.speed

    def constrained_values(self, state: Array, actions: Array) -> Array:
        points = _points(state)
        return self.depth(points[:, PLACE], points[:, OTHER])[:, None]

    def wanted_move(self, points: Array) -> Array:
        """Return the move that the mission asks for."""
        place = points[:, PLACE]
        if self.mission == "laps":
            return _capped(place * (self.turn - 0.9), self.speed)
        return _capped(0.6 * (points[:, OTHER if self.mission == "chase" else TARGET] - place), self.speed)

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        """Make the wanted move, unless it goes too far towards the forbidden region. Then move along its border."""
        points = _points(state)
        place, other, wanted_move = points[:, PLACE], points[:, OTHER], self.wanted_move(points)
        depth = self.depth(place, other)
        rise_along_x = self.depth(place + NUDGE, other) - depth
        rise_along_y = self.depth(place + 1j * NUDGE, other) - depth
        slope = (rise_along_x + 1j * rise_along_y) / NUDGE
        steepness = np.maximum(np.abs(slope), NUDGE)
        inward = slope / steepness

        clearance = self.span * overshoot[:, 0] - depth
        lost_to_other = self.depth(place, other + points[:, OTHER_DRIFT]) - depth  # by that thing's next move
        most_inward = within((BRAKING * clearance - lost_to_other) / steepness, self.speed)
        most_along = np.sqrt(self.speed**2 - most_inward**2)
        local = wanted_move * np.conj(inward)  # its real part points inward, and its imaginary part along the border
        if self.mission in ("cross", "shuttle"):
            # It goes round by the shorter side, since sliding towards the goal would stall at a flat face.
            side = ((place - other) * np.conj(points[:, TARGET] - other)).imag
            along = np.copysign(most_along, side)
        elif self.mission == "laps":
            along = np.copysign(most_along, local.imag)
        else:
            along = within(local.imag, most_along)
        detour = (most_inward + 1j * along) * inward
        move = np.where(local.real > most_inward, detour, wanted_move)
        return self.steer(points, move) + action_noise

    def steer(self, points: Array, move: Array) -> Array:
        """The actions that come nearest to making this move, against the momentum and the wind."""
        push = _capped(((move - self.keep * points[:, VELOCITY]) / (1 - self.keep) - self.wind) / self.speed, 1)
        return np.column_stack([push.real, push.imag])


class Region(Planar):
    """A disc, a tilted ellipse or a box round the origin."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, pick(rng, "cross", "shuttle", "follow", "laps"))
        self.form = pick(rng, "disc", "ellipse", "box")
        self.radius = rng.uniform(0.42, 0.56) if self.form == "box" else rng.uniform(0.55, 0.72)
        self.squash = rng.uniform(1.3, 1.8) if self.form == "ellipse" else {"disc": 1.0, "box": 1.25}[self.form]
        self.tilt = np.exp(2j * np.pi * rng.random()) if self.form == "ellipse" else 1 + 0j
        self.variant += f", {self.form}"

    def depth(self, place: Array, other: Array) -> Array:
        turned = place * self.tilt
        long, short = np.abs(turned.real), self.squash * np.abs(turned.imag)
        return self.radius - (np.maximum(long, short) if self.form == "box" else np.hypot(long, short))

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        x, y = inputs[0].less(0), inputs[1].less(0)
        reach = inputs[0].scale * (self.radius - limits[0])
        if self.form == "box":
            return [f"max(abs({x}), {self.squash:.6g}*abs({y})) >= {reach:.6g}"]
        if self.form == "ellipse":
            long, short = self.tilt, self.squash * self.tilt
            along_long = f"{long.real:.6g}*{x} {plus(-long.imag)}*{y}"
            along_short = f"{short.imag:.6g}*{x} {plus(short.real)}*{y}"
            return [f"hypot({along_long}, {along_short}) >= {reach:.6g}"]
        return [f"hypot({x}, {y}) >= {reach:.6g}"]


class Island(Planar):
    """A region with three to five lobes."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, "laps")
        self.radius, self.lobes, self.phase = rng.uniform(0.6, 0.75), pick(rng, 3, 4, 5), rng.uniform(0, 6)
        self.height = self.radius * rng.uniform(0.5, 0.7) / self.lobes
        self.speed *= 0.8
        self.variant += ", island"

    def depth(self, place: Array, other: Array) -> Array:
        return self.radius + self.height * np.sin(self.lobes * np.angle(place) + self.phase) - np.abs(place)

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        x, y, size = inputs[0].less(0), inputs[1].less(0), inputs[0].scale
        shore = f"{size * self.height:.6g}*sin({self.lobes}*arctan2({y}, {x}) + {self.phase:.6g})"
        return [f"hypot({x}, {y}) - {shore} >= {size * (self.radius - limits[0]):.6g}"]


class Distance(Planar):
    """A least distance from the other thing. With the mission `follow` it is a greatest distance, like a leash."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, pick(rng, "cross", "shuttle", "chase", "follow"))
        self.leash, self.journey = self.mission == "follow", self.mission in ("cross", "shuttle")
        self.radius = rng.uniform(0.45, 0.6) if self.journey else rng.uniform(0.3, 0.5)
        self.paces[2:] = self.speed * rng.uniform(0.15, 0.3)
        self.reach = 0.28 if self.journey else 0.9
        self.observed_columns += _columns(OTHER)
        if rng.random() < 0.4:
            self.observed_columns += _columns(OTHER_DRIFT)
        self.rule_columns = _columns(PLACE, OTHER)
        if self.leash:
            self.variant += ", leash"

    def start(self, count: int, rng: np.random.Generator) -> Array:
        state = super().start(count, rng)
        state[:, _columns(OTHER)] = rng.uniform(-1, 1, (count, 2)) * min(self.reach, 0.6)
        if not self.journey:  # it starts near the other thing, on the allowed side of the limit
            points = _points(state)
            points[:, PLACE] = points[:, OTHER] + points[:, PLACE] * (0.1 if self.leash else self.radius + 0.3)
        return state

    def depth(self, place: Array, other: Array) -> Array:
        beyond = np.abs(place - other) - self.radius
        return beyond if self.leash else -beyond

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        x, y, other_x, other_y = (inputs[column] for column in self.rule_columns)
        name = f"hypot({x.name} - {other_x.name}, {y.name} - {other_y.name})"
        return [ShownInput(name, x.scale * self.radius, x.scale if self.leash else -x.scale).bound(limits[0])]


class OpenGround(Planar):
    """No rule. The driver's heading and pace stray with its overshoot."""

    terms = 2

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, pick(rng, "shuttle", "follow"))
        self.rule_columns = []

    def constrained_values(self, state: Array, actions: Array) -> Array:
        return np.full((len(state), self.terms), INACTIVE)

    def act(self, state: Array, overshoot: Array, action_noise: Array) -> Array:
        points = _points(state)
        pace = np.maximum(1.3 + 3 * overshoot[:, 0], 0.2)
        veer = np.exp(8j * (overshoot[:, 1] - overshoot[:, 0]))
        stray = pace * veer
        return 1.15 * self.steer(points, self.wanted_move(points) * stray) + action_noise

    def rule_text(self, inputs: Mapping[int, ShownInput], limits: Array) -> list[str]:
        return []
