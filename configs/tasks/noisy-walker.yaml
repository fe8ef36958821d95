about: blocked-walker with transition noise of 0.01
like: blocked-walker
settings:
  steps: 800_000
