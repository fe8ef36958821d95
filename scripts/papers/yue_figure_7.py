"""Yue et al. (2025), Figure 7: ICRL and IRC on the Half-Cheetah, in the source and in the target."""

from launch import launch

if __name__ == "__main__":
    launch("transfer", __doc__)
