"""The outer loop, and collecting and scoring episodes."""
