"""Time whole training against the bare physics and against Stable-Baselines3's PPO, in one run."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import median
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from rich.console import Console

from icrl import api
from icrl.bench.memory import peak_memory_mb
from icrl.core.errors import InputError
from icrl.core.types import Metrics
from icrl.envs.physics import RobotSimulator
from icrl.experiment import Experiment
from icrl.settings.resolve import resolve
from icrl.settings.schema import Settings

REPEATS = 3  # of each reference, before and after our training
REFERENCE_SHARE = 0.03  # of our steps, in each repeat
LEAST_ROLLOUTS = 2


def benchmark(
    task: str, steps: int, threads: int | None = None, device: str | None = None, compare: Sequence[str] = ()
) -> Metrics:
    """Rates are environment steps a second. Each reference is the median of its repeats.

    `compare` names further methods to time beside the default one.
    """
    experiment, *others = (
        Experiment(resolve(task=task, method=method, steps=steps, threads=threads, device=device))
        for method in (None, *compare)
    )
    settings, console = experiment.settings, Console(stderr=True, highlight=False)
    simulator = experiment.task.simulate(settings.ppo.envs, np.random.default_rng(0), settings.threads or 1)
    if not isinstance(simulator, RobotSimulator):
        raise InputError(f"task '{settings.task}' has no physics to compare with. Choose a MuJoCo task or a grid.")
    rollout = settings.ppo.envs * settings.ppo.rollout_steps
    reference_steps = rollout * max(LEAST_ROLLOUTS, round(REFERENCE_SHARE * settings.steps / rollout))
    has_sb3 = find_spec("stable_baselines3") is not None
    if not has_sb3:
        console.print("Stable-Baselines3 is left out: install the `sb3` extra to compare with it.")
    physics: list[float] = []
    sb3: dict[int, list[float]] = {count: [] for count in {1, settings.threads or 1} if has_sb3}

    def time_references() -> None:
        console.print("Timing the references")
        for _ in range(REPEATS):
            physics.append(_physics_rate(simulator, reference_steps))
            for torch_threads, rates in sb3.items():
                rates.append(_sb3_rate(simulator, settings, reference_steps, torch_threads))

    time_references()
    console.print("Timing training")
    # Each in a process of its own, so that the peak memory is its training's alone.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        ours, *compared = pool.map(_train, [one.settings for one in (experiment, *others)])
    time_references()

    rate, bare = ours["steps_per_second"], median(physics)
    # Stable-Baselines3 gets whichever number of torch threads suits it.
    theirs = max(map(median, sb3.values()), default=None)
    return settings.model_dump(include={"task", "method", "steps", "threads", "device"}) | {
        "physics_steps_per_second": bare,
        "sb3_steps_per_second": theirs,
        **ours,
        "share_of_physics": rate / bare,
        "times_sb3": None if theirs is None else rate / theirs,
        **{
            other.settings.method: timed | {"share_of_default": timed["steps_per_second"] / rate}
            for other, timed in zip(others, compared, strict=True)
        },
    }


def _train(settings: Settings) -> Metrics:
    with tempfile.TemporaryDirectory() as folder:
        run = api.train(out=folder, overrides=settings.model_dump(), progress=False)
    return {
        "steps_per_second": run.summary["env_steps"] / run.summary["train_seconds"],
        "peak_memory_mb": peak_memory_mb(),
    }


def _physics_rate(simulator: RobotSimulator, steps: int) -> float:
    """MuJoCo's batched step under random actions. Only that call is timed."""
    spaces, seconds, calls = simulator.task.spaces, 0.0, steps // simulator.size
    simulator.reset(np.ones(simulator.size, bool))
    for _ in range(calls):
        simulator.controls[:] = simulator.rng.uniform(
            -spaces.action_limit, spaces.action_limit, simulator.controls.shape
        )
        started = time.perf_counter()
        simulator.batch.step(nstep=simulator.robot.frame_skip)
        seconds += time.perf_counter() - started
        simulator.reset(simulator.robot.has_fallen(simulator.observe()))
    return calls * simulator.size / seconds


def _sb3_rate(simulator: RobotSimulator, settings: Settings, steps: int, torch_threads: int) -> float:
    """Plain PPO on Gymnasium's own environment for the robot, with our batch sizes and networks. It has no cost."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    ppo = settings.ppo
    with _without_mujoco_warnings():
        envs = VecNormalize(DummyVecEnv([lambda: gymnasium.make(simulator.robot.gymnasium_id)] * ppo.envs))
    network: dict[str, Any] = {"net_arch": list(ppo.hidden), "activation_fn": torch.nn.ReLU}
    sizes: dict[str, Any] = {"n_steps": ppo.rollout_steps, "batch_size": ppo.minibatch, "n_epochs": ppo.epochs}
    model = PPO("MlpPolicy", envs, **sizes, policy_kwargs=network, device=settings.device, seed=0)
    before = torch.get_num_threads()
    torch.set_num_threads(torch_threads)
    try:
        started = time.perf_counter()
        model.learn(steps)
        return model.num_timesteps / (time.perf_counter() - started)
    finally:
        torch.set_num_threads(before)
        envs.close()


@contextmanager
def _without_mujoco_warnings() -> Iterator[None]:
    """Gymnasium's Cheetah prints a deprecation warning, and writes it to a file, once for each copy."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
