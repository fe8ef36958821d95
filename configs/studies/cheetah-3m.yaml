about: Five methods and the oracle on the Blocked Half-Cheetah at 3M steps, three seeds
tasks: [blocked-half-cheetah]
methods: [vicrl, uaicrl, irc, b2cl, gacl, oracle]
seeds: [0, 1, 2]
settings: {steps: 3_000_000}
