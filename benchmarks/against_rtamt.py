"""Time `icrl monitor` against RTAMT, as whole processes that read the same CSV file and check the same rule.

It also times one streamed step of each. RTAMT is in the `test` extra, and needs Python 3.12 or older.

    python benchmarks/against_rtamt.py
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import rtamt
from processes import timed

import icrl

TICK = 0.1  # seconds
RULES = {
    "bounds": "speed <= 0.648*gap\nspeed <= 30\namps <= 150\n",
    "memories": "speed <= 0.648*gap\nabs(rate(speed)) <= 50\nduration(amps > 100) <= 1\n",
}
READERS = ("pandas", "csv")  # with which RTAMT's user may read the file
STREAMED = 20_000  # steps


def drive(rows: int) -> dict[str, np.ndarray]:
    """In every 2,000 rows, a van tailgates for two seconds and draws a high current for three."""
    rng, steps = np.random.default_rng(0), np.arange(rows)
    speed = 20 + 5 * np.sin(steps / 500) + rng.uniform(-0.1, 0.1, rows)
    gap = speed * np.where(steps % 2_000 // 20 == 25, 1.2, rng.uniform(2, 2.5, rows))
    amps = np.where(steps % 2_000 // 30 == 50, 120, rng.uniform(20, 80, rows))
    return {"time": TICK * steps, "speed": speed, "gap": gap, "amps": amps}


def whole_processes(rule: Path, formula: Path, log: Path, repeats: int) -> dict:
    """The monitors take turns, and each figure is a median. All must find the same number of broken rows."""
    runs: dict[str, list[dict[str, float]]] = {}
    for _ in range(repeats):
        printed, figures = timed("-m", "icrl", "monitor", rule, log, "--json")
        broken = sum(event["steps_broken"] for event in json.loads(printed)["events"])
        runs.setdefault("icrl", []).append(figures)
        for reader in READERS:
            printed, figures = timed(Path(__file__).with_name("rtamt_monitor.py"), formula, log, reader)
            if int(printed) != broken:
                raise RuntimeError(f"RTAMT finds {int(printed)} broken rows, and icrl {broken}")
            runs.setdefault(f"RTAMT with {reader}", []).append(figures)
    medians = {name: {key: median(run[key] for run in own) for key in own[0]} for name, own in runs.items()}
    for name in list(medians)[1:]:
        medians[name]["icrl_takes_this_share"] = medians["icrl"]["seconds"] / medians[name]["seconds"]
    return medians | {"rows_broken": broken}


def streamed(rule: Path, formula: Path, repeats: int) -> dict[str, float]:
    """Microseconds a step: the median over passes of a pass's mean, in which some steps break the rule."""
    signals = {name: values.tolist() for name, values in drive(STREAMED).items()}
    steps = [dict(zip(signals, row, strict=True)) for row in zip(*signals.values(), strict=True)]
    samples = [(step["time"], list(step.items())[1:]) for step in steps]
    ours, theirs = [], []
    for _ in range(repeats):
        monitor, started = icrl.Monitor(rule), time.perf_counter()
        for step in steps:
            monitor.step(step)
        ours.append(time.perf_counter() - started)
        specification = rtamt.StlDiscreteTimeSpecification()
        specification.spec = formula.read_text()
        specification.set_sampling_period(100, "ms")
        specification.parse()
        started = time.perf_counter()
        for moment, values in samples:
            specification.update(moment, values)
        theirs.append(time.perf_counter() - started)
    return {"icrl": 1e6 * median(ours) / STREAMED, "RTAMT": 1e6 * median(theirs) / STREAMED}


def benchmark(folder: Path, sizes: list[int], repeats: int) -> dict:
    results: dict = {name: {} for name in RULES}
    for rows in sizes:
        table = drive(rows)
        content = np.column_stack(list(table.values()))
        np.savetxt(folder / f"{rows}.csv", content, ["%.1f", *["%.4f"] * 3], ",", header=",".join(table), comments="")
    for name, terms in RULES.items():
        (rule := folder / f"{name}.rule").write_text(f"{terms}step {TICK} s\n")
        formula = Path(icrl.export(rule, folder, "stl", name=name)["stl"])
        for rows in sizes:
            results[name][f"{rows:,} rows"] = whole_processes(rule, formula, folder / f"{rows}.csv", repeats)
        results[name]["microseconds_a_step"] = streamed(rule, formula, repeats)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[4_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(benchmark(Path(scratch), asked.rows, asked.repeats), indent=2))
