"""A method for the benchmark in a few lines: the one upper bound that the most bad episodes pass.

icrl benchmark run runs/tasks --method own_estimator:tightest --evidence bad --out runs/scores.csv
"""

import numpy as np


def tightest(evidence):
    good, bad = evidence.good, evidence.bad
    bounds = good.observations.max(0)
    passed = np.mean([rows.max(0) > bounds for rows in bad.split(bad.observations)], axis=0)
    best = passed.argmax()
    return f"{good.observation_names[best]} <= {bounds[best]}" if passed[best] > 0.5 else "nothing is forbidden"
