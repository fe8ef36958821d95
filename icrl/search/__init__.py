"""The rule search's experiments: adversaries attack a rule, in a fitted model and in the simulator."""
