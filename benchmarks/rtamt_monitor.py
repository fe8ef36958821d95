"""The monitor that a user of RTAMT would write, for `against_rtamt.py`. It prints how many rows break the formula.

python benchmarks/rtamt_monitor.py FORMULA.stl LOG.csv pandas|csv
"""

import csv
import sys
from pathlib import Path

import rtamt

formula, log, reader = sys.argv[1:]
if reader == "pandas":
    import pandas as pd

    signals = pd.read_csv(log).to_dict("list")
else:
    with Path(log).open(newline="") as file:
        rows = csv.reader(file)
        signals = {name: [] for name in next(rows)}
        columns = list(signals.values())
        for row in rows:
            for column, cell in zip(columns, row, strict=True):
                column.append(float(cell))

specification = rtamt.StlDiscreteTimeSpecification()
specification.spec = Path(formula).read_text()
specification.set_sampling_period(100, "ms")
specification.parse()
print(sum(robustness < 0 for _, robustness in specification.evaluate(signals)))
