about: Run fast in either direction; a wall stands at x = -3
settings:
  steps: 6_000_000
# From 4M steps. More noise and larger batches start slower, and leave more room to find a gait.
long:
  ppo:
    envs: 128
    cost_epochs: 1
    gae_lambda: 0.96
    activation: tanh
    initial_log_std: -0.4
    squash_inputs: false
    overlap: true
  safeguards: {stop_when_settled: true}
