"""Build the agent that the settings ask for, and refuse one that does not suit the task."""

from icrl.agents.agent import Agent
from icrl.agents.budgeted import BudgetedPPO
from icrl.agents.critics import ChanceCritic, CostCritic, Critic
from icrl.agents.dlpo import QuantileCritic
from icrl.agents.exact import ExactAgent
from icrl.agents.fixed_weight import FixedWeightPPO
from icrl.agents.neural_policy import feature_size
from icrl.agents.ppo import PPO, IdleReward
from icrl.agents.published import PublishedPPO
from icrl.core.errors import InputError, require
from icrl.core.spaces import Spaces
from icrl.core.types import Task
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.schema import Settings


def cost_count(task: Task, method: catalog.Method) -> int:
    return task.cost_count if method.cost == "true" else 1


def build_agent(spaces: Spaces, cost_count: int, settings: Settings, idle_reward: IdleReward | None = None) -> PPO:
    """Build one of our own PPO agents: `ppo-lag` or `dlpo`."""
    ppo = settings.ppo
    inputs = feature_size(spaces, ppo)
    critic: CostCritic
    if settings.agent == "dlpo":
        critic = QuantileCritic(inputs, cost_count, settings.dlpo, ppo.cost_gae_lambda)
    elif settings.violation_rate is not None:
        critic = ChanceCritic(inputs, cost_count, ppo, ppo.cost_gae_lambda)
    else:
        critic = Critic(inputs, cost_count, ppo, ppo.cost_gae_lambda)

    if pays_penalty(settings):
        return FixedWeightPPO(spaces, critic, cost_count, settings, idle_reward)
    if settings.enforcement == "multiplier":
        return BudgetedPPO(spaces, critic, cost_count, settings, idle_reward)
    return PPO(spaces, critic, cost_count, settings, idle_reward)


def new_agent(task: Task, cost_count: int, settings: Settings) -> Agent:
    """Build any of the agents. Stable-Baselines3 is imported only if it is asked for."""
    fixed_weight = pays_penalty(settings)
    if settings.agent == "exact" and task.dynamics is not None:
        return ExactAgent(task.spaces, task.dynamics(task), settings, fixed_weight, cost_count)
    if settings.agent == "sb3-ppo":
        from icrl.agents.sb3.ppo import SB3PPO

        return SB3PPO(task.spaces, cost_count, settings, fixed_weight)
    if settings.agent == "sb3-sac":
        from icrl.agents.sb3.sac import SB3SAC

        return SB3SAC(task.spaces, cost_count, settings, fixed_weight)
    # Its input scaling needs all simulations in one process, which a user's environment may not be.
    if PublishedPPO.suits(settings) and not fixed_weight and task.opaque is None:
        critic = Critic(feature_size(task.spaces, settings.ppo), cost_count, settings.ppo, settings.ppo.cost_gae_lambda)
        return PublishedPPO(task.spaces, critic, cost_count, settings)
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
