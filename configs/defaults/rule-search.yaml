about: What the agent of a rule search starts from, where neither its task nor the user says otherwise
settings:
  cloning: {enabled: true, coefficient: 0}
# These apply to a user's environment. The agent's action noise fades, since noise keeps an agent away from a bound.
own:
  ppo:
    hidden: [32, 32]
    activation: tanh
    squash_inputs: false
    learning_rate: 0.003
    gae_lambda: 0.85
    cost_gae_lambda: 0.8
    input_sparsity: 0.01
    initial_log_std: -0.7
    final_log_std: -4.2
