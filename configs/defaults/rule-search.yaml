about: What the agent of a rule search starts from, where neither its task nor the user says otherwise
settings:
  safeguards: {imitate: true}
