about: Get far from the origin; a wall stands at x = -3
settings:
  steps: 1_500_000
  ppo: {rollout_steps: 32, minibatch: 512}
