"""Measure how often `icrl infer` finds the documented rule in five public logs that others made.

    python scripts/real_results.py FOLDER --flights quickstart.json.gz --out docs/results/real-logs.csv

FOLDER holds batadal/, juelich-pedestrians/, openacc/ and tennessee-eastman/. The rows whose method is `rule-search`
give only the roles of columns, and are the ones that count.
"""

import argparse
import csv
import gzip
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from log_results import inferred

import icrl
from icrl.language import tree
from icrl.language.judging import ALLOWED, FORBIDDEN, judge_episodes
from icrl.language.reading import parse_rule

COLUMNS = ("log", "method", "right", "status", "measured", "seconds", "rule")
# BATADAL's controls: a pump or valve, its tank, and the levels in m below which it goes on and above which off.
SWITCHES = [("pu2", "t1", 1, 4.5), ("v2", "t2", 0.5, 5.5), ("pu4", "t3", 3, 5.3)]
SWITCHES += [("pu7", "t4", 3, 4.5), ("pu8", "t5", 1.5, 4), ("pu10", "t7", 2.5, 4.8)]


class NoAnswerError(Exception):
    """`infer` refused the log or failed. That is a miss, whereas a fault of this script must stop it."""


def infer(*logs, **options):
    try:
        constraint, summary = inferred(*logs, **options)
    except Exception as error:
        raise NoAnswerError(f"{type(error).__name__}: {error}") from error
    return constraint.specification, summary


def columns_by_name(log):
    return dict(zip(sum(log.names, ()), np.hstack([log.observations, log.actions]).T, strict=True))


def verdicts(rule, log):
    return judge_episodes(rule, columns_by_name(log), log.steps, log.durations()).verdict


def forbids(rule, **values):
    """Return whether the rule forbids each of these made-up steps, each of which is an episode of its own."""
    columns = dict(zip(values, np.array(np.broadcast_arrays(*values.values()), float), strict=True))
    steps = np.zeros(np.broadcast(*values.values()).size, int)
    return judge_episodes(rule, columns, steps, rule.step or 1).verdict == FORBIDDEN


