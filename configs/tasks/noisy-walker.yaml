about: blocked-walker with transition noise of 0.01
like: blocked-walker
settings:
  steps: 800_000
  ppo: {envs: 32, rollout_steps: 128, minibatch: 512, initial_log_std: -0.4, discount: 0.995}
