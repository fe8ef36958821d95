about: UAICRL on the noisy Half-Cheetah without each of its parts, three seeds
tasks: [noisy-half-cheetah]
seeds: [0, 1, 2]
parts:
  - methods: [uaicrl, uaicrl-nda, uaicrl-nrs]
  - methods: [uaicrl]
    variants: {no-dropout: {constraint.dropout: 0}}
