"""Tasks and their batched simulators."""
