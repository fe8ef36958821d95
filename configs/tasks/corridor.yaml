about: Step round one unsafe cell in a 2x5 corridor
like: grid-1
settings:
  penalty: {weight: 0.5}
