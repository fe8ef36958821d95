"""Types and utilities that every layer shares."""
