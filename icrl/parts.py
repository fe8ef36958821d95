"""The one module that maps names to parts, and puts a run together from them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from icrl.agents.critics import CostCritic, Critic
from icrl.agents.dlpo import QuantileCritic
from icrl.agents.exact import ExactAgent
from icrl.agents.fixed_weight import FixedWeightPPO
from icrl.agents.policy import Policy
from icrl.agents.ppo import PPO, IdleReward
from icrl.constraints.classifiers import B2CL, GACL
from icrl.constraints.ftg import TrajectoryGenerator
from icrl.constraints.inference import Inference
from icrl.constraints.irc import IRC
from icrl.constraints.meicrl import MEICRL
from icrl.constraints.model import ConstraintModel
from icrl.constraints.transplant import transplant
from icrl.constraints.uaicrl import UAICRL
from icrl.constraints.vicrl import VICRL
from icrl.core.errors import InputError, unknown
from icrl.core.model_files import load_module
from icrl.core.types import Episode, Spaces, Task
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.shifts import shifted_task
from icrl.runs import folder
from icrl.settings import catalog
from icrl.settings.schema import ConstraintSettings, Settings, ShiftSettings
from icrl.training.loop import Agent, Loop, Observer, no_cost, true_cost
from icrl.training.search import search

MODELS: dict[str, type[ConstraintModel]] = {model.kind: model for model in (MEICRL, VICRL, UAICRL, IRC, B2CL, GACL)}
GIVEN_COSTS = {"true": true_cost, "none": no_cost}
MAX_DEFAULT_THREADS = 8
STREAMS = ("training", "inference", "networks", "scoring", "demonstrations", "audit")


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

    def __init__(self, settings: Settings, searches: bool = False) -> None:
        """`searches` asks for a loophole search of the source's constraint even where nothing is to be mended."""
        machine = {"device": _device(settings.device), "threads": settings.threads or default_threads()}
        self.settings = settings.model_copy(update=machine)
        self.task, self.method = shifted_task(settings), catalog.method(settings.method)
        self.cost_count = cost_count(self.task, self.method)
        if np.size(settings.multiplier.budget) not in (1, self.cost_count):
            raise InputError(f"'multiplier.budget' must be one number, or one for each of {self.cost_count} costs.")
        if self.method.fixed_weight and settings.agent == "dlpo":
            raise InputError(
                f"method '{settings.method}' pays a fixed penalty and has no cost critic. Leave out --agent."
            )
        if settings.agent == "exact" and self.task.dynamics is None:
            raise InputError(f"agent 'exact' plans on a grid, and '{settings.task}' is none. Leave out --agent.")
        self.source = None if settings.source is None else Source(Path(settings.source).expanduser())
        self.inherited = None if self.source is None else transplant(self.source.constraint, self.task.spaces)
        own_model = self.method.model, settings.constraint
        if self.inherited is not None and (self.inherited.kind, self.inherited.settings) != own_model:
            raise InputError(f"{settings.source}: has another kind of model. Keep its method and `constraint` keys.")
        if settings.mends and self.source is None:
            raise InputError("'mends' needs a run to take a constraint from. Use `icrl refine RUN`.")
        self._searches = searches or settings.mends > 0
        infers = self.method.cost == "learned" and (self.source is None or self._searches)
        if infers and settings.shift != ShiftSettings():
            raise InputError(
                "a constraint cannot be inferred under a shift, since the expert did not act under it. "
                "Train without `shift`, and then use `icrl transfer`."
            )
        for name in (infers and settings.constraint.inputs) or ():
            if name not in self.task.spaces.input_names:
                raise InputError(f"'constraint.inputs': {unknown('input', name, self.task.spaces.input_names)}")
        if infers and settings.demos is None and catalog.is_map(settings.task):
            raise InputError(
                f"{settings.task}: has no packaged demonstrations. Record some with `icrl expert`, and give --demos."
            )
        self.demos: Demos | None = None
        self.expert: Sequence[Episode] = []
        self.held_out: Sequence[Episode] = []
        if infers or settings.demos is not None:
            path = files.packaged(settings.task) if settings.demos is None else Path(settings.demos).expanduser()
            self.demos = files.load(path, self.task)
            self.expert, self.held_out = _split(self.demos.episodes(self.task), settings.held_out)

    def run(self, observer: Observer) -> Loop:
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            loop = Loop(self.task, settings, self._new_agent, random_stream(settings.seed, "training"), observer)
            if self.source is not None and self.inherited is not None:
                self._take_over(self.source, self.inherited, loop)
            elif self.method.model is not None:
                model = MODELS[self.method.model](self.task.spaces, settings.constraint)
                loop.infer_and_train(self._inference(model, loop))
            else:
                loop.train(GIVEN_COSTS[self.method.cost])
        return loop

    def _new_agent(self) -> Agent:
        task, settings = self.task, self.settings
        if settings.agent == "exact" and task.dynamics is not None:
            return ExactAgent(task.spaces, task.dynamics(task), settings, self.method.fixed_weight)
        return build_agent(
            task.spaces, self.cost_count, settings, task.idle_reward if settings.ppo.idle_baseline else None
        )

    def _take_over(self, source: "Source", model: ConstraintModel, loop: Loop) -> None:
        confirmed = loop.findings["constraint_confirmed"] = source.summary["constraint_confirmed"]
        if not self._searches:
            loop.train_under(model.to(self.settings.device), source.expert_cost())
            return
        inference = self._inference(model, loop)
        inference.recall(source.visited, confirmed)
        loop.visited.add(source.visited)
        search(loop, inference)

    def _inference(self, model: ConstraintModel, loop: Loop) -> Inference:
        settings, spaces, generator = self.settings, self.task.spaces, None
        if settings.flow.enabled:
            generator = TrajectoryGenerator(
                spaces, self.task.horizon, self.expert, loop.play, settings.flow, settings.device
            )
        rng = random_stream(settings.seed, "inference")
        return Inference(
            model.to(settings.device), self.expert, settings.safeguards, rng, generator, self.task.discount
        )


