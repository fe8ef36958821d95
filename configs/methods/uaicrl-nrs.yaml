about: UAICRL without risk sensitivity
model: uaicrl
settings:
  flow: {enabled: true}
