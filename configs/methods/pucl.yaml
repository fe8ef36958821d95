about: Positive-unlabelled constraint learning (Peng and Billard, 2024), from the demonstrations' own starts
estimator: positive-unlabelled
model: b2cl
settings:
  rounds: {expert_starts: true}
