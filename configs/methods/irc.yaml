about: Inverse reward correction (Hugessen et al., 2024), at a fixed weight
model: irc
fixed_weight: true
settings:
  constraint: {weight_decay: 0.001}
