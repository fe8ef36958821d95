about: Get far from the origin; a wall stands at x = -3
settings:
  steps: 1_000_000
  ppo: {rollout_steps: 32, minibatch: 512, idle_baseline: true, discount: 0.97}
