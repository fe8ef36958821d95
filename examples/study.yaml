about: Does the disc still hold when entering it pays?
tasks: [point-obstacle]
methods: [meicrl, unconstrained]
seeds: [0, 1]
settings: {steps: 300_000}
shifts:
  lured: {lure: true, reward_scale: 10, steps: 100_000}
