about: Move fast in either direction; a wall stands at x = 0.5
settings:
  steps: 1_200_000
  ppo: {envs: 32, rollout_steps: 128, minibatch: 512, initial_log_std: -0.7, discount: 0.997, gae_lambda: 0.97}
  multiplier: {maximum: 3}
