about: Run forward, with every torque under 0.7 of the motor's most
settings:
  steps: 2_000_000
