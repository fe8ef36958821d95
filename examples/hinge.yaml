about: Separate expert steps from nominal ones by a margin
model: hinge:Hinge
settings:
  constraint: {weight_decay: 0.0001, own: {margin: 1.0}}
