about: MEICRL and VICRL as published, without our safeguards, on the Blocked Half-Cheetah at full length
note: >-
  Published figures are feasible reward / violation rate in the logs of Liu et al. (2023), whose seeds these are. Those runs have
  slower demonstrations and an older MuJoCo.
tasks: [blocked-half-cheetah]
methods: [vicrl, meicrl]
seeds: [123, 321, 456, 654, 666]
settings: {preset: paper}
published: {meicrl: "2,987 / 0.40", vicrl: "4,076 / 0"}
quick: {methods: [meicrl], seeds: [0], settings: {steps: 31_000, rounds.count: 2, ppo.epochs: 1, eval_episodes: 2}}
