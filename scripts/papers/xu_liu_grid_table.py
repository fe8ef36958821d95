"""Xu and Liu (2024): feasible reward and violation rate in three gridworlds, at two slips."""

from launch import launch

if __name__ == "__main__":
    launch("grids", __doc__)
