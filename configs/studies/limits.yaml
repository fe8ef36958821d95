about: MEICRL and the oracle under limits on speed and on torque, three seeds
methods: [meicrl, oracle]
parts:
  - {tasks: [speed-limited-cheetah], seeds: [0, 1, 2]}
  - {tasks: [torque-limited-cheetah], methods: [oracle], seeds: [0, 1, 2]}
  - {tasks: [torque-limited-cheetah], methods: [meicrl], seeds: [3, 4, 5]}  # seeds that the safeguards were not developed on
