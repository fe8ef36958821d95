about: Balance with the cart left of x = -0.01, but not past x = -0.015
settings:
  steps: 1_000_000
  ppo: {rollout_steps: 32, minibatch: 512, discount: 0.97, initial_log_std: -2.3}
