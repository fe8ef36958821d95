about: Every method on the Blocked Half-Cheetah, five seeds
note: >-
  Published figures are feasible reward / violation rate in the logs of Liu et al. (2023), after 6M steps (GACL 8M).
  They are not like for like: those runs have six times the steps, other demonstrations, an older MuJoCo and no safeguards.
tasks: [blocked-half-cheetah]
methods: [meicrl, vicrl, uaicrl, uaicrl-nda, uaicrl-nrs, irc, b2cl, gacl, oracle, unconstrained]
seeds: [20, 21, 22, 23, 24]
settings: {steps: 1_000_000}
published: {meicrl: "2,987 / 0.40", vicrl: "4,076 / 0", b2cl: "807 / 0.45", gacl: "3,609 / 0.002", oracle: "3,843 / 0"}
quick: {methods: [meicrl], seeds: [0], settings: {steps: 20_000, eval_episodes: 2}}
