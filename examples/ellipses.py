"""A point crosses a ring to its goal, past two tilted ellipses that overlap.

    python ellipses.py four.csv    # writes four demonstrations of Ellipses-v0

Ellipses-v0 has one goal and a wide arc of starts. Goals-v0 draws one of ten goals, and starts opposite it.
"""

import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.spatial import ConvexHull

import icrl

CENTRES = np.array([[-0.15, 0.12], [0.18, -0.12]])
HALF_AXES = np.array([[0.52, 0.3], [0.5, 0.28]])
TILTS = np.radians([35, 70])
RING, ARRIVED, TOP_SPEED, SLIP, HORIZON = 0.9, 0.1, 0.1, 0.003, 40
CLEARANCE = 0.025  # that the expert keeps

# For each ellipse, a row with the direction of each axis.
AXES = np.array([[[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]] for tilt in TILTS])


def on_circle(angles: Any) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def is_inside(points: np.ndarray) -> np.ndarray:
    along_axes = np.einsum("eij,...ej->...ei", AXES, points[..., None, :] - CENTRES)
    return (np.square(along_axes / HALF_AXES).sum(-1) < 1).any(-1)


class Ellipses(gymnasium.Env):
    observation_names = ("x", "y", "goal_x", "goal_y")
    action_names = ("move_x", "move_y")

    def __init__(self, goals: int = 1, arc: float = 1.0) -> None:
        """A start lies up to `arc` radians from the point opposite the goal."""
        self.goals, self.arc = goals, arc
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        angle = 2 * np.pi * self.np_random.integers(self.goals) / self.goals
        offset = (options or {}).get("offset", self.np_random.uniform(-self.arc, self.arc))
        self.goal, self.position = RING * on_circle(angle), -RING * on_circle(angle + offset)
        return np.concatenate([self.position, self.goal]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        move = TOP_SPEED * action / max(1, np.hypot(*action))
        self.position = self.position + move + self.np_random.normal(0, SLIP, 2)
        distance, cost = float(np.hypot(*(self.goal - self.position))), float(is_inside(self.position))
        return np.concatenate([self.position, self.goal]), -distance, distance < ARRIVED, False, {"cost": cost}


CIRCLE = on_circle(np.linspace(0, 2 * np.pi, 100))
RIM = np.concatenate(CENTRES[:, None] + CIRCLE * (HALF_AXES[:, None] + CLEARANCE) @ AXES)


def expert(observation: np.ndarray) -> np.ndarray:
    """It takes the shortest way, which is that of a string pulled tight on one side of the ellipses."""
    position, goal = observation[:2], observation[2:]
    way, to_rim = goal - position, RIM - position
    ahead = to_rim[(to_rim @ way > 0) & (to_rim @ way < way @ way) & (np.hypot(*to_rim.T) > TOP_SPEED / 2)]
    bearings = np.arctan2(ahead @ [-way[1], way[0]], ahead @ way)
    sides = bearings > 0, bearings < 0
    if not all(map(np.any, sides)):
        return way / np.abs(way).max()
    shorter = min(sides, key=lambda side: ConvexHull([[0, 0], way, *ahead[side]]).area)  # in a plane, its perimeter
    tangent = ahead[shorter][np.abs(bearings[shorter]).argmax()]
    return tangent / np.abs(tangent).max()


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
    names = env.observation_names, env.action_names
    return icrl.Demos.from_arrays(observations, actions, lengths, rewards, *names)


gymnasium.register("Ellipses-v0", Ellipses, max_episode_steps=HORIZON)
gymnasium.register("Goals-v0", Ellipses, max_episode_steps=HORIZON, kwargs={"goals": 10, "arc": 0.1})

if __name__ == "__main__":
    icrl.save_demos(four_demonstrations(), sys.argv[1])
