"""Yue et al. (2025), Table 2: the reward scale from which IRC is unsafe."""

from launch import launch

if __name__ == "__main__":
    launch("grid-scales", __doc__)
