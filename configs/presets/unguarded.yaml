about: A published method without our safeguards, on any task, with the task's own agent settings
settings:
  termination: {enabled: false, restart_stuck: false}
  cloning: {enabled: false}
  safeguards:
    filter_evidence: false
    fill_gap: false
    pool: false
    select_inputs: false
    calibrate: false
    restart_agent: false
    violating_share: 0
