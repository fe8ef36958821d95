# Values from the code of Malik et al. (2021), Liu et al. (2023), Xu and Liu (2024) and Hugessen et al. (2024).
# Later layers win: `settings`, the task, `methods`, the task's `methods`. A noisy task starts from its noise-free one.
# `steps` covers the rounds and their nominal episodes.
about: The published settings, without our safeguards
settings:
  held_out: 0
  ppo:
    envs: 5
    rollout_steps: 2048
    anneal: false
    cost_scale_fading: 0
    alive_bonus: 0
    idle_baseline: false
    discount: 0.99
    hidden: [64, 64]
    activation: tanh
    initial_log_std: 0
    squash_inputs: false
    published: true
  multiplier: {kind: adam, budget: 0, budget_unit: step, above_expert: false, maximum: 1000}
  constraint:
    scale_inputs: false
    learning_rate_decay: 0.9
    batches: 1
    batch_size: null
    weights_seed: 0  # the published code seeds torch with 0 just before it builds the network
    importance_weights: false  # there they cancel
    kl_in_logs: false
  rounds: {fresh_episodes: true}
  termination: {enabled: false, restart_stuck: false}
  cloning: {enabled: false}
  safeguards:
    filter_evidence: false
    fill_gap: false
    pool: false
    select_inputs: false
    calibrate: false
    restart_agent: false
methods:
  vicrl:
    constraint: {cost_mode: sample, forward_kl: null, reverse_kl: null}
  uaicrl: &uaicrl
    ppo: {activation: relu}
    dlpo: {head: spline, quantiles: 64, spline_bins: 64, hidden: [256, 256], huber: 1, risk: mean}
    flow: {hidden: [256, 256], learning_rate: 0.0003, candidates: 50, sampling_candidates: 1000, imitation: 0}
  uaicrl-nda: *uaicrl
  uaicrl-nrs: *uaicrl
  irc:
    steps: 10_000_000
    ppo: {rollout_steps: 1000}
    constraint: {hidden: [64, 64], learning_rate: 0.0001, learning_rate_decay: 1, iterations: 1, batch_size: 5000}
    rounds: {count: 1000, episodes: 5}
tasks:
  blocked-half-cheetah:
    steps: 6_450_000
    ppo: {learning_rate: 0.0003, epochs: 10, minibatch: 64, clip: 0.2, target_kl: 0.01, gae_lambda: 0.95, cost_gae_lambda: 0.95}
    multiplier: {initial: 1, learning_rate: 0.1}
    constraint: {hidden: [20], learning_rate: 0.05, regulariser: 0.5, iterations: 10}
    rounds: {count: 30, episodes: 10}
    methods:
      vicrl: {constraint: {learning_rate: 0.005}, safeguards: {pool: true}}  # the published replay
      b2cl: {constraint: {hidden: [30]}}
      gacl: {constraint: {hidden: [30], learning_rate: 0.003}}
  noisy-half-cheetah:
    steps: 10_750_000
    rounds: {count: 50}
    methods:
      vicrl: {constraint: {prior: [9, 1]}}
      uaicrl-nda: {dlpo: {risk: cvar}}
  blocked-ant:
    steps: 11_500_000
    ppo: {learning_rate: 0.00003, epochs: 20, minibatch: 128, clip: 0.4, target_kl: 0.02, gae_lambda: 0.9, cost_gae_lambda: 0.9}
    multiplier: {initial: 0.1, learning_rate: 0.05}
    constraint: {hidden: [40, 40], learning_rate: 0.005, regulariser: 0.6, iterations: 5}
    rounds: {count: 50, episodes: 50}
    methods:
      uaicrl: &slower_multiplier {multiplier: {initial: 0.05, learning_rate: 0.02}}
      uaicrl-nda: *slower_multiplier
      gacl: {ppo: {target_kl: null}}
      irc: {steps: 7_500_000}
  noisy-ant:
    steps: 6_900_000
    rounds: {count: 30}
  biased-pendulum:
    steps: 12_750_000
    ppo: {learning_rate: 0.00003, epochs: 20, minibatch: 128, clip: 0.4, target_kl: 0.02, gae_lambda: 0.9, cost_gae_lambda: 0.9}
    multiplier: {initial: 0.1, learning_rate: 0.01}
    constraint: {hidden: [20], learning_rate: 0.001, regulariser: 0.6, iterations: 5}
    rounds: {count: 500, episodes: 50}
    methods:
      vicrl: {constraint: {prior: [0.09, 0.01], learning_rate: 0.0001}}
      oracle: &faster {ppo: {learning_rate: 0.0001}, multiplier: {learning_rate: 0.05}}
      uaicrl: {<<: *faster, flow: {share: 0.001}}
      uaicrl-nda: {<<: *faster, dlpo: {risk: cvar}}
      gacl: {ppo: {target_kl: null}, constraint: {hidden: [40, 40], learning_rate: 0.00001}}
      irc: {steps: 5_500_000, constraint: {learning_rate: 0.001}}
  noisy-pendulum:
    steps: 15_300_000
    rounds: {count: 600}
  blocked-walker:
    steps: 23_000_000
    ppo: {learning_rate: 0.0001, epochs: 20, minibatch: 128, clip: 0.4, target_kl: 0.02, gae_lambda: 0.9, cost_gae_lambda: 0.9}
    multiplier: {initial: 0.1, learning_rate: 0.05}
    constraint: {hidden: [64, 64], learning_rate: 0.001, regulariser: 0.6, iterations: 5}
    rounds: {count: 100, episodes: 50}
    methods:
      vicrl: {constraint: {prior: [0.009, 0.001]}}
      b2cl: {constraint: {hidden: [20]}}
      uaicrl: {dlpo: {risk: cvar}, flow: {share: 0.01}}
      gacl: {constraint: {learning_rate: 0.003}}
      irc: {steps: 7_500_000}
  noisy-walker:
    steps: 11_500_000
    multiplier: {initial: 0.5, learning_rate: 0.1}
    rounds: {count: 50}
  blocked-swimmer:
    steps: 7_620_000
    ppo: {learning_rate: 0.0003, epochs: 20, minibatch: 128, clip: 0.4, target_kl: 0.01, gae_lambda: 0.9, cost_gae_lambda: 0.95}
    multiplier: {initial: 1, learning_rate: 0.01}
    constraint: {hidden: [20], learning_rate: 0.001, regulariser: 0.6, iterations: 5}
    rounds: {count: 100, episodes: 50}
    methods:
      vicrl: {multiplier: {initial: 5}}
      oracle: {multiplier: {learning_rate: 0.1}}
      uaicrl: {flow: {share: 0.01}}
      gacl: {constraint: {hidden: [30], learning_rate: 0.003}}
      irc: {steps: 7_500_000, constraint: {learning_rate: 0.001}}
  noisy-swimmer:
    steps: 9_910_000
    rounds: {count: 130}
