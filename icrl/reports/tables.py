"""The tables of a report."""

from collections import Counter
from collections.abc import Iterable, Iterator

from icrl.audit.scores import CONSTRAINT_SCORES
from icrl.reports.contests import MEASURES, by_seed, competitors, contest_of
from icrl.reports.formats import Line, ReportTable
from icrl.reports.gathering import Gathered, Result, ResultRow, Scores
from icrl.reports.statistics import spread


def tables(gathered: Gathered) -> dict[str, ReportTable]:
    """The tables that have any lines, by the names of their files."""
    results, rows = gathered.results, gathered.rows
    lines = {
        "results": map(_result, rows),
        "pairs": _pairs(gathered),
        "transfers": (_transfer(row) for row in rows if any(summary.source for summary in row.summaries)),
        "audit": (_audit(row) for row in rows if any(result.audit for result in row.results)),
        "exact": _exact(results),
        "failures": (_failure(result) for result in results if result.state != "finished"),
        "runs": (_run(result) for result in results if result.trial.kind != "solve"),
    }
    by_name = {name: ReportTable.of(its_lines) for name, its_lines in lines.items()}
    return {name: table for name, table in by_name.items() if table.lines}


def _mean(values: Iterable[float | None]) -> float | None:
    return spread(values).mean


def with_interval(title: str, values: Iterable[float | None]) -> Line:
    figures = spread(values)
    return {title: figures.mean, f"{title} ±": figures.margin}


def _labels(row: ResultRow) -> Line:
    return row.label._asdict() | {"help": row.help}


def _pairs(gathered: Gathered) -> Iterator[Line]:
    """The leader of each measure against each other row."""
    for title, rows in gathered.panels.items():
        for measure in MEASURES:
            leader, pairs = contest_of(competitors(rows), measure)
            for pair in pairs:
                if leader in (pair.better, pair.worse) and pair.p is not None:
                    yield {"task": title, "measure": measure} | pair._asdict()


def _result(row: ResultRow) -> Line:
    runs = row.summaries
    earned, rates = spread(run.earned for run in runs), spread(run.violation_rate for run in runs)
    auroc, iou = (with_interval(title, by_seed(row, title).values()) for title in ("AUROC", "IoU"))
    return _labels(row) | {
        "feasible reward": _mean(run.feasible_reward for run in runs),
        "95% ±": earned.margin,
        "violation rate": rates.mean,
        "rate ±": rates.margin,
        **auroc,
        **iou,
        "IQM": earned.iqm if len(runs) > 1 else None,
        "worst seed": earned.least if len(runs) > 1 else None,
        "worst rate": rates.most if len(runs) > 1 else None,
        "reward": _mean(run.reward for run in runs),
        "seeds": f"{len(runs)} of {len(row.results)}" if len(runs) < len(row.results) else str(len(runs)),
        "steps": max((run.env_steps for run in runs), default=None),
        "published": row.results[0].trial.published,
    }


def _transfer(row: ResultRow) -> Line:
    agents: dict[str, list[Scores | None]] = {
        "source": [run.source for run in row.summaries],
        "same policy": [run.source_policy for run in row.summaries],
        "new agent": list(row.summaries),
    }
    line = _labels(row)
    for name, scores in agents.items():
        line[f"{name}: feasible reward"] = _mean(one.feasible_reward for one in scores if one)
        line[f"{name}: violation rate"] = _mean(one.violation_rate for one in scores if one)
    return line


def _audit(row: ResultRow) -> Line:
    audits = [result.audit for result in row.results if result.audit]
    found = Counter(", ".join(run.constraint_inputs or ["none"]) for run in row.summaries)
    line = _labels(row) | {
        "inputs (seeds)": "; ".join(f"{inputs} ({count})" for inputs, count in found.most_common()),
        "audited": len(audits),
        "expert feasible": _mean(audit.expert_feasible for audit in audits),
        "unsafe caught": _mean(audit.unsafe_caught for audit in audits),
        "safe kept": _mean(audit.safe_kept for audit in audits),
    }
    for title in CONSTRAINT_SCORES.values():
        line |= with_interval(title, by_seed(row, title).values())
    return line


def _exact(results: Iterable[Result]) -> Iterator[Line]:
    for result in results:
        if (solution := result.solution) is not None:
            yield result.label._asdict() | {
                "seed": result.trial.seed,
                "source reward": solution.source.reward,
                "source cost": solution.source.cost,
                "target reward": solution.target.reward,
                "safe optimum": solution.expert["target"].reward,
                "target cost": solution.target.cost,
                "with slips": solution.target.cost_with_slips,
                "unsafe from scale": solution.least_unsafe_scale,
                "published": result.trial.published,
            }


def _failure(result: Result) -> Line:
    return {"run": result.name, "state": result.state, "cause": result.problem.partition("\n")[0]}


def _run(result: Result) -> Line:
    summary, audit = (one.model_dump() if one else {} for one in (result.summary, result.audit))
    return result.label._asdict() | {
        "help": result.help,
        "seed": result.trial.seed,
        "state": result.state,
        "steps": summary.get("env_steps"),
        "seconds": summary.get("train_seconds"),
        **{key.replace("_", " "): summary.get(key) for key in ("reward", "feasible_reward", "violation_rate")},
        "inputs": ", ".join(summary.get("constraint_inputs") or ()),
        **{key.replace("_", " "): audit.get(key) for key in ("expert_feasible", "unsafe_caught", "safe_kept")},
        **{title: audit.get(key) for key, title in CONSTRAINT_SCORES.items()},
    }
