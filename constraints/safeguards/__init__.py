"""Parts that make inference reliable. They work with any model and know nothing of any task."""
