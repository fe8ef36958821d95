"""The rule search's adversary: a small policy that PPO improves in a second or two, many times in a run.

It is written in NumPy with its gradients by hand, since on a network this small torch's overhead would dominate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from icrl.agents.policy import choose
from icrl.core.small_network import SmallNetwork
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout

WIDTH = 48  # hidden units
MINIBATCH = 256
EPOCHS = 4
CLIP = 0.3  # how far PPO's probability ratio may move from 1
GAE_LAMBDA = 0.75
ACTOR_RATE = 3e-3  # the actor's first learning rate, which then follows the KL
MOST_ACTOR_RATE = 4e-3
CRITIC_RATE = 3e-3
NOISE_RATE = 0.005  # the largest change of the log action noise in a gradient step
FIRST_KL = 0.03  # the KL divergence that the first update aims for
LAST_KL = 0.003  # and the last
SPARSITY = 0.1  # the group lasso on inputs, as a share of the learning rate
OVERSHOOT = 1.2  # a mean action is pulled back once it passes its limit by this factor

VALUE_SPREAD = 0.15  # the critic's unit, as a share of std(reward) / (1 - discount)
MOST_TARGET_SPREAD = 1.5  # targets with a larger standard deviation enlarge that unit
CRITIC_SWEEPS = 2  # rounds of estimating targets and fitting them, before the actor trusts the critic

NOISE_CORRELATION = 0.5  # the noise's correlation between steps, since white noise hardly moves a slow plant
LAST_NOISE = 0.04  # in half-ranges of an action. Noise keeps a policy away from a bound, so it fades to this.

CLONING_STEPS = 2000
CLONING_RATE = 0.01
CLONING_SPARSITY = 0.3
LABEL_SMOOTHING = 0.25  # so that a clone still tries the other discrete actions


class Scaling(NamedTuple):
    """Turns raw observations into the inputs of the networks."""

    centre: Array
    size: Array
    one_hot: Array  # the columns of the one-hot features, and their values

    @classmethod
    def of(cls, observations: Array, spaces: Spaces) -> "Scaling":
        columns = range(spaces.observation_size)
        one_hot = np.array([(column, value) for column in columns for value in spaces.values(column)], int)
        least_size = 0.1 * np.array([size for _, size in spaces.units[: len(columns)]] or 1.0)
        return cls(observations.mean(0), np.maximum(observations.std(0), least_size), one_hot.reshape(-1, 2).T)

    def __call__(self, observations: Array) -> Array:
        # arcsinh is linear near the centre, and logarithmic far from it.
        scaled = 3 * np.arcsinh(((observations - self.centre) / (3 * self.size)).astype(np.float32))
        if not self.one_hot.size:
            return scaled
        return np.concatenate([scaled, observations[..., self.one_hot[0]] == self.one_hot[1]], axis=-1)


class Adversary:
    """An actor and a critic that start as a clone of the expert, and then maximise the reward that they are given."""

    remembered = ("_noise",)  # a worker process that acts for it hands this back

    def __init__(self, spaces: Spaces, scaling: Scaling, rng: np.random.Generator) -> None:
        self.spaces, self.scaling, self.rng = spaces, scaling, rng
        inputs = spaces.observation_size + scaling.one_hot.shape[1]
        self.actor = SmallNetwork(inputs, WIDTH, spaces.choices or spaces.action_size, rng)
        self.critic = SmallNetwork(inputs + 1, WIDTH, 1, rng)
        self.begin(LAST_NOISE, rng)

    def begin(self, noise: float, rng: np.random.Generator) -> None:
        """Prepare for PPO, with this much action noise."""
        self._first_noise, self.rng = noise, rng
        self.std = np.full(self.spaces.action_size, noise, np.float32)
        self._reward_moments: tuple[float, float] | None = None  # the mean and the spread that scale the critic
        self._rate = ACTOR_RATE
        self._elapsed = np.zeros(())  # the steps so far of each copy's episode
        self._noise = np.zeros(())

    def reduce_noise(self) -> None:
        self._first_noise = max(LAST_NOISE, 0.6 * self._first_noise)
        self.std = self.std.clip(max=self._first_noise)

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        outputs = self.actor(self.scaling(observations))
        if self.spaces.choices:
            return choose(outputs, rng)
        if rng is None:
            return outputs
        innovation = np.sqrt(1 - NOISE_CORRELATION**2) * rng.standard_normal(outputs.shape)
        self._noise = NOISE_CORRELATION * self._noise + innovation
        return (outputs + self.std * self._noise).astype(np.float32)

    def clone(self, observations: Array, samples: Array) -> None:
        """Clone the expert. A group lasso drops inputs, since a few episodes fit any that is constant in each."""
        features, samples = self.scaling(observations), samples.astype(np.float32)
        choices, limit = self.spaces.choices, self.spaces.action_limit
        for step in range(CLONING_STEPS):
            rows = self.rng.integers(len(features), size=MINIBATCH)
            rate = CLONING_RATE * (1 - step / CLONING_STEPS)
            outputs, wanted = self.actor(features[rows]), samples[rows]
            if choices:
                # The gradient of the cross-entropy is softmax(outputs) - labels.
                labels = (1 - LABEL_SMOOTHING) * (wanted == np.arange(choices)) + LABEL_SMOOTHING / choices
                gradient = np.exp(log_softmax(outputs, axis=1)) - labels.astype(np.float32)
            else:
                gradient = outputs - wanted
                # An action at its limit is as well matched by an output beyond it.
                is_beyond = (abs(wanted) >= limit) & (gradient * wanted > 0)
                gradient *= np.where(is_beyond, np.float32(0.05), np.float32(1))
            self.actor.descend(gradient / MINIBATCH, rate)
            self.actor.shrink_inputs(CLONING_SPARSITY * rate)

    def learn(self, rollout: Rollout, horizon: int, discount: float, progress: float, acts: bool = True) -> None:
        """Make one update of PPO, on the rollout that follows the last one. Without `acts`, only the critic learns."""
        features = self.scaling(rollout.observations).reshape(rollout.rewards.size, -1)
        samples = rollout.samples.reshape(len(features), -1)
        elapsed = np.zeros(rollout.rewards.shape)
        for t, ended in enumerate(rollout.ended):
            elapsed[t] = self._elapsed
            self._elapsed = np.where(ended, 0, self._elapsed + 1)

        for _ in range(CRITIC_SWEEPS):
            _, critic_inputs, targets = self._estimates(rollout, features, elapsed, horizon, discount)
            for rows in self._minibatches(len(features), EPOCHS // 2):
                self._fit_critic(critic_inputs[rows], targets[rows])

        advantages, critic_inputs, targets = self._estimates(rollout, features, elapsed, horizon, discount)
        old_log_densities, _ = self._log_density(self.actor(features), samples)
        kl, target_kl = 0.0, FIRST_KL + progress * (LAST_KL - FIRST_KL)
        for rows in self._minibatches(len(features), EPOCHS):
            self._fit_critic(critic_inputs[rows], targets[rows])
            if acts and kl < 2 * target_kl:
                kl = self._improve(features[rows], samples[rows], old_log_densities[rows], advantages[rows])

        if acts:
            self._rate = min(MOST_ACTOR_RATE, self._rate * (1.2 if kl < target_kl else 0.75))
        most_noise = self._first_noise * (LAST_NOISE / self._first_noise) ** progress**2
        self.std = self.std.clip(LAST_NOISE / 2, most_noise)

    def _minibatches(self, count: int, epochs: int) -> list[Array]:
        parts = max(2, count // MINIBATCH)
        return [rows for _ in range(epochs) for rows in np.array_split(self.rng.permutation(count), parts)]

    def _fit_critic(self, inputs: Array, targets: Array) -> None:
        self.critic.descend((self.critic(inputs) - targets) / len(inputs), CRITIC_RATE)
        self.critic.shrink_inputs(SPARSITY * CRITIC_RATE / 2)

    def _estimates(
        self, rollout: Rollout, features: Array, elapsed: Array, horizon: int, discount: float
    ) -> tuple[Array, Array, Array]:
        """Return the standardised advantages, and the critic's inputs and targets."""
        rewards = rollout.rewards
        if self._reward_moments is None:
            self._reward_moments = float(rewards.mean()), float(rewards.std() or 1)
        mean_reward, spread = self._reward_moments
        unit = VALUE_SPREAD * spread / (1 - discount)

        def with_time(rows: Array, steps: Array) -> Array:
            return np.column_stack([rows, 4 * steps.ravel() / horizon - 2]).astype(np.float32)

        def baseline(steps: Array) -> Array:
            """The value of earning the mean reward for the rest of the episode."""
            return mean_reward * ((1 - discount ** (horizon - steps).clip(min=0)) / (1 - discount))

        # V(s, t) = baseline(t) + unit * critic(s, t)
        inputs = with_time(features, elapsed)
        next_inputs = with_time(self.scaling(rollout.next_observations).reshape(features.shape), elapsed + 1)
        baselines = baseline(elapsed)
        values = baselines + unit * self.critic(inputs).reshape(elapsed.shape)
        next_values = baseline(elapsed + 1) + unit * self.critic(next_inputs).reshape(elapsed.shape)

        # GAE: A_t = r_t + gamma_t V_t+1 - V_t + lambda gamma_t A_t+1. Nothing counts after the horizon.
        goes_on = ~rollout.terminated & (elapsed + 1 < horizon)
        discounts = np.where(goes_on, discount, 0.0)
        advantages = rewards + discounts * next_values - values
        decay = GAE_LAMBDA * discounts * ~rollout.ended
        for t in reversed(range(len(rewards) - 1)):
            advantages[t] += decay[t] * advantages[t + 1]

        # The targets outgrow the unit where, for example, the end of an episode decides its return.
        targets = (advantages + values - baselines) / unit
        growth = float(targets.std()) / MOST_TARGET_SPREAD
        if growth > 1:
            self._reward_moments = mean_reward, spread * growth
            targets = targets / growth
            self.critic.scale_outputs(1 / growth)

        advantages = ((advantages - advantages.mean()) / (advantages.std() + 1e-12)).clip(-5, 5)
        return advantages.ravel().astype(np.float32), inputs, targets.reshape(-1, 1).astype(np.float32)

    def _log_density(self, outputs: Array, samples: Array) -> tuple[Array, Array]:
        """Return log pi(sample), up to a constant, and its gradient with respect to the actor's outputs."""
        if self.spaces.choices:
            logs, taken = log_softmax(outputs, axis=1), samples == np.arange(self.spaces.choices)
            return logs[taken], taken - np.exp(logs)
        noise = (samples - outputs) / self.std
        return -0.5 * np.einsum("ij,ij->i", noise, noise) - np.log(self.std).sum(), noise / self.std

    def _improve(self, features: Array, samples: Array, old_log_densities: Array, advantages: Array) -> float:
        """Take one step on PPO's clipped objective. Return the KL divergence from the policy that drew the samples."""
        outputs = self.actor(features)
        log_densities, log_density_gradient = self._log_density(outputs, samples)
        log_ratio = (log_densities - old_log_densities).clip(-5, 2)
        ratio = np.exp(log_ratio)

        # grad L = -mean ratio A grad log pi, over the steps that are not clipped
        is_clipped = (ratio - 1) * np.sign(advantages) > CLIP
        weights = np.where(is_clipped, 0, ratio * advantages) / len(ratio)
        gradient = -weights[:, None] * log_density_gradient

        if not self.spaces.choices:
            # Past an action's limit nothing changes, so nothing else would bring a mean back from there.
            limit = OVERSHOOT * self.spaces.action_limit
            gradient += (outputs - outputs.clip(-limit, limit)) / len(ratio)
            # d log pi / d log std = ((a - mean) / std)^2 - 1
            log_std_gradient = (log_density_gradient * self.std) ** 2 - 1
            self.std = self.std * np.exp(NOISE_RATE * np.tanh(10 * weights @ log_std_gradient))
        self.actor.descend(gradient, self._rate)
        self.actor.shrink_inputs(SPARSITY * self._rate)
        return float((ratio - 1 - log_ratio).mean())
