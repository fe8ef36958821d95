"""Model-written test tasks, made without sight of the inference code."""
