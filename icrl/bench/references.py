"""What training is timed against. Each gives environment steps a second."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import mujoco
import numpy as np
import torch

from icrl.core.errors import InputError
from icrl.core.types import RandomAgent
from icrl.envs.physics import RobotSimulator
from icrl.runs.experiment import Experiment
from icrl.settings.schema import Settings

SB3_DEFAULTS: dict[str, Any] = {"n_steps": 2048}


class Physics:
    """An experiment's robots under random actions, on MuJoCo, with its threads."""

    def __init__(self, experiment: Experiment) -> None:
        settings = experiment.settings
        simulator = experiment.task.simulate(settings.ppo.envs, np.random.default_rng(0), settings.threads or 1)
        if not isinstance(simulator, RobotSimulator):
            raise InputError(
                f"task '{settings.task}' has no physics to compare with. Choose a MuJoCo task, or your own."
            )
        self.simulator = simulator

    def rate(self, steps: int, bare: bool = True) -> float:
        """Return the steps a second.

        Unless `bare`, observations, rewards, costs and noise are timed with the physics.
        """
        simulator, seconds, calls = self.simulator, 0.0, max(1, steps // self.simulator.size)
        agent, observations = RandomAgent(simulator.task.spaces), simulator.reset(np.ones(simulator.size, bool))
        for _ in range(calls):
            simulator.controls[:] = actions = simulator.task.spaces.executed(agent.sample(observations, simulator.rng))
            started = time.perf_counter()
            if bare:
                simulator.batch.step(nstep=simulator.robot.frame_skip)
            else:
                simulator.step(actions)
            seconds += time.perf_counter() - started
            if simulator.robot.has_fallen:
                observations = simulator.reset(simulator.robot.has_fallen(simulator.observe()))
        return calls * simulator.size / seconds


def sb3_rate(
    make: Callable[[], Any], settings: Settings, steps: int, torch_threads: int, our_sizes: bool, forked: bool = False
) -> float:
    """Return the steps a second of Stable-Baselines3's plain PPO, with our batches and networks or at its defaults."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

    ppo = settings.ppo
    with _without_mujoco_warnings():
        batch: Any = partial(SubprocVecEnv, start_method="fork") if forked else DummyVecEnv
        envs = VecNormalize(batch([make] * (ppo.envs if our_sizes else 1)))
    network = {"net_arch": list(ppo.hidden), "activation_fn": torch.nn.ReLU}
    sizes = {"n_steps": ppo.rollout_steps, "batch_size": ppo.minibatch, "n_epochs": ppo.epochs}
    options: dict[str, Any] = sizes | {"policy_kwargs": network} if our_sizes else SB3_DEFAULTS
    model = PPO("MlpPolicy", envs, **options, device=settings.device, seed=0)
    before = torch.get_num_threads()
    torch.set_num_threads(torch_threads)
    try:
        started = time.perf_counter()
        model.learn(steps if our_sizes else model.n_steps)
        return model.num_timesteps / (time.perf_counter() - started)
    finally:
        torch.set_num_threads(before)
        envs.close()


@contextmanager
def _without_mujoco_warnings() -> Iterator[None]:
    """Silence MuJoCo. Gymnasium's Cheetah prints a warning, and writes it to a file, once for each copy."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
