about: UAICRL and the baselines on five noisy robots, each at the largest noise where its constraint binds, three seeds
note: >-
  Xu and Liu (2024) show curves and no figures. Their runs have 6M to 20M steps, no safeguards, and on every robot a mostly
  uniform noise of 0.1 that is itself paid for.
tasks: [noisy-half-cheetah]
methods: [oracle, uaicrl, unconstrained]
seeds: [20, 21, 22]
parts:
  - methods: [oracle, uaicrl, rule-search, unconstrained]
  - tasks: [noisy-pendulum]
    settings: {eval_episodes: 1000}
  - tasks: [noisy-walker]
  # At the 0.1 of noisy-ant and noisy-swimmer, no agent is safe.
  - tasks: [blocked-ant, blocked-swimmer]
    demonstrations: 20
    keep_violations: true
    variants:
      noise-0.01: {noise: 0.01, steps: 800_000, violation_rate: 0.02, multiplier.maximum: 150, cloning.enabled: true}
quick:
  tasks: [noisy-pendulum]
  methods: [meicrl, oracle]
  seeds: [0]
  settings: {steps: 10_000, eval_episodes: 4, rounds.count: 2, constraint.batches: 2}
