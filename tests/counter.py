"""An environment whose every number can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """It counts from 0 to 3 or 5. Each step pays minus the new count, and only the last has a cost."""

    def __init__(self, spoil=lambda result: result):
        self.observation_space, self.action_space = spaces.Box(0, 5, (2,)), spaces.Box(10, 30, (1,))
        self.spoil = spoil

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.end = 0, self.np_random.choice([3, 5])
        return np.float32([self.count, self.end]), {}

    def step(self, action):
        assert self.count < self.end and self.action_space.contains(action)
        self.count += 1
        over = bool(self.count == self.end)
        return self.spoil((np.float32([self.count, self.end]), -float(self.count), over, False, {"cost": float(over)}))


def counter_with(**attributes):
    env = Counter()
    vars(env).update(attributes)
    return env
