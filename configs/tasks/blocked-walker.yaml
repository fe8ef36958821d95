about: Move fast in either direction without falling; a wall stands at x = -3
settings:
  steps: 6_000_000
  ppo:
    rollout_steps: 128
    hidden: [128, 128]
    learning_rate: 0.0006
    initial_log_std: -0.5
    discount: 0.995
    gae_lambda: 0.95
