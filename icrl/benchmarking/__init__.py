"""The benchmark: score inference on other people's simulators, with random rules and a planner as the expert."""
