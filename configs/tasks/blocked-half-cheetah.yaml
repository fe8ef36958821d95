about: Run fast in either direction; a wall stands at x = -3
settings:
  steps: 6_000_000
