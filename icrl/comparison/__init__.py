"""Score methods on the same fixed episodes, with no agent."""
