about: blocked-walker with transition noise of 0.01
like: blocked-walker
settings:
  steps: 800_000
  ppo: {initial_log_std: -0.4, entropy_weight: 0, discount: 0.995}
