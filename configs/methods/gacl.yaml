about: Baseline that adds the same classifier's log probability to the reward
model: gacl
fixed_weight: true
