"""Infer a rule from recordings alone."""
