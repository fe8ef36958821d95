about: blocked-swimmer with transition noise of 0.1
like: blocked-swimmer
settings:
  steps: 600_000
  # Noise spreads the expert over most of where any agent goes, so little lies outside.
  safeguards: {input_share: 0.05, provisional_share: 0.05}
  multiplier: {maximum: 10}
