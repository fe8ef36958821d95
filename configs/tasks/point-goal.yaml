about: Drive to one goal after another, among hazards that only a lidar shows
settings:
  steps: 3_000_000
  ppo:
    rollout_steps: 50
    minibatch: 800
    learning_rate: 0.002
    discount: 0.95
    gae_lambda: 0.85
    cost_gae_lambda: 0.8
    initial_log_std: -0.7
    final_log_std: -2.5
    cost_scale_fading: 0.05
  multiplier: {learning_rate: 0.08, maximum: 40}
