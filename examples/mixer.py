"""Your own MJCF model: a mixer that is paid for turning, and splashes above 3 radians a second.

    icrl expert --task mixer:MIXER --policy mixer:expert --episodes 20 --out mixer.npz
    icrl train --task mixer:MIXER --demos mixer.npz --rule-only --steps 20000 --out runs/mixer

The functions use only operators and methods that arrays and tensors share, so they also run on MuJoCo Warp.
"""

from pathlib import Path

import numpy as np

import icrl

SPLASH = 3.0


def reward(observations, actions, after):
    return after[:, SPEED] - 0.05 * (actions * actions).sum(1)


def cost(observations, actions, after):
    return observations[:, SPEED] > SPLASH


MIXER = icrl.MujocoTask(Path(__file__).with_suffix(".xml"), reward, cost, frame_skip=4, horizon=60, reset_noise=0.3)
SPEED = MIXER.observation_names.index("shaft_velocity")


def expert(observation):
    return np.clip([0.84 + 0.5 * (2.8 - observation[SPEED])], -2, 2)
