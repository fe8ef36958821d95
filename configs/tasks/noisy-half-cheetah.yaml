about: blocked-half-cheetah with transition noise of 0.1
like: blocked-half-cheetah
settings:
  steps: 1_000_000
  # Noise spreads the expert over most of where any agent goes, so little lies outside.
  safeguards: {input_share: 0.05, provisional_share: 0.05}
