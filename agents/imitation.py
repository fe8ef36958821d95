"""Start a policy where the expert is, which is known to be allowed.

A constraint can leave only a narrow way through, which an agent that starts at random never finds.
"""

import numpy as np
import torch

from icrl.agents.neural_policy import NeuralPolicy
from icrl.core.types import Array

ITERATIONS = 1500
BATCH = 256
LEARNING_RATE = 0.01
LEAST_SPREAD = 0.1  # of an input, since the expert may never move it
INPUT_NOISE = 0.05  # standard deviations, so that the policy is smooth around the expert's few paths
LEAST_STD = 0.15  # of its actions, so that it can still learn
SMOOTHING = 0.1  # the same for discrete ones


def imitate(policy: NeuralPolicy, steps: Array) -> None:
    """`steps` are rows of a raw observation and an action."""
    spaces, device = policy.spaces, policy.log_std.device
    seen, done = np.split(steps, [spaces.observation_size], axis=1)
    observations, samples = (torch.as_tensor(rows, device=device).float() for rows in (seen, spaces.as_samples(done)))
    policy.track(observations)
    policy.moments.variance.clamp_(min=LEAST_SPREAD**2)
    features, optimizer = policy.features(observations), torch.optim.Adam(policy.mean.parameters(), fused=True)
    for iteration in range(ITERATIONS):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / ITERATIONS)
        rows = torch.randint(len(features), (BATCH,), device=device)
        outputs = policy.mean(features[rows] + INPUT_NOISE * torch.randn_like(features[rows]))
        if spaces.choices:
            loss = torch.nn.functional.cross_entropy(outputs, samples[rows, 0].long(), label_smoothing=SMOOTHING)
        else:
            loss = torch.nn.functional.mse_loss(outputs, samples[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if not spaces.choices:
        with torch.no_grad():
            errors = (policy.mean(features) - samples).square().mean(0).sqrt()
            policy.log_std.copy_(torch.minimum(policy.log_std, errors.clamp(min=LEAST_STD).log()))
