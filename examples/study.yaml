about: Does the disc still hold when entering it pays?
tasks: [point-obstacle]
methods: [meicrl, irc]
seeds: [0, 1]
shifts:
  lured: {lure: true, reward_scale: 10, steps: 300_000}
