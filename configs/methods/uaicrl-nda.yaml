about: UAICRL without generated trajectories
model: uaicrl
settings:
  agent: dlpo
  exact: {risk_sensitive: true}
