about: blocked-half-cheetah with transition noise of 0.1
like: blocked-half-cheetah
settings:
  steps: 1_500_000
