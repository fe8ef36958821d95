"""The exact study of a gridworld: solve, analyse and draw."""
