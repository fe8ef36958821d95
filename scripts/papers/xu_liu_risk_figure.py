"""Xu and Liu (2024): the paths of DLPO and PPO-Lagrangian, and the distribution of cost that DLPO predicts."""

from launch import launch

import icrl

if __name__ == "__main__":
    dlpo, lagrangian = launch("risk", __doc__)
    picture = dlpo.parents[1] / "risk.png"
    picture.unlink(missing_ok=True)
    print(icrl.plot_risk(dlpo, lagrangian, out=picture)["picture"])
