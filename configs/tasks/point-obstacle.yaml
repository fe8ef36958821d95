about: Reach a goal behind a disc; no physics, trains in seconds
settings:
  steps: 1_000_000
  ppo:
    rollout_steps: 36
    minibatch: 576
    learning_rate: 0.003
    discount: 0.9
    gae_lambda: 0.8
    initial_log_std: -0.7
    cost_scale_fading: 0.05
  multiplier: {learning_rate: 0.08}
