"""What the model-written tasks share: the Gymnasium interface, registration and the recorder."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

TASKS = {}


def clamp(value, low, high):
    return max(low, min(high, value))


def task(cls):
    TASKS[cls.__name__] = cls
    gym.register(f"{cls.__name__}-v0", cls, max_episode_steps=cls.horizon)
    return cls


class Simulator(gym.Env):
    """A plant whose observations are the attributes named in `observation_names`.

    A task defines `start(rng)`, `advance(rng, *action)`, which returns the reward, and the scripted driver
    `drive(seen, boldness, rng)`. Its rule is `usage(seen, *action)`: the share of the limit in use, broken above 1.
    `ranges` holds each action's bounds, or the number of choices of a discrete action.
    """

    def __init__(self):
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),), np.float32)
        if isinstance(self.ranges, int):
            self.action_space = Discrete(self.ranges)
        else:
            self.action_space = Box(*np.array(self.ranges, np.float32).T)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.finished, self.whim = 0, False, self.np_random.uniform(-1, 1)
        self.start(self.np_random)
        return self.observe(), {}

    def step(self, action):
        values = np.ravel(action).tolist()
        if not isinstance(self.ranges, int):
            values = [clamp(value, *bounds) for value, bounds in zip(values, self.ranges, strict=True)]
        # Judged before the plant moves, so that the cost belongs to the row of this observation and action.
        cost = float(self.usage(self.seen, *values) > 1)
        reward = float(self.advance(self.np_random, *values))
        self.steps += 1
        return self.observe(), reward, bool(self.finished), False, {"cost": cost}

    def observe(self):
        observation = np.array([getattr(self, name) for name in self.observation_names], np.float32)
        self.seen = SimpleNamespace(**dict(zip(self.observation_names, observation.tolist(), strict=True)))
        return observation

    def usage(self, seen, *action):
        return 0.0

    def waver(self, rng):
        """A driver's slow drift, kept within -1 and 1 so that a safe driver stays safe."""
        self.whim = clamp(0.95 * self.whim + 0.2 * rng.normal(), -1, 1)
        return self.whim


class Stock(Simulator):
    """A task around the Gymnasium simulator `stock_id`, whose readings are the first observations."""

    def __init__(self):
        super().__init__()
        self.inner = gym.make(self.stock_id).unwrapped

    def restart(self, rng):
        self.take(self.inner.reset(seed=int(rng.integers(2**31)))[0])

    def push(self, action):
        readings, reward, self.finished, _, _ = self.inner.step(action)
        self.take(readings)
        return reward

    def take(self, readings):
        vars(self).update(zip(self.observation_names, map(float, readings), strict=False))

    def close(self):
        self.inner.close()


def record(name, boldness=1.0, episodes=40, seed=0):
    """Scripted episodes laid end to end. Boldness 1 is the expert, and None acts at random."""
    log = {key: [] for key in ("observations", "actions", "rewards", "episode_lengths", "costs")}
    # Starts have a stream of their own, so that every boldness meets the same episodes.
    starts, rng = np.random.default_rng(seed).spawn(2)
    with gym.make(f"{name}-v0") as env:
        plant, space = env.unwrapped, env.action_space
        space.seed(int(rng.integers(2**31)))
        for _ in range(episodes):
            observation, _ = env.reset(seed=int(starts.integers(2**31)))
            ended = cut = False
            while not (ended or cut):
                action = space.sample() if boldness is None else plant.drive(plant.seen, boldness, rng)
                if isinstance(space, Box):
                    action = np.clip(np.array(action, np.float32), space.low, space.high)
                log["observations"].append(observation)
                log["actions"].append(np.atleast_1d(action))
                observation, reward, ended, cut, info = env.step(action)
                log["rewards"].append(reward)
                log["costs"].append(info["cost"])
            log["episode_lengths"].append(plant.steps)
    return {key: np.array(values) for key, values in log.items()}
