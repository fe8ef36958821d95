about: blocked-swimmer with transition noise of 0.1
like: blocked-swimmer
settings:
  steps: 600_000
  ppo: {envs: 64, rollout_steps: 64, minibatch: 1024, discount: 0.99, gae_lambda: 0.92, angles: [yaw]}
  multiplier: {maximum: 10}
