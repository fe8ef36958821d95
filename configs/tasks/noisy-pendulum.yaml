about: biased-pendulum with transition noise of 0.001
like: biased-pendulum
aim: {violation_rate: 0.02}
settings:
  # The expert keeps to a narrow stretch: a margin, or a limit on its poor side, would leave no room to balance in.
  # The reward is flat on that side, so an agent that starts at random may park there.
  safeguards: {paying_steps: true, reopen_inputs: false, agent_margin: 0, imitate: true}
