"""Xu and Liu (2024): training curves on five robots with transition noise."""

from launch import launch

if __name__ == "__main__":
    launch("noisy", __doc__)
