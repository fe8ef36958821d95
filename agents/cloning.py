"""Behaviour cloning: start a policy where the expert is, which is known to be allowed, and keep it near there.

A constraint can leave only a narrow way through, which an agent that starts at random never finds.
"""

import numpy as np
import torch
from torch import Tensor, nn

from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.optimiser import Optimiser, shrink_inputs
from icrl.core.arrays import fewer_if_wide
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.settings.schema import PPOSettings

ITERATIONS = 1500
BATCH = 256
MAX_STEPS = 20_000  # the expert's steps are thinned evenly to this many
LEARNING_RATE = 0.01
LEAST_SPREAD = 0.1  # the floor on an input's standard deviation, since the expert may never move it
SPARSITY_FACTOR = 5  # the group lasso is this much stronger than in PPO, since the same steps recur
INPUT_NOISE = 0.05  # in standard deviations. It makes the policy smooth around the expert's few paths.
LEAST_STD = 0.15  # the floor on the clone's action noise, so that it can still learn
LABEL_SMOOTHING = 0.1  # label smoothing, which does the same for discrete actions
COPY_NOISE = 0.001  # the action noise of a finished copy, or the temperature of its discrete choices

CloningData = tuple[Tensor, Tensor]  # the policy's features of the expert's steps, and the samples that it is to give


def clone_behaviour(policy: NeuralPolicy, steps: Array) -> CloningData:
    """Fit the policy to `steps`, which are rows of a raw observation and an action.

    The policy's input scaling must not change afterwards.
    """
    spaces, device = policy.spaces, policy.log_std.device
    stride = 1 + len(steps) // fewer_if_wide(MAX_STEPS, steps.shape[1])
    raw_observations, actions = np.split(steps[::stride], [spaces.observation_size], axis=1)
    observations = policy.raw(raw_observations)
    samples = torch.as_tensor(spaces.as_samples(actions), device=device).float()
    policy.track(observations)
    policy.moments.variance.clamp_(min=LEAST_SPREAD**2)
    features = policy.features(observations)
    optimiser = Optimiser(policy.mean.parameters(), LEARNING_RATE, max_norm=np.inf)
    for iteration in range(ITERATIONS):
        rate = LEARNING_RATE * (1 - iteration / ITERATIONS)
        optimiser.plain_step(cloning_loss(policy, (features, samples)), rate)
        if sparsity := policy.settings.input_sparsity:
            shrink_inputs(policy.mean.parameters(), SPARSITY_FACTOR * sparsity * rate)
    if not spaces.choices:
        # The action noise falls to the error of the fit.
        with torch.no_grad():
            errors = (policy.mean(features) - samples).square().mean(0).sqrt()
            policy.log_std.copy_(torch.minimum(policy.log_std, errors.clamp(min=LEAST_STD).log()))
    return features, samples


def exact_copy(spaces: Spaces, settings: PPOSettings, steps: Array) -> NeuralPolicy:
    """Return a clone that will not learn any more, and so draws its actions with next to no noise."""
    policy = NeuralPolicy(spaces, settings)
    clone_behaviour(policy, steps)
    policy.log_std.data.fill_(np.log(COPY_NOISE))
    if spaces.choices:
        for weights in policy.mean[-1].parameters():
            weights.data /= COPY_NOISE
    return policy


def cloning_loss(policy: NeuralPolicy, cloning_data: CloningData) -> Tensor:
    """The negative log-likelihood of a batch of the expert's actions, at a fixed noise."""
    rows = torch.randint(len(cloning_data[0]), (BATCH,), device=cloning_data[0].device)
    features, samples = (column[rows] for column in cloning_data)
    outputs = policy.mean(features + INPUT_NOISE * torch.randn_like(features))
    if policy.spaces.choices:
        return nn.functional.cross_entropy(outputs, samples[:, 0].long(), label_smoothing=LABEL_SMOOTHING)
    return (outputs - samples).square().sum(1).mean() / (2 * LEAST_STD**2)
