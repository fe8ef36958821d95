about: blocked-ant with transition noise of 0.1
like: blocked-ant
settings:
  steps: 400_000
