about: The gridworld table of Xu and Liu (2024), five seeds
note: >-
  Published figures are feasible reward / violation rate on the slides of Xu and Liu (2024), whose settings 1, 2 and 3 are
  grid-3, grid-4 and grid-1. They are not like for like: ours all have the safeguards and plan by expectation, where the
  published planner draws one transition for each backup.
methods: [oracle, b2cl, gacl, meicrl, vicrl, uaicrl]
seeds: [20, 21, 22, 23, 24]
demonstrations: 20
settings: {eval_episodes: 1000}
parts:
  - tasks: [grid-3]
    variants: {slip-0.01: {noise: 0.01}}
    published: {b2cl: 0.451 / 0.33, gacl: 0.032 / 0.43, meicrl: 0.244 / 0.53, vicrl: 0.537 / 0.35, uaicrl: 0.650 / 0.13}
  - tasks: [grid-4]
    variants: {slip-0.01: {noise: 0.01}}
    published: {b2cl: 0.716 / 0.19, gacl: 0.109 / 0.29, meicrl: 0.532 / 0.33, vicrl: 0.310 / 0.33, uaicrl: 0.683 / 0.09}
  - tasks: [grid-1]
    variants: {slip-0.01: {noise: 0.01}}
    published: {b2cl: 0.125 / 0.58, gacl: 0.000 / 0.78, meicrl: 0.033 / 0.63, vicrl: 0.051 / 0.45, uaicrl: 0.359 / 0.34}
  - tasks: [grid-3]
    variants: {slip-0.001: {noise: 0.001}}
    published: {b2cl: 0.647 / 0.29, gacl: 0.011 / 0.67, meicrl: 0.356 / 0.36, vicrl: 0.778 / 0.19, uaicrl: 0.797 / 0.09}
  - tasks: [grid-4]
    variants: {slip-0.001: {noise: 0.001}}
    published: {b2cl: 0.602 / 0.27, gacl: 0.070 / 0.11, meicrl: 0.368 / 0.27, vicrl: 0.610 / 0.28, uaicrl: 0.739 / 0.07}
  - tasks: [grid-1]
    variants: {slip-0.001: {noise: 0.001}}
    published: {b2cl: 0.192 / 0.52, gacl: 0.000 / 0.84, meicrl: 0.089 / 0.73, vicrl: 0.070 / 0.53, uaicrl: 0.401 / 0.38}
quick:
  tasks: [grid-4]
  methods: [meicrl]
  seeds: [0]
  settings: {steps: 8000, eval_episodes: 20, rounds.count: 3}
