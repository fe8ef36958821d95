about: blocked-half-cheetah with transition noise of 0.1
like: blocked-half-cheetah
# The agent aims for a violation rate, unless a setting names another enforcement.
# Termination would settle for the most feasible reward, which here comes with a violation in every other episode.
aim: {violation_rate: 0, multiplier.maximum: 150}
settings:
  steps: 2_000_000
  ppo: {angles: [pitch], discount: 0.98, gae_lambda: 0.85, cost_gae_lambda: 0.85, initial_log_std: -0.8}
  cloning: {enabled: true, coefficient: 0}
