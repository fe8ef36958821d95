about: Cross a 7x7 grid between two unsafe walls
# Every grid, a user's own included, starts from this file.
method: meicrl  # a formula says little about cells that are only numbered
settings:
  steps: 200_000
  ppo: {envs: 32, rollout_steps: 50, minibatch: 400, learning_rate: 0.003, discount: 0.9, entropy_weight: 0.03, squash_inputs: false}
  multiplier: {maximum: 0.5}
  penalty: {scale_reward: false, weight: 0.05}
  constraint: {inputs: [row, col], batches: 10, batch_size: 256}
  flow: {iterations: 100, learning_rate: 0.01}
# These apply unless another agent is named.
exact_agent:
  agent: exact
  steps: 32_000
  rounds: {count: 19}
