format_version: 1
task: tank:Tank-v0
method: rule-search
agent: ppo-lag
enforcement: null
violation_rate: null
preset: null
demos: null
held_out: 0.1
source: source
start_from: null
known_costs: []
refinements: 0
noise: null
noise_form: gaussian
seed: 0
steps: 4000
minutes: null
rule_only: false
device: cpu
physics: mujoco
deterministic: false
threads: 2
eval_episodes: 100
checkpoint_seconds: 30.0
tensorboard: false
columns:
  observation: []
  action: []
  reward: []
  episode: []
  done: []
  step: []
  time: []
  ignore: []
  extra: []
  max_gap: null
  sheet: null
env:
  options: {}
  horizon: 24
  observation_names:
  - price
  - hour
  - wind
  action_names:
  - valve
  timeout: null
  trial_steps: null
shift:
  reward_scale: 2.0
  lure: false
  obs_noise: 0.0
  mass: 1.0
  friction: 1.0
ppo:
  envs: 64
  rollout_steps: 32
  epochs: 4
  cost_epochs: null
  minibatch: 512
  learning_rate: 0.003
  anneal: true
  discount: 0.9
  gae_lambda: 0.85
  cost_gae_lambda: 0.8
  cost_scale_fading: 0.05
  alive_bonus: 0.0
  idle_baseline: false
  clip: 0.2
  target_kl: null
  entropy_weight: 0.0
  bounds_weight: 0.0
  max_gradient_norm: 0.5
  hidden:
  - 32
  - 32
  activation: tanh
  initial_log_std: -1.2
  final_log_std: -4.2
  input_sparsity: 0.0
  squash_inputs: false
  angles: null
  one_hot: true
  overlap: false
  compile: null
  cuda_graphs: true
sac:
  replay_steps: 200000
  updates_per_step: 0.05
  batch_size: 256
  learning_rate: 0.008
  tau: 0.05
multiplier:
  kind: plain
  initial: 1.0
  learning_rate: 0.08
  max_excess: 1.0
  proportional: 1.0
  derivative: 0.5
  maximum: 3.0
  budget: 0.005
  budget_unit: episode
  above_expert: true
termination:
  enabled: true
  restart_stuck: true
cloning:
  enabled: true
  coefficient: 0.0
dlpo:
  head: fixed
  quantiles: 16
  spline_bins: 8
  hidden:
  - 64
  - 64
  risk: cvar
  level: 0.75
  huber: 0.02
exact:
  discount: null
  risk_sensitive: false
penalty:
  weight: 1.0
  scale_reward: true
  reward_unit: null
rules:
  features: {}
  never_worse: {}
  coverage: null
  agent_steps: 50000
logs:
  bad: null
  reward: null
  others: null
  group: null
  by: null
constraint:
  inputs: null
  hidden:
  - 32
  - 32
  scale_inputs: true
  learning_rate: 0.01
  learning_rate_decay: 1.0
  batches: 40
  batch_size: 1024
  iterations: 10
  regulariser: 0.5
  importance_weights: true
  forward_kl: 10.0
  reverse_kl: 2.5
  weight_decay: 0.0
  prior:
  - 0.9
  - 0.1
  cost_mode: mean
  confidence: 0.9
  dropout: 0.1
  masks: 8
  entropy_weight: 0.01
  correction: base
  l2_weight: 0.1
  own: {}
flow:
  enabled: false
  trajectories: 4
  share: 0.1
  hidden:
  - 64
  - 64
  learning_rate: 0.003
  iterations: 300
  batch_size: 128
  candidates: 16
  sampling_candidates: 64
  imitation: 1.0
rounds:
  count: 10
  episodes: 64
  fresh_episodes: false
safeguards:
  filter_evidence: true
  select_inputs: true
  reopen_inputs: true
  fill_gap: true
  pool: true
  calibrate: true
  restart_agent: true
  violating_share: 0.1
  expert_outliers: 0.002
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
