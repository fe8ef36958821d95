about: Our own search for the simplest formula that survives an adversary's attacks, with PPO-Lagrangian
estimator: rules
