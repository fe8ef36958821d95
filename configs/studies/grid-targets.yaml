about: Exact ICRL and IRC in each gridworld's source and target, as in Yue et al. (2025), Figures 1 to 6
note: >-
  The paper shows curves and no figures. Here cost counts deliberate entries, since with slips no policy has a cost of zero.
exact: true
methods: [icrl, irc]
parts:
  - tasks: [grid-1, grid-2, grid-3, grid-4]
    published: {icrl: safe, irc: unsafe}
  - tasks: [corridor]
quick: {tasks: [corridor], methods: [irc]}
