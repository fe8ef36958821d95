about: Baseline that trains on the reward alone
cost: none
