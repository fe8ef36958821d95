about: blocked-walker with transition noise of 0.01
like: blocked-walker
aim: {violation_rate: 0.02, multiplier.maximum: 150}
settings:
  steps: 800_000
  ppo: {envs: 32, minibatch: 512, hidden: [64, 64], learning_rate: 0.001, initial_log_std: -0.4}
  cloning: {enabled: true}
