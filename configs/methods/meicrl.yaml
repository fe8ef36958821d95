about: Maximum-entropy constraint inference (Malik et al., 2021) with PPO-Lagrangian
model: meicrl
