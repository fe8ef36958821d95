"""Which row of a panel leads on each measure, and whether its seeds show that."""

from collections.abc import Sequence

from icrl.audit.scores import CONSTRAINT_SCORES
from icrl.reports.gathering import Gathered, ResultRow
from icrl.reports.paper import TableLine, paper_table
from icrl.reports.statistics import Contest, Paired, contest

BASELINES = ("oracle", "unconstrained")
EARNED, RATE = "feasible reward", "violation rate"
MEASURES = (EARNED, RATE, *CONSTRAINT_SCORES.values())


def by_seed(row: ResultRow, measure: str) -> Paired:
    key = {EARNED: "earned", RATE: "violation_rate"}.get(measure, measure.lower())
    holders = {one.trial.seed: one.summary if measure in (EARNED, RATE) else one.audit for one in row.results}
    return {seed: value for seed, holder in holders.items() if holder and (value := getattr(holder, key)) is not None}


def judged(rows: Sequence[ResultRow]) -> list[ResultRow]:
    """A baseline competes only with other baselines."""
    return [row for row in rows if row.label.method not in BASELINES] or list(rows)


def contest_of(rows: Sequence[ResultRow], measure: str) -> Contest:
    return contest({row.name: by_seed(row, measure) for row in rows}, lower_is_better=measure == RATE)


def study_table(gathered: Gathered) -> str:
    blocks, panels = [], gathered.panels
    for title, rows in panels.items():
        winners = {measure: contest_of(judged(rows), measure).winner for measure in MEASURES}
        has_cost = any(by_seed(row, RATE) for row in rows)
        blocks.append(
            [
                TableLine(
                    {"task": title * (len(panels) > 1), "method": row.name, "help": row.help}
                    | {"seeds": str(len(row.summaries))},
                    {"reward": {} if has_cost else by_seed(row, EARNED)}
                    | {measure: by_seed(row, measure) if has_cost else {} for measure in MEASURES},
                    frozenset(one if has_cost else "reward" for one, name in winners.items() if name == row.name),
                )
                for row in rows
            ]
        )
    return paper_table(blocks, "seeds")
