about: Move fast in either direction without falling; a wall stands at x = -3
settings:
  steps: 2_000_000
  ppo: {initial_log_std: -0.7, gae_lambda: 0.95}
