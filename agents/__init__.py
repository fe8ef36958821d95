"""The agents, or forward solvers. Each learns a policy that earns reward while it is held to a cost."""
