about: Baseline that adds the same classifier's log probability to the reward
model: gacl
fixed_weight: true
settings:
  penalty: {weight: 1}  # also on grids, whose lower weight suits IRC and lets GACL take the shortcut
