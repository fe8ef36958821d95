"""One YAML file a task, a method and a preset."""
