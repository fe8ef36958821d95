"""Judge inference on other people's simulators, with drawn rules and a planner as the expert."""
