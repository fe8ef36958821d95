about: MEICRL and the oracle on the disc, five seeds
tasks: [point-obstacle]
methods: [meicrl, oracle]
seeds: [5, 6, 7, 8, 9]
