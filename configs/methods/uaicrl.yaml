about: Uncertainty-aware inference (Xu and Liu, 2024), with dropout, generated trajectories and DLPO
model: uaicrl
settings:
  agent: dlpo
  flow: {enabled: true}
  exact: {risk_sensitive: true}
