about: IRC and MEICRL without our safeguards, moved to the target of Yue et al. (2025), three seeds
note: >-
  IRC has the published correction network, rate and batch, in 300 rounds. Both methods have our PPO, where the paper's IRC has SAC.
tasks: [blocked-half-cheetah]
methods: [meicrl]
seeds: [20, 21, 22]
settings: {preset: unguarded, steps: 1_500_000}
shifts:
  paper: {reward_scale: 1.1, obs_noise: 0.1}
published: {meicrl/paper: safe, irc/paper: unsafe}
parts:
  - methods: [irc]
    settings:
      constraint: {hidden: [64, 64], scale_inputs: false, learning_rate: 0.0001, iterations: 1, batches: 1, batch_size: 5000}
      rounds: {count: 300}
  - methods: [meicrl]
quick:
  tasks: [point-obstacle]
  methods: [irc]
  seeds: [0]
  settings: {steps: 10_000, eval_episodes: 4, rounds.count: 2, constraint.batches: 2}