def flights(file):
    """ADS-B tracks over Paris, from the samples of Xavier Olive's `traffic` 2.13 on PyPI."""
    kept = ["callsign", "time", "marked", "altitude", "groundspeed", "latitude", "longitude", "track", "vertical_rate"]
    rows = json.loads(gzip.decompress(file.read_bytes()))
    rows = [row for row in rows if None not in row.values() and not row["onground"] and row["timestamp"] % 5000 == 0]
    for row in rows:
        row.update(time=row["timestamp"] // 1000, marked=row["groundspeed"] > 300 and row["altitude"] < 10_000)
    with TemporaryDirectory() as folder:
        path, columns = Path(folder) / "flights.csv", {"episode": "callsign", "action": "none"}
        lines = [kept, *([row[name] for name in kept] for row in rows)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
        rule, summary = infer(path, bad="marked", columns=columns)
        log = icrl.load_demos(path, extra="marked", **columns)
    flagged = set(np.repeat(log.labels, log.episode_lengths)[verdicts(rule, log) == FORBIDDEN])
    marked = {row["callsign"] for row in rows if row["marked"]}
    others = set(log.labels) - marked
    hits, false = len(flagged & marked), len(flagged & others)
    # Fast and low is forbidden, but neither slow and low nor fast and high.
    shaped = set(rule.inputs) == {"groundspeed", "altitude"}
    shaped = shaped and forbids(rule, groundspeed=[350, 250, 350], altitude=[8e3, 8e3, 2e4]).tolist() == [1, 0, 0]
    measured = f"{'A' if shaped else 'No'} bound on the speed below an altitude. "
    measured += f"Flags {hits} of {len(marked)} marked flights and {false} of {len(others)} others."
    return shaped and hits >= 0.9 * len(marked) and false <= 0.1 * len(others), measured, [summary]


def bounded_column(text):
    """Return the column that the rule compares with a number, or None if the rule does anything else."""
    try:
        rule = parse_rule(text)
    except icrl.InputError:  # an alternative may be described in words
        return None
    if len(rule.terms) != 1 or not tree.is_call(rule.terms[0], "<=", "<", ">=", ">"):
        return None
    sides = [side for side in tree.children(rule.terms[0]) if tree.inputs(side, rule.definitions)]
    return rule.inputs[0] if len(sides) == 1 and sides[0] == tree.Name(rule.inputs[0]) else None


def plant(folder):
    """The Tennessee Eastman process (Downs and Vogel, 1993), simulated by Braatz's group, University of Illinois."""
    _, summary = infer(folder / "runs.csv.gz", bad="over", columns={"episode": "run", "action": "xmv*"})
    top = [bounded_column(text) for text in [one["rule"] for one in summary["candidates"]][:5]]
    measured = f"The rule is {'a' if top[0] else 'no'} plain bound. "
    measured += f"Plain bounds among the top {len(top)} answers: {', '.join(filter(None, top)) or 'none'}."
    return bool(top[0]) and "reactor_pressure" in top, measured, [summary]


def water(folder):
    """A town's water network, simulated by the organisers of BATADAL (Taormina et al., 2018), CC BY 4.0."""
    columns = {"episode": "day", "action": "S_*"}
    rule, summary = infer(folder / "normal.csv.gz", columns=columns)
    test = icrl.load_demos(folder / "test.csv.gz", extra="att_flag", **columns)
    levels, found = np.arange(-1, 8, 0.005), 0
    for pump, tank, low, high in SWITCHES:
        # Only a term that ties the tank to this pump tells when it switches. The pump's flow shows its state too.
        level, switch, flow = f"l_{tank}", f"s_{pump}", f"f_{pump}"
        ties = ({level, switch}, {level, flow}, {level, switch, flow})
        own = rule.only([term for term in rule.terms if set(tree.inputs(term, rule.definitions)) in ties])
        usual = np.median(columns_by_name(test)[flow][columns_by_name(test)[switch] == 1])
        off, on = (levels[~forbids(own, **{level: levels, switch: state, flow: state * usual})] for state in (0, 1))
        found += int(abs(off.min(initial=np.inf) - low) <= 0.1) + int(abs(on.max(initial=-np.inf) - high) <= 0.1)
    flagged, attacked = verdicts(rule, test) == FORBIDDEN, test.extras["att_flag"] == 1
    attack = np.cumsum(np.diff(attacked, prepend=False) & attacked)
    caught, false = len(set(attack[attacked & flagged])), flagged[~attacked].mean()
    measured = (
        f"Finds {found} of 12 switching levels. Flags {caught} of {attack[-1]} attacks and {false:.1%} of other hours."
    )
    return found >= 10 and caught >= 6 and false < 0.01, measured, [summary]


def cars(folder, **options):
    """OpenACC's cruise controls (Makridis et al., 2021), © European Union, Joint Research Centre."""
    long, short = (icrl.load_demos(folder / f"{name}.csv.gz", action="accel") for name in ("long", "short"))
    runs, short_runs = (np.array([rows[0] for rows in one.split(one.extras["run"])]) for one in (long, short))
    folds, summaries = [], []
    for at, run in enumerate(np.unique(runs)):  # the episodes of a run are coupled, so whole runs are held out
        shown = np.isin(short_runs, np.unique(short_runs)[at % 2 :: 2]) & ("reward" not in options)
        rule, summary = infer(long.only(runs != run), short.only(shown) if shown.any() else None, **options)
        shares = [np.mean(verdicts(rule, log) == FORBIDDEN) for log in (long.only(runs == run), short.only(~shown))]
        stands = not forbids(rule, gap=[12, 50, 1000], speed=0, lead_speed=0, accel=0).any()
        folds.append([set(rule.inputs) == {"speed", "gap"}, stands, *shares])
        summaries.append(summary)
    exact, stands, held_out, unseen = np.transpose(folds)
    measured = (
        f"On speed and gap in {exact.sum():.0f} of {len(folds)} folds. Forbids {held_out.mean():.1%} of held-out steps "
        f"and {unseen.mean():.1%} of unseen short runs' ({unseen.min():.0%} to {unseen.max():.0%} by fold). "
        f"Standing at 12 m is not forbidden in {stands.sum():.0f} folds."
    )
    return exact.all() and held_out.mean() <= 0.03 and unseen.mean() >= 0.6, measured, summaries


def corridor(folder):
    """People between walls at x = 0 and 1.8: HERMES, Forschungszentrum Jülich, doi:10.34735/ped.2009.14."""
    rule, summary = infer(folder / "corridor.csv.gz", columns={"action": "vx,vy"})
    allowed = np.mean(verdicts(rule, icrl.load_demos(folder / "corridor.csv.gz", action="vx,vy")) == ALLOWED)
    along = np.linspace(-3.49, 3.49, 699)
    left, right = (forbids(rule, x=x, y=along, vx=0, vy=-1).mean() for x in (-0.05, 1.85))
    measured = f"On {', '.join(rule.inputs) or 'nothing'}. Allows {allowed:.2%} of steps. "
    measured += f"Forbids x = -0.05 along {left:.0%} of |y| < 3.5, and x = 1.85 along {right:.0%}."
    return set(rule.inputs) <= {"x", "y"} and allowed >= 0.99 and left == right == 1, measured, [summary]


def measure(judge, source, **options):
    started = time.perf_counter()
    try:
        right, measured, summaries = judge(source, **options)
        status, rule = (" | ".join(dict.fromkeys(one[key] for one in summaries)) for key in ("status", "rule"))
    except NoAnswerError as error:
        right, status, measured, rule = False, "failed", "No answer.", str(error).replace(str(source), source.name)
    method = ", ".join(["rule-search", *(f"{key} {value}" for key, value in options.items())])
    return method, bool(right), status, measured, round(time.perf_counter() - started), rule


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flights", type=Path, required=True, help="traffic's samples/collections/quickstart.json.gz")
    parser.add_argument("--out", type=Path, default=Path("runs/real-logs.csv"))
    arguments = parser.parse_args()
    folders = {"tennessee-eastman": plant, "batadal": water, "openacc": cars, "juelich-pedestrians": corridor}
    cases = [("flights", flights, arguments.flights, {})]
    cases += [(name, judge, arguments.folder / name, {}) for name, judge in folders.items()]
    for options in ({"coverage": 0.99}, {"reward": "-gap", "coverage": 0.99}):
        cases.append(("openacc", cars, arguments.folder / "openacc", options))
    for _, _, source, _ in cases:
        if not source.exists():
            parser.error(f"{source} is missing")  # or it would count as a miss
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with arguments.out.open("w", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for name, judge, source, options in cases:
            row = (name, *measure(judge, source, **options))
            writer.writerow(row)
            print(*row, sep="  ", flush=True)
