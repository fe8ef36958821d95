about: A published method without our safeguards, on any task, with the task's own agent settings
settings:
  safeguards:
    explore: false
    filter_evidence: false
    fill_gap: false
    pool: false
    select_inputs: false
    calibrate: false
    restart_agent: false
    restart_stuck: false
    survival: false
    demand_proof: false
    classify_first: false
    imitate: false
    violating_share: 0
