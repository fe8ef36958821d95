"""The one module that maps names to parts."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from icrl.agents.acceleration import repays_cuda
from icrl.agents.agent import Agent
from icrl.agents.budgeted import BudgetedPPO
from icrl.agents.critics import ChanceCritic, CostCritic, Critic
from icrl.agents.dlpo import QuantileCritic
from icrl.agents.exact import ExactAgent
from icrl.agents.fixed_weight import FixedWeightPPO
from icrl.agents.neural_policy import NeuralPolicy, feature_size
from icrl.agents.policy import Policy
from icrl.agents.ppo import PPO, IdleReward
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.agents.table_policy import TablePolicy
from icrl.constraints.classifiers import B2CL, GACL
from icrl.constraints.constraint import Constraint
from icrl.constraints.irc import IRC
from icrl.constraints.meicrl import MEICRL
from icrl.constraints.model import ConstraintModel
from icrl.constraints.rules.rule import Rule
from icrl.constraints.uaicrl import UAICRL
from icrl.constraints.vicrl import VICRL
from icrl.core.errors import InputError, InputWarning, require, unknown
from icrl.core.memory import Memory
from icrl.core.model_files import load_module
from icrl.core.spaces import Spaces
from icrl.core.types import Task
from icrl.envs.own.sources import imported
from icrl.runs import folder
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.resolve import changed
from icrl.settings.schema import ConstraintSettings, PPOSettings, Settings
from icrl.training.loop import no_cost, true_cost
from icrl.training.pace import default_threads

MODELS: dict[str, type[ConstraintModel]] = {model.kind: model for model in (MEICRL, VICRL, UAICRL, IRC, B2CL, GACL)}
GIVEN_COSTS = {"true": true_cost, "none": no_cost}
STREAMS = ("training", "inference", "networks", "scoring", "demonstrations", "audit", "shield")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Streams that share nothing, between purposes or between neighbouring seeds."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS.index(purpose),)))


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


def model_class(name: str) -> type[ConstraintModel]:
    """A built-in model, or a user's as `module:Class`."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        if name.lower() not in MODELS:
            raise InputError(f"{unknown('model', name, MODELS)} For your own, write module:Class.")
        return MODELS[name.lower()]
    found = getattr(imported(module), attribute, None)
    if not (isinstance(found, type) and issubclass(found, ConstraintModel)) or found.loss is ConstraintModel.loss:
        raise InputError(f"'{name}' is not a subclass of icrl.ConstraintModel with a `loss`. Name one that is.")
    return type(attribute, (found,), {"kind": name})  # so that its files name it as it was found


def read_constraint(path: Path, may_import: bool = True) -> Constraint:
    """From a run folder or its constraint file. Only a user's model that has its own network needs its module."""
    if (path / folder.POLICY).exists() and not (path / folder.CONSTRAINT).exists():
        if (path / folder.SUMMARY).exists() and folder.read_summary(path).get("constraint_inputs") is None:
            raise InputError(
                f"{path}: this run is a baseline and learned no constraint. Train with --method rule-search."
            )
        raise InputError(f"{path / folder.CONSTRAINT}: is missing. Copy the whole run folder.")

    def build(spaces: Spaces, about: dict[str, Any]) -> Constraint:
        if about["model"] == Rule.kind:
            rule = Rule(spaces)
            rule.description = about
            return rule
        module = str(about["model"]).rpartition(":")[0]
        settings = ConstraintSettings(**about["settings"])
        if module and module not in sys.modules:
            if folder.holds_module(file.parent, module):
                raise InputError(f"{file}: names the module '{module}' beside it, which is not run. Move it elsewhere.")
            if about.get("like") in (*MODELS, "plain"):
                like = MODELS.get(about["like"], ConstraintModel)
                return type("Stored", (like,), {"kind": about["model"]})(spaces, settings)
            if not may_import:
                raise InputError(f"{file}: needs the module '{module}', which is not run unless you ask.")
        return model_class(about["model"])(spaces, settings)

    file = path / folder.CONSTRAINT if path.is_dir() else path
    return load_module(file, "constraint", build)


def read_policy(path: Path) -> Policy:
    """From a run folder or its policy file."""
    folder.check_has_agent(path)

    def build(spaces: Spaces, about: dict[str, Any]) -> Policy:
        if "memory" in about:
            memory = Memory.from_json(about.pop("memory"), spaces.symbols)
            return RememberingPolicy(build(memory.added_to(spaces), about), memory, spaces)
        if "settings" not in about:
            return TablePolicy(spaces)
        return NeuralPolicy(spaces, PPOSettings(**about["settings"]), about.get("bounded", False))

    return load_module(path / folder.POLICY if path.is_dir() else path, "policy", build)


def cost_count(task: Task, method: catalog.Method) -> int:
    return task.cost_count if method.cost == "true" else 1