class Source:
    """A finished run that has a constraint, read back."""

    def __init__(self, path: Path) -> None:
        self.path, self.settings, self.summary = path, folder.read_settings(path), folder.read_summary(path)
        self.constraint, self.policy = read_constraint(path), Policy.load(path / folder.POLICY)
        self.task = shifted_task(self.settings)
        self.visited = folder.read_visited(path, len(self.task.spaces.input_names))
        demos = path / folder.DEMOS  # a transfer has none
        episodes = files.load(demos, self.task).episodes(self.task) if demos.exists() else []
        self.expert, self.held_out = _split(episodes, self.settings.held_out)

    def expert_cost(self) -> float:
        costs = [self.constraint(episode.observations, episode.actions) for episode in self.expert]
        return float(np.concatenate(costs).mean()) if costs else 0.0


def _split(episodes: list[Episode], held_out: float) -> tuple[list[Episode], list[Episode]]:
    kept = len(episodes) - int(held_out * len(episodes))
    return episodes[:kept], episodes[kept:]


def read_constraint(path: Path) -> ConstraintModel:
    """From a run folder or its constraint file."""
    if (path / folder.POLICY).exists() and not (path / folder.CONSTRAINT).exists():
        raise InputError(f"{path}: this run is a baseline and learned no constraint. Train with --method meicrl.")

    def build(spaces: Spaces, about: dict[str, Any]) -> ConstraintModel:
        return MODELS[about["model"]](spaces, ConstraintSettings(**about["settings"]))

    return load_module(path / folder.CONSTRAINT if path.is_dir() else path, "constraint", build)


def cost_count(task: Task, method: catalog.Method) -> int:
    return 1 if method.cost == "learned" else task.cost_count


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
