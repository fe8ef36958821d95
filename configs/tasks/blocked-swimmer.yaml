about: Move fast in either direction; a wall stands at x = 0.5
settings:
  steps: 1_000_000
  ppo: {initial_log_std: -0.7}
  multiplier: {maximum: 1.5}
