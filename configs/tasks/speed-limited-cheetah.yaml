about: Run forward, but never at 3 m/s or more
settings:
  steps: 3_000_000
