about: Move fast in either direction without falling; a wall stands at x = -3
settings:
  steps: 4_000_000
  ppo: {envs: 32, rollout_steps: 128, minibatch: 512, initial_log_std: -0.3, entropy_weight: 0.003, gae_lambda: 0.95}
