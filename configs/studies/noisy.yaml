about: Four methods and both baselines on the five noisy robots, three seeds
note: >-
  Xu and Liu (2024) show curves and no figures. Their runs have 6M to 20M steps, mostly uniform noise that is itself
  paid for, and a noise of 0.1 on the Walker and the Pendulum too.
tasks: [noisy-half-cheetah, noisy-ant, noisy-walker, noisy-swimmer, noisy-pendulum]
methods: [meicrl, vicrl, uaicrl, irc, oracle, unconstrained]
seeds: [20, 21, 22]
quick:
  tasks: [noisy-pendulum]
  methods: [meicrl, oracle]
  seeds: [0]
  settings: {steps: 10_000, eval_episodes: 4, rounds.count: 2, constraint.batches: 2}
