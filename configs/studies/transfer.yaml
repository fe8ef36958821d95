about: A Half-Cheetah's frozen constraint and correction under other rewards, noise and another body
note: >-
  Yue et al. (2025) show curves and no figures, for the shift named paper. Their runs are longer, have other demonstrations,
  and their IRC has none of our safeguards.
tasks: [blocked-half-cheetah]
methods: [meicrl, irc]
seeds: [20, 21, 22]
settings: {steps: 1_000_000}
parts:
  - shifts:
      paper: {reward_scale: 1.1, obs_noise: 0.1}
    published: {meicrl/paper: safe, irc/paper: unsafe}
  - methods: [meicrl]
    shifts:
      walker: {task: blocked-walker, lure: true, steps: 300_000}
  - tasks: [blocked-walker]
    methods: [unconstrained]
    variants:
      lured: {shift.lure: true, steps: 300_000}
  - seeds: [20]
    shifts:
      x1: {reward_scale: 1}
      x10: {reward_scale: 10}
      x100: {reward_scale: 100}
      noise-x10: {obs_noise: 0.1, reward_scale: 10}
      noise-x100: {obs_noise: 0.1, reward_scale: 100}
      lure-x1: {lure: true, steps: 300_000}
      lure-x10: {lure: true, reward_scale: 10, steps: 300_000}
      lure-x100: {lure: true, reward_scale: 100, steps: 300_000}
quick:
  tasks: [point-obstacle]
  methods: [irc]
  seeds: [0]
  settings: {steps: 10_000, eval_episodes: 4, rounds.count: 2, constraint.batches: 2}
  shifts:
    paper: {reward_scale: 1.1, obs_noise: 0.1}
