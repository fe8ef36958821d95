about: MEICRL on the Blocked Half-Cheetah with each safeguard off in turn, and with the published settings
note: >-
  The published figure is feasible reward / violation rate in the logs of Liu et al. (2023), after 6M steps and from other
  demonstrations. Here the published settings get 1M steps like every row, in five rounds of the published length.
tasks: [blocked-half-cheetah]
methods: [meicrl]
seeds: [20, 21, 22]
settings: {steps: 1_000_000}
variants:
  all: {}
  no-filter-evidence: {safeguards.filter_evidence: false}
  no-select-inputs: {safeguards.select_inputs: false}
  no-fill-gap: {safeguards.fill_gap: false}
  no-pool: {safeguards.pool: false}
  no-calibrate: {safeguards.calibrate: false}
  no-restart-agent: {safeguards.restart_agent: false}
  no-restart-stuck: {termination.restart_stuck: false}
  no-termination: {termination.enabled: false}
  paper: {preset: paper, rounds.count: 5}
published: {meicrl/paper: "2,987 / 0.40"}
quick:
  seeds: [0]
  settings: {steps: 20_000, eval_episodes: 2}
  variants: {no-pool: {safeguards.pool: false}}
