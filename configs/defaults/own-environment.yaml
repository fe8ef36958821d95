about: What a user's own environment starts from. Steps, batch and discount are scaled to it.
settings:
  ppo: {minibatch: 512, learning_rate: 0.0015, gae_lambda: 0.9, initial_log_std: -0.7, cost_scale_fading: 0.05, one_hot: true}
  multiplier: {learning_rate: 0.08, initial: 1, maximum: 3}
  cloning: {enabled: true}
