"""A simulator that is fitted to recorded steps."""
