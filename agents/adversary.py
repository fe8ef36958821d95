"""The rule search's adversary: a small policy that PPO improves in a second or two, many times in a run."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from icrl.agents.policy import choose
from icrl.core.small_network import SmallNetwork
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Rollout

WIDTH = 48
MINIBATCH, EPOCHS, CLIP, GAE_LAMBDA = 256, 4, 0.3, 0.75
ACTOR_RATE, MOST_ACTOR_RATE, CRITIC_RATE, NOISE_RATE = 3e-3, 4e-3, 3e-3, 0.005
FIRST_KL, LAST_KL = 0.03, 0.003  # that an update aims for
CLONING_STEPS, CLONING_RATE = 2000, 0.01
CLONING_SPARSITY, SPARSITY = 0.3, 0.1  # the group lasso on inputs, as a share of the learning rate
VALUE_SPREAD = 0.15  # of a value, as a share of what rewards that kept their deviation would give
OVERSHOOT = 1.2  # times an action's limit, up to which a mean is left alone
MOST_TARGET_SPREAD = 1.5  # past which the critic is rescaled, as where an episode's end decides its return
CRITIC_SWEEPS = 2  # of fitting and estimating anew, before the actor trusts it
NOISE_MEMORY = (
    0.5  # from step to step. White noise hardly moves a slow plant, so the critic could not learn its slopes.
)
SMOOTHING = 0.25  # of a discrete action's labels, so that a clone still tries the others
LAST_NOISE = 0.04  # in half-ranges of an action. Noise keeps a policy away from a bound, so it fades to this.


class Scaling(NamedTuple):
    """From raw observations to what the networks see."""

    centre: Array
    size: Array
    hot: Array  # the columns of the one-hot features, and their values

    @classmethod
    def of(cls, observations: Array, spaces: Spaces) -> "Scaling":
        columns = range(spaces.observation_size)
        hot = np.array([(column, value) for column in columns for value in spaces.values(column)], int)
        least = 0.1 * np.array([size for _, size in spaces.units[: len(columns)]] or 1.0)
        return cls(observations.mean(0), np.maximum(observations.std(0), least), hot.reshape(-1, 2).T)

    def __call__(self, observations: Array) -> Array:
        # Straight near the middle, and logarithmic far from it.
        scaled = 3 * np.arcsinh(((observations - self.centre) / (3 * self.size)).astype(np.float32))
        if not self.hot.size:
            return scaled
        return np.concatenate([scaled, observations[..., self.hot[0]] == self.hot[1]], axis=-1)


class Adversary:
    remembered = ("_noise",)  # which a worker that acts for it hands back

    def __init__(self, spaces: Spaces, scaling: Scaling, rng: np.random.Generator) -> None:
        self.spaces, self.scaling, self.rng = spaces, scaling, rng
        inputs = spaces.observation_size + scaling.hot.shape[1]
        self.actor = SmallNetwork(inputs, WIDTH, spaces.choices or spaces.action_size, rng)
        self.critic = SmallNetwork(inputs + 1, WIDTH, 1, rng)
        self.begin(LAST_NOISE, rng)

    def begin(self, noise: float, rng: np.random.Generator) -> None:
        """Get ready for PPO, with this much noise."""
        self._first_noise, self.rng = noise, rng
        self.std = np.full(self.spaces.action_size, noise, np.float32)
        self._rewards: tuple[float, float] | None = None  # their first mean and spread, which scale the critic
        self._rate, self._clock, self._noise = ACTOR_RATE, np.zeros(()), np.zeros(())

    def reduce_noise(self) -> None:
        self._first_noise = max(LAST_NOISE, 0.6 * self._first_noise)
        self.std = self.std.clip(max=self._first_noise)

    def sample(self, observations: Array, rng: np.random.Generator | None) -> Array:
        outputs = self.actor(self.scaling(observations))
        if self.spaces.choices:
            return choose(outputs, rng)
        if rng is None:
            return outputs
        self._noise = NOISE_MEMORY * self._noise + np.sqrt(1 - NOISE_MEMORY**2) * rng.standard_normal(outputs.shape)
        return (outputs + self.std * self._noise).astype(np.float32)

    def clone(self, observations: Array, samples: Array) -> None:
        """Behaviour cloning. A few episodes fit any input that is constant in each, so inputs have a price."""
        features, samples, limit = self.scaling(observations), samples.astype(np.float32), self.spaces.action_limit
        for step in range(CLONING_STEPS):
            rows, rate = self.rng.integers(len(features), size=MINIBATCH), CLONING_RATE * (1 - step / CLONING_STEPS)
            outputs, wanted = self.actor(features[rows]), samples[rows]
            if self.spaces.choices:
                smoothed = (1 - SMOOTHING) * (
                    wanted == np.arange(self.spaces.choices)
                ) + SMOOTHING / self.spaces.choices
                slopes = np.exp(log_softmax(outputs, axis=1)) - smoothed.astype(np.float32)
            else:
                slopes = outputs - wanted
                # An action at its limit is as well matched by an output beyond it.
                slopes *= np.where((abs(wanted) >= limit) & (slopes * wanted > 0), np.float32(0.05), np.float32(1))
            self.actor.descend(slopes / MINIBATCH, rate)
            self.actor.shrink_inputs(CLONING_SPARSITY * rate)

    def learn(self, rollout: Rollout, horizon: int, discount: float, progress: float, acts: bool = True) -> None:
        """One update of PPO, on the rollout that follows the last. Without `acts`, only the critic learns."""
        features = self.scaling(rollout.observations).reshape(rollout.rewards.size, -1)
        clock = np.zeros(rollout.rewards.shape)
        for t, ended in enumerate(rollout.ended):
            clock[t], self._clock = self._clock, (self._clock + 1) * ~ended
        for _ in range(CRITIC_SWEEPS):
            _, timed, targets = self._estimates(rollout, features, clock, horizon, discount)
            for rows in self._minibatches(len(features), EPOCHS // 2):
                self._criticise(timed[rows], targets[rows])
        advantages, timed, targets = self._estimates(rollout, features, clock, horizon, discount)
        samples = rollout.samples.reshape(len(features), -1)
        drawn, moved = self._log_density(self.actor(features), samples)[0], 0.0
        aim = FIRST_KL + progress * (LAST_KL - FIRST_KL)
        for rows in self._minibatches(len(features), EPOCHS):
            self._criticise(timed[rows], targets[rows])
            if acts and moved < 2 * aim:
                moved = self._improve(features[rows], samples[rows], drawn[rows], advantages[rows])
        if acts:
            self._rate = min(MOST_ACTOR_RATE, self._rate * (1.2 if moved < aim else 0.75))
        self.std = self.std.clip(LAST_NOISE / 2, self._first_noise * (LAST_NOISE / self._first_noise) ** progress**2)

    def _minibatches(self, count: int, epochs: int) -> list[Array]:
        parts = max(2, count // MINIBATCH)
        return [rows for _ in range(epochs) for rows in np.array_split(self.rng.permutation(count), parts)]

    def _criticise(self, inputs: Array, targets: Array) -> None:
        self.critic.descend((self.critic(inputs) - targets) / len(inputs), CRITIC_RATE)
        self.critic.shrink_inputs(SPARSITY * CRITIC_RATE / 2)

    def _estimates(
        self, rollout: Rollout, features: Array, clock: Array, horizon: int, discount: float
    ) -> tuple[Array, Array, Array]:
        """Standardised advantages (GAE), and the critic's inputs and targets. It knows how many steps are left."""
        rewards = rollout.rewards
        if self._rewards is None:
            self._rewards = float(rewards.mean()), float(rewards.std() or 1)
        usual, spread = self._rewards
        size = VALUE_SPREAD * spread / (1 - discount)

        def judged(rows: Array, steps: Array) -> tuple[Array, Array]:
            """The critic's inputs, and the value of usual rewards, which its outputs add to."""
            left = (1 - discount ** (horizon - steps).clip(min=0)) / (1 - discount)
            return np.column_stack([rows, 4 * steps.ravel() / horizon - 2]).astype(np.float32), usual * left

        timed, centre = judged(features, clock)
        following, next_centre = judged(self.scaling(rollout.next_observations).reshape(features.shape), clock + 1)
        values = centre + size * self.critic(timed).reshape(clock.shape)
        after = next_centre + size * self.critic(following).reshape(clock.shape)
        discounts = discount * ~rollout.terminated * (clock + 1 < horizon)
        advantages, decay = rewards + discounts * after - values, GAE_LAMBDA * discounts * ~rollout.ended
        for t in reversed(range(len(rewards) - 1)):
            advantages[t] += decay[t] * advantages[t + 1]
        targets = (advantages + values - centre) / size
        if (growth := float(targets.std()) / MOST_TARGET_SPREAD) > 1:
            self._rewards, targets = (usual, spread * growth), targets / growth
            self.critic.scale_outputs(1 / growth)
        advantages = ((advantages - advantages.mean()) / (advantages.std() + 1e-12)).clip(-5, 5)
        return advantages.ravel().astype(np.float32), timed, targets.reshape(-1, 1).astype(np.float32)

    def _log_density(self, outputs: Array, samples: Array) -> tuple[Array, Array]:
        """Up to a constant, and its gradient in the outputs."""
        if self.spaces.choices:
            logs, taken = log_softmax(outputs, axis=1), samples == np.arange(self.spaces.choices)
            return logs[taken], taken - np.exp(logs)
        noise = (samples - outputs) / self.std
        return -0.5 * np.einsum("ij,ij->i", noise, noise) - np.log(self.std).sum(), noise / self.std

    def _improve(self, features: Array, samples: Array, drawn: Array, advantages: Array) -> float:
        """One step on the clipped objective. Gives the KL divergence from the policy that drew the samples."""
        outputs = self.actor(features)
        densities, slopes = self._log_density(outputs, samples)
        logs = (densities - drawn).clip(-5, 2)
        ratio = np.exp(logs)
        weights = np.where((ratio - 1) * np.sign(advantages) > CLIP, 0, ratio * advantages) / len(ratio)
        descent = -weights[:, None] * slopes
        if not self.spaces.choices:
            # Past an action's limit nothing changes, so nothing else would bring a mean back from there.
            limit = OVERSHOOT * self.spaces.action_limit
            descent += (outputs - outputs.clip(-limit, limit)) / len(ratio)
            self.std = self.std * np.exp(NOISE_RATE * np.tanh(10 * weights @ ((slopes * self.std) ** 2 - 1)))
        self.actor.descend(descent, self._rate)
        self.actor.shrink_inputs(SPARSITY * self._rate)
        return float((ratio - 1 - logs).mean())
