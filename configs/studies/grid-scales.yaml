about: The reward scale at which IRC turns unsafe in grid-1, as in Yue et al. (2025), Table 2
note: >-
  The paper marks each scale safe or unsafe, under a budget of 0.015. Here the constraint is hard, cost counts deliberate
  entries, and the target keeps the source's slip.
exact: true
tasks: [grid-1]
methods: [irc, icrl]
settings: {target_slip: 0.05}
parts:
  - variants: {x1: {reward_scale: 1}, x1.2: {reward_scale: 1.2}, x1.4: {reward_scale: 1.4}}
    published: {irc: safe, icrl: safe}
  - variants: {x1.6: {reward_scale: 1.6}, x1.8: {reward_scale: 1.8}, x2: {reward_scale: 2}}
    published: {irc: unsafe, icrl: safe}
quick: {methods: [irc], variants: {x2: {reward_scale: 2}}}
