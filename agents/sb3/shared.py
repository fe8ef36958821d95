"""What both solvers share. The loop collects the steps, and Stable-Baselines3's own `train` learns from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from torch import Tensor, nn

from icrl.agents.agent import Agent
from icrl.agents.fixed_weight import reward_unit
from icrl.agents.multipliers import MULTIPLIERS, Budget
from icrl.agents.neural_policy import CLIP, NeuralPolicy
from icrl.agents.ppo import check_finite
from icrl.agents.returns import ConstraintsAsTerminations
from icrl.core.networks import RunningMoments
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics, Rollout
from icrl.settings.schema import Settings

Algorithm = TypeVar("Algorithm", bound=BaseAlgorithm)


class SB3Agent(Agent):
    """The base of both solvers. They know nothing of costs, so they are given the reward minus a penalty."""

    remembered = ("optimizers", "multiplier")
    policy: NeuralPolicy
    optimizers: dict[str, torch.optim.Optimizer]

    def __init__(self, spaces: Spaces, cost_count: int, settings: Settings, fixed_weight: bool, bounded: bool) -> None:
        super().__init__(cost_count)
        self.settings, self.fixed_weight = settings, fixed_weight
        self.policy = NeuralPolicy(spaces, settings.ppo, bounded)
        self.reward_moments = RunningMoments(1)
        self.multiplier = MULTIPLIERS[settings.multiplier.kind](cost_count, settings.multiplier)
        has_terminations = settings.termination.enabled and not fixed_weight
        self.survival = ConstraintsAsTerminations(settings.ppo.discount) if has_terminations else None
        self.to(settings.device)

    def build_algorithm(self, kind: type[Algorithm], policy_options: dict[str, Any], **options: Any) -> Algorithm:
        """Build the algorithm without an environment. Its observations are the policy's features."""
        ppo, spaces = self.settings.ppo, self.policy.spaces
        shape = {"net_arch": list(ppo.hidden), "activation_fn": nn.ReLU if ppo.activation == "relu" else nn.Tanh}
        options |= {"gamma": ppo.discount, "device": self.settings.device, "policy_kwargs": shape | policy_options}
        model = kind("MlpPolicy", None, _init_setup_model=False, **options)  # type: ignore[call-arg]
        model.observation_space, model.n_envs = Box(-CLIP, CLIP, (self.policy.feature_size,)), ppo.envs
        model.action_space = Discrete(spaces.choices) if spaces.choices else Box(-1, 1, (spaces.action_size,))
        model._setup_model()
        model.set_logger(Logger(None, []))
        return model

    def learn(self, rollout: Rollout, costs: Array | None, budget: Budget, progress: float) -> Metrics:
        self.reward_moments.update(self.tensor(rollout.rewards).reshape(-1, 1))
        has_costs = costs is not None and not self.fixed_weight
        if costs is not None and has_costs:
            self.multiplier.meet(self.tensor(costs.mean((0, 1)) * budget.steps), self.tensor(budget.costs))
        with _own_numpy_stream():
            self.train_on(rollout, costs, rate_factor=1 - progress if self.settings.ppo.anneal else 1)
        check_finite(list(self.parameters()), "agent")
        return {"multiplier": self.multiplier.value.tolist() if has_costs else None}

    def train_on(self, rollout: Rollout, costs: Array | None, rate_factor: float) -> None:
        raise NotImplementedError

    def penalised_rewards(self, rollout: Rollout, costs: Array | None) -> tuple[Tensor, Tensor]:
        """Return each step's reward after the penalty, and the chance that its episode continues."""
        rewards = self.tensor(rollout.rewards) / reward_unit(self.settings.penalty, self.reward_moments.variance)
        continuing = 1 - self.tensor(rollout.terminated)
        if costs is None:
            return rewards, continuing
        step_costs = self.tensor(costs)
        if self.fixed_weight:
            return rewards - self.settings.penalty.weight * step_costs.sum(-1), continuing
        if self.survival is not None:
            rewards, continuing = self.survival(rewards[..., None], continuing[..., None], step_costs)
            rewards, continuing = rewards[..., 0], continuing[..., 0]
        # r <- r - sum_k lambda_k c_k
        return rewards - step_costs @ self.multiplier.value, continuing

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.settings.device)


@contextmanager
def _own_numpy_stream() -> Iterator[None]:
    """Stable-Baselines3 draws its batches from NumPy's global stream, which is the caller's."""
    before = np.random.get_state()
    np.random.seed(int(torch.randint(2**31, ())))
    try:
        yield
    finally:
        np.random.set_state(before)
