"""Demonstrations: the type, its files and its checks."""
