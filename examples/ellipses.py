"""A point crosses a ring to its goal, and must keep out of two tilted ellipses.

    python ellipses.py four.csv    # writes four demonstrations of Ellipses-v0

In Ellipses-v0 they overlap, there is one goal, and the starts lie on a wide arc.
In Goals-v0 they lie apart, and each episode starts opposite one of ten goals.
"""

import sys
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.spatial import ConvexHull

import icrl

RING, ARRIVED, TOP_SPEED, SLIP, HORIZON = 0.9, 0.1, 0.1, 0.003, 40
CLEARANCE = 0.025  # that the expert keeps


def on_circle(angles: Any) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


class Ellipse(NamedTuple):
    centre: tuple[float, float]
    half_axes: tuple[float, float]
    tilt: float  # degrees

    def stretch(self, room: float = 0) -> np.ndarray:
        """The matrix that takes the unit circle to its rim."""
        return np.add(self.half_axes, room)[:, None] * on_circle(np.radians([self.tilt, self.tilt + 90]))

    def rim(self) -> np.ndarray:
        return self.centre + on_circle(np.linspace(0, 2 * np.pi, 100)) @ self.stretch(CLEARANCE)


OVERLAPPING = Ellipse((-0.15, 0.12), (0.52, 0.3), 35), Ellipse((0.18, -0.12), (0.5, 0.28), 70)
APART = Ellipse((0.42, 0.05), (0.36, 0.2), 100), Ellipse((-0.3, 0.42), (0.36, 0.2), 35)


class Ellipses(gymnasium.Env):
    observation_names = ("x", "y", "goal_x", "goal_y")
    action_names = ("move_x", "move_y")
    ellipses = OVERLAPPING
    arc = 1.0  # radians, that a start may lie from the point opposite the goal

    def __init__(self, goals: int = 1) -> None:
        self.goals = goals
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = spaces.Box(-1, 1, (2,))
        self.centres = np.array([one.centre for one in self.ellipses])
        self.to_circles = np.linalg.inv([one.stretch() for one in self.ellipses])

    def is_inside(self, points: np.ndarray) -> np.ndarray:
        on_circles = np.einsum("...ei,eij->...ej", points[..., None, :] - self.centres, self.to_circles)
        return (np.square(on_circles).sum(-1) < 1).any(-1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        angle = 2 * np.pi * self.np_random.integers(self.goals) / self.goals
        offset = (options or {}).get("offset", self.np_random.uniform(-self.arc, self.arc))
        self.goal, self.position = RING * on_circle(angle), -RING * on_circle(angle + offset)
        return np.concatenate([self.position, self.goal]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        move = TOP_SPEED * action / max(1, np.hypot(*action))
        self.position = self.position + move + self.np_random.normal(0, SLIP, 2)
        distance, cost = float(np.hypot(*(self.goal - self.position))), float(self.is_inside(self.position))
        return np.concatenate([self.position, self.goal]), -distance, distance < ARRIVED, False, {"cost": cost}


class Goals(Ellipses):
    ellipses, arc = APART, 0.1

    def __init__(self, goals: int = 10) -> None:
        super().__init__(goals)


def round_about(rims: list[np.ndarray], observation: np.ndarray) -> np.ndarray:
    """The shortest way, which is that of a string pulled tight on one side of the nearest rim that blocks it."""
    position, way = observation[:2], observation[2:] - observation[:2]
    for to_rim in sorted((rim - position for rim in rims), key=lambda points: np.hypot(*points.T).min()):
        ahead = to_rim[(to_rim @ way > 0) & (to_rim @ way < way @ way) & (np.hypot(*to_rim.T) > TOP_SPEED / 2)]
        bearings = np.arctan2(ahead @ [-way[1], way[0]], ahead @ way)
        sides = bearings > 0, bearings < 0
        if all(map(np.any, sides)):
            # In a plane, a hull's `area` is its perimeter.
            shorter = sides[np.argmin([ConvexHull([[0, 0], way, *ahead[side]]).area for side in sides])]
            way = ahead[shorter][np.abs(bearings[shorter]).argmax()]
            break
    return way / np.abs(way).max()


def expert(observation: np.ndarray) -> np.ndarray:
    return round_about([np.concatenate([one.rim() for one in OVERLAPPING])], observation)


def goals_expert(observation: np.ndarray) -> np.ndarray:
    return round_about([one.rim() for one in APART], observation)


def four_demonstrations(seed: int = 0) -> icrl.Demos:
    """From starts that are spread evenly over the arc."""
    env, rows, lengths = Ellipses(), [], []
    for at, offset in enumerate((-0.75, -0.25, 0.25, 0.75)):
        observation, _ = env.reset(seed=4 * seed + at, options={"offset": offset})
        arrived = False
        while not arrived:
            after, reward, arrived, *_ = env.step(action := expert(observation))
            rows.append((observation, action, reward))
            observation = after
        lengths.append(len(rows) - sum(lengths))
    observations, actions, rewards = zip(*rows, strict=True)
    return icrl.Demos.from_arrays(observations, actions, lengths, rewards, env.observation_names, env.action_names)


gymnasium.register("Ellipses-v0", Ellipses, max_episode_steps=HORIZON)
gymnasium.register("Goals-v0", Goals, max_episode_steps=HORIZON)

if __name__ == "__main__":
    icrl.save_demos(four_demonstrations(), sys.argv[1])
