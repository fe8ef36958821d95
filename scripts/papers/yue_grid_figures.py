"""Yue et al. (2025), Figures 1 to 6: the maps, what ICRL and IRC learn there, and their curves in source and target."""

from launch import launch

if __name__ == "__main__":
    launch("grid-targets", __doc__)
