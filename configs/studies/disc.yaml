about: MEICRL and both baselines on the disc, five seeds
tasks: [point-obstacle]
methods: [meicrl, oracle, unconstrained]
seeds: [20, 21, 22, 23, 24]
