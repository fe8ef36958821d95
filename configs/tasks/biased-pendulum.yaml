about: Balance with the cart left of x = -0.01, but not past x = -0.015
settings:
  steps: 800_000
  ppo: {rollout_steps: 32, minibatch: 512, learning_rate: 0.002, discount: 0.98, initial_log_std: -2.7, alive_bonus: 3}
  multiplier: {maximum: 1.5}
