about: Run forward, but never at 3 m/s or more
settings:
  steps: 2_000_000
