"""The public functions. `icrl` itself gives each by name, and imports its module on first use."""
