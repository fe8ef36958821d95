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
    """A row's value of the measure for each seed that has one."""
    key = {EARNED: "earned", RATE: "violation_rate"}.get(measure, measure.lower())
    values = {}
    for result in row.results:
        record = result.summary if measure in (EARNED, RATE) else result.audit
        if record and getattr(record, key) is not None:
            values[result.trial.seed] = getattr(record, key)
    return values


def competitors(rows: Sequence[ResultRow]) -> list[ResultRow]:
    """The rows that are compared. Baselines are left out, unless there are no others."""
    return [row for row in rows if row.label.method not in BASELINES] or list(rows)


def contest_of(rows: Sequence[ResultRow], measure: str) -> Contest:
    return contest({row.name: by_seed(row, measure) for row in rows}, lower_is_better=measure == RATE)


def study_table(gathered: Gathered) -> str:
    """A LaTeX table for a paper, with a block for each task."""
    panels = gathered.panels
    return paper_table([_block(title if len(panels) > 1 else "", rows) for title, rows in panels.items()], "seeds")


def _block(task: str, rows: Sequence[ResultRow]) -> list[TableLine]:
    winners = {measure: contest_of(competitors(rows), measure).winner for measure in MEASURES}
    has_true_cost = any(by_seed(row, RATE) for row in rows)
    lines = []
    for row in rows:
        labels = {"task": task, "method": row.name, "help": row.help, "seeds": str(len(row.summaries))}
        wins = frozenset(measure for measure, winner in winners.items() if winner == row.name)
        scores: dict[str, Paired] = {title: {} for title in ("reward", *MEASURES)}
        if has_true_cost:
            scores |= {measure: by_seed(row, measure) for measure in MEASURES}
        else:
            scores["reward"] = by_seed(row, EARNED)
            wins = frozenset(["reward"] if wins else [])
        lines.append(TableLine(labels, scores, wins))
    return lines
