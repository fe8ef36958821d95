"""Model-written tasks with scripted experts. They belong to the benchmark's fitting half, so no figure is of them."""
