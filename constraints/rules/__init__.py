"""Constraints as formulas, and the search for them."""