def build_agent(spaces: Spaces, cost_count: int, settings: Settings, idle_reward: IdleReward | None = None) -> PPO:
    sizes, ppo = (feature_size(spaces, settings.ppo), cost_count), settings.ppo
    critic: CostCritic
    if settings.agent == "dlpo":
        critic = QuantileCritic(*sizes, settings.dlpo, ppo.cost_gae_lambda)
    else:
        critic = (Critic if settings.violation_rate is None else ChanceCritic)(*sizes, ppo, ppo.cost_gae_lambda)
    kind = FixedWeightPPO if pays_penalty(settings) else BudgetedPPO if settings.enforcement == "multiplier" else PPO
    return kind(spaces, critic, cost_count, settings, idle_reward)


def new_agent(task: Task, cost_count: int, settings: Settings) -> Agent:
    fixed_weight = pays_penalty(settings)
    if settings.agent == "exact" and task.dynamics is not None:
        return ExactAgent(task.spaces, task.dynamics(task), settings, fixed_weight, cost_count)
    if settings.agent == "sb3-ppo":
        from icrl.agents.sb3.ppo import SB3PPO

        return SB3PPO(task.spaces, cost_count, settings, fixed_weight)
    if settings.agent == "sb3-sac":
        from icrl.agents.sb3.sac import SB3SAC

        return SB3SAC(task.spaces, cost_count, settings, fixed_weight)
    return build_agent(task.spaces, cost_count, settings, task.idle_reward if settings.ppo.idle_baseline else None)


def check_agent(task: Task, method: catalog.Method, settings: Settings) -> None:
    if method.fixed_weight and settings.agent == "dlpo":
        raise InputError(f"method '{settings.method}' pays a fixed penalty and has no cost critic. Leave out --agent.")
    if settings.enforcement == "penalty" and settings.agent == "dlpo":
        raise InputError("a fixed penalty has no cost critic, and DLPO is one. Use --agent ppo-lag.")
    if (settings.enforcement, settings.agent, settings.multiplier.budget_unit) == ("multiplier", "dlpo", "step"):
        raise InputError(
            "DLPO bounds the risk of a whole episode. Set multiplier.budget_unit to episode or discounted."
        )
    if settings.violation_rate is not None and settings.agent not in ("ppo-lag", "dlpo"):
        raise InputError(f"agent '{settings.agent}' cannot aim for a violation rate. Use --agent ppo-lag.")
    if settings.agent == "exact" and task.dynamics is None:
        raise InputError(f"agent 'exact' plans on a grid, and '{settings.task}' is none. Leave out --agent.")
    if settings.physics == "warp":
        if task.on_warp is None or settings.agent not in ("ppo-lag", "dlpo"):
            raise InputError(
                "MuJoCo Warp steps the built-in robots or a MujocoTask, for ppo-lag and dlpo. Set physics=mujoco."
            )
        require("mujoco_warp", "warp")
    if settings.agent.startswith("sb3"):
        require("stable_baselines3", "sb3")
    if settings.agent == "sb3-sac" and task.spaces.choices:
        raise InputError(f"SAC needs continuous actions, and those of '{settings.task}' are discrete. Use sb3-ppo.")
    if not task.has_functions and settings.ppo.idle_baseline:
        raise InputError("'ppo.idle_baseline' needs a task's reward function, and an environment has none to give.")
    if task.opaque is not None and task.opaque.copies not in (0, settings.ppo.envs):
        raise InputError(
            f"the environment runs as {task.opaque.copies} at once, as `icrl check` says. Leave out 'ppo.envs'."
        )


def on_this_machine(settings: Settings) -> Settings:
    return changed(settings, {"device": _device(settings), "threads": settings.threads or default_threads()})


def _device(settings: Settings) -> str:
    if settings.device == "auto" and torch.cuda.is_available() and repays_cuda(settings):
        return "cuda"
    if settings.device == "auto":
        why = "the run is too small to gain from a GPU" if torch.cuda.is_available() else "torch finds no GPU"
        slow = f" MuJoCo Warp is very slow there, and the run has {settings.steps:,} steps." * (
            settings.physics == "warp"
        )
        warnings.warn(f"Device 'auto' takes the CPU, since {why}.{slow}", InputWarning, stacklevel=2)
        return "cpu"
    if (settings.device, settings.physics) == ("cpu", "warp"):
        warnings.warn("MuJoCo Warp is very slow on the CPU. Give --device cuda.", InputWarning, stacklevel=2)
    if settings.device == "cuda" and not torch.cuda.is_available():
        fix = "It is a CPU build: run `make install TORCH=cuda`"
        if build := torch.version.cuda:
            driver = "R580" if int(build.partition(".")[0]) >= 13 else "R525"
            fix = f"It is built for CUDA {build}: check that `nvidia-smi` shows a GPU, with driver {driver} or later"
        raise InputError(
            f"device 'cuda' needs a GPU, and torch {torch.__version__} finds none. {fix}, or use --device cpu."
        )
    return settings.device
