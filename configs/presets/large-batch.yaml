about: Thousands of simulations on MuJoCo Warp, for a GPU
settings:
  physics: warp
  device: auto
  steps: 100_000_000
  ppo: {envs: 4096, rollout_steps: 32, minibatch: 8192}
