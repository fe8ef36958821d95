about: Run fast in either direction; a wall stands at x = -3
settings:
  steps: 6_000_000
# From 4M steps. An agent keeps the gait that it finds first, so the constrained one starts from the expert's.
# From there, few and large gradient steps are enough.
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
  safeguards: {stop_when_settled: true, imitate: true, imitation_pull: 0}
