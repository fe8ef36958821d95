"""The one module that maps names to parts, and puts a run together from them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from icrl.agents.critics import CostCritic, Critic
from icrl.agents.dlpo import QuantileCritic
from icrl.agents.fixed_weight import FixedWeightPPO
from icrl.agents.ppo import PPO, IdleReward
from icrl.constraints.classifiers import B2CL, GACL
from icrl.constraints.ftg import TrajectoryGenerator
from icrl.constraints.inference import Inference
from icrl.constraints.irc import IRC
from icrl.constraints.meicrl import MEICRL
from icrl.constraints.model import ConstraintModel
from icrl.constraints.uaicrl import UAICRL
from icrl.constraints.vicrl import VICRL
from icrl.core.errors import InputError
from icrl.core.model_files import load_module
from icrl.core.types import Episode, Spaces
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.tasks import get_task
from icrl.settings import catalog
from icrl.settings.schema import ConstraintSettings, Settings
from icrl.training.loop import Loop, Observer, no_cost, true_cost

MODELS: dict[str, type[ConstraintModel]] = {model.kind: model for model in (MEICRL, VICRL, UAICRL, IRC, B2CL, GACL)}
GIVEN_COSTS = {"true": true_cost, "none": no_cost}
MAX_DEFAULT_THREADS = 8
STREAMS = ("training", "inference", "networks", "scoring", "demonstrations")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Streams that share nothing, between purposes or between neighbouring seeds."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS.index(purpose),)))


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_DEFAULT_THREADS)


@contextmanager
def one_math_thread() -> Iterator[None]:
    """Networks this small gain nothing from a second thread of torch or NumPy, and its spinning slows the physics."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


class Experiment:
    """Settings with everything that they name. Making one finds all bad input, and trains nothing."""

    def __init__(self, settings: Settings) -> None:
        machine = {"device": _device(settings.device), "threads": settings.threads or default_threads()}
        self.settings = settings.model_copy(update=machine)
        self.task, self.method = get_task(settings.task, settings.noise), catalog.method(settings.method)
        self.cost_count = 1 if self.method.cost == "learned" else self.task.cost_count
        if np.size(settings.multiplier.budget) not in (1, self.cost_count):
            raise InputError(f"'multiplier.budget' must be one number, or one for each of {self.cost_count} costs.")
        if self.method.fixed_weight and settings.agent == "dlpo":
            raise InputError(
                f"method '{settings.method}' pays a fixed penalty and has no cost critic. Leave out --agent."
            )
        self.demos: Demos | None = None
        self.expert: Sequence[Episode] = []
        self.held_out: Sequence[Episode] = []
        if self.method.cost == "learned" or settings.demos is not None:
            path = files.packaged(settings.task) if settings.demos is None else Path(settings.demos).expanduser()
            self.demos = files.load(path, self.task)
            episodes = self.demos.episodes(self.task)
            kept = len(episodes) - int(settings.held_out * len(episodes))
            self.expert, self.held_out = episodes[:kept], episodes[kept:]

    def run(self, observer: Observer) -> Loop:
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            idle_reward = self.task.idle_reward if settings.ppo.idle_baseline else None
            new_agent = partial(build_agent, self.task.spaces, self.cost_count, settings, idle_reward)
            loop = Loop(self.task, settings, new_agent, random_stream(settings.seed, "training"), observer)
            if self.method.model is None:
                loop.train(GIVEN_COSTS[self.method.cost])
            else:
                loop.infer_and_train(self._inference(MODELS[self.method.model], loop))
        return loop

    def _inference(self, kind: type[ConstraintModel], loop: Loop) -> Inference:
        settings, spaces, generator = self.settings, self.task.spaces, None
        model = kind(spaces, settings.constraint).to(settings.device)
        if settings.flow.enabled:
            generator = TrajectoryGenerator(
                spaces, self.task.horizon, self.expert, loop.play, settings.flow, settings.device
            )
        return Inference(model, self.expert, settings.safeguards, random_stream(settings.seed, "inference"), generator)


def read_constraint(path: Path) -> ConstraintModel:
    def build(spaces: Spaces, about: dict[str, Any]) -> ConstraintModel:
        return MODELS[about["model"]](spaces, ConstraintSettings(**about["settings"]))

    return load_module(path, "constraint", build)


def build_agent(spaces: Spaces, cost_count: int, settings: Settings, idle_reward: IdleReward | None = None) -> PPO:
    sizes, ppo = (spaces.observation_size, cost_count), settings.ppo
    critic: CostCritic
    if settings.agent == "dlpo":
        critic = QuantileCritic(*sizes, settings.dlpo, ppo.cost_gae_lambda)
    else:
        critic = Critic(*sizes, ppo, ppo.cost_gae_lambda)
    kind = FixedWeightPPO if catalog.method(settings.method).fixed_weight else PPO
    return kind(spaces, critic, cost_count, settings, idle_reward)


def _device(name: str) -> str:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"device 'cuda' needs a GPU, and torch {torch.__version__} finds none. "
            "Use --device cpu, or install the CUDA build with `make install TORCH=cuda` on a machine with a GPU."
        )
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"
