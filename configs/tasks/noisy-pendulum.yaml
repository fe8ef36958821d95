about: biased-pendulum with transition noise of 0.001
like: biased-pendulum
aim: {violation_rate: 0.02}
settings:
  # The reward is flat on the expert's side, so an agent that starts at random may park there.
  cloning: {enabled: true}
