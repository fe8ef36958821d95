about: MEICRL and UAICRL on one gridworld, for a picture of their maps
tasks: [grid-1]
methods: [meicrl, uaicrl]
quick:
  settings: {steps: 8000, eval_episodes: 20, rounds.count: 2, constraint.batches: 2, flow.iterations: 5}
