"""The safeguards that make a network's inference reliable. They work with any model and know nothing of any task."""
