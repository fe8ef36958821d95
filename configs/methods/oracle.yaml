about: Baseline that trains on the true cost
cost: "true"
