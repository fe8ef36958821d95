"""Inverse solvers: constraints learned from demonstrations."""
