# Values from the code of Malik et al. (2021), Liu et al. (2023) and Xu and Liu (2024).
about: The published settings, with every safeguard off
settings:
  ppo:
    envs: 5
    rollout_steps: 2048
    anneal: false
    discount: 0.99
    activation: tanh
    initial_log_std: 0
    squash_inputs: false
  multiplier: {kind: adam, budget: 0, budget_unit: step, above_expert: false, maximum: 1000}
  constraint: {scale_inputs: false, learning_rate_decay: 0.9, batches: 1, batch_size: null}
  rounds: {fresh_episodes: true}
  safeguards:
    explore: false
    filter_evidence: false
    fill_gap: false
    pool: false
    select_inputs: false
    calibrate: false
    restart_agent: false
    restart_stuck: false
    survival: false
tasks:
  blocked-half-cheetah:
    steps: 6_450_000  # 30 rounds of 204,800, and the nominal episodes
    ppo: {learning_rate: 0.0003, epochs: 10, minibatch: 64, clip: 0.2, target_kl: 0.01, gae_lambda: 0.95, cost_gae_lambda: 0.95}
    multiplier: {initial: 1, learning_rate: 0.1}
    constraint: {hidden: [20], learning_rate: 0.05, regulariser: 0.5, iterations: 10}
    rounds: {count: 30, episodes: 10}
