about: Run fast in either direction; a wall stands at x = -3
settings:
  steps: 6_000_000
# These apply to a run of 4M steps or more, for which few and large gradient steps are enough.
long:
  ppo:
    envs: 128
    epochs: 3
    cost_epochs: 1
    minibatch: 2048
    activation: tanh
    initial_log_std: -0.4
    squash_inputs: false
    overlap: true
