about: Baseline that classifies expert against nominal steps, with PPO-Lagrangian
model: b2cl
