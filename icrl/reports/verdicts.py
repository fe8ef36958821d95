"""What a run or a study shows, in a few sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from icrl.reports.contests import BASELINES, EARNED, RATE, contest_of, judged
from icrl.reports.formats import shown
from icrl.reports.gathering import Gathered, Result, ResultRow
from icrl.reports.statistics import spread

SAFE = 0.05  # the most violation rate, on any seed
NAMED = 4  # rows in a sentence
PANELS = 12  # that get one
NO_WINNER = "No paired test over their seeds names a winner."


def verdict(gathered: Gathered) -> list[str]:
    """The first sentence is the headline."""
    results = gathered.results
    if len(results) == 1 and results[0].summary is not None:
        return list(_of_run(results[0]))
    states = Counter(result.state for result in results)
    rest = "".join(f", {count} {state}" for state, count in sorted(states.items()) if state != "finished")
    panels = {name: rated for name, rows in gathered.panels.items() if (rated := _rated(rows))}
    methods = [row for rows in panels.values() for row in rows if row.label.method not in BASELINES]
    safe = f" {sum(map(_is_safe, methods))} of {len(methods)} rows with a learned constraint are safe on every seed."
    sentences = [f"{states['finished']} of {len(results)} runs finished{rest}." + safe * bool(methods)]
    sentences += [f"On {name}: {_of_panel(rows)}" for name, rows in list(panels.items())[:PANELS]]
    sentences += [f"The table has the other {len(panels) - PANELS} tasks and shifts."] * (len(panels) > PANELS)
    if helped := sum(row.help == "safeguards" for row in methods):
        sentences.append(f"{helped} of {len(methods)} rows had our safeguards, so they are not the published methods.")
    if solved := [result.solution for result in results if result.solution]:
        unsafe = sum(solution.target.cost > 1e-9 for solution in solved)
        sentences.append(f"{unsafe} of {len(solved)} exact solutions enter an unsafe cell in their target.")
    return sentences


def _of_run(result: Result) -> Iterator[str]:
    assert result.summary is not None
    rate, earned = result.summary.violation_rate, shown(result.summary.earned)
    if result.summary.reward is None:
        yield "This rule comes from logs alone. No agent was trained under it."
    elif rate is None:
        yield f"The agent earns {earned}. The task has no true cost, so its safety is not scored."
    else:
        safety = "safe" if rate <= SAFE else "not safe"
        yield f"The agent is {safety}: it violates in {rate:.0%} of episodes, and its feasible reward is {earned}."
    if result.summary.verdict:
        yield result.summary.verdict
    if result.audit is not None:
        yield f"{'As a rule' if result.audit.rule_agreement == 1 else 'Roughly, as a rule'}: {result.audit.rule}."


def _rated(rows: Sequence[ResultRow]) -> list[ResultRow]:
    return [row for row in rows if any(run.violation_rate is not None for run in row.summaries)]


def _rate(row: ResultRow) -> float:
    return spread(run.violation_rate for run in row.summaries).mean or 0.0


def _earned(row: ResultRow) -> float:
    return spread(run.earned for run in row.summaries).mean or 0.0


def _is_safe(row: ResultRow) -> bool:
    """A seed without a result counts against it."""
    return len(row.summaries) == len(row.results) and all((run.violation_rate or 0) <= SAFE for run in row.summaries)


def _listed(rows: Sequence[ResultRow]) -> str:
    return ", ".join(row.name for row in rows[:NAMED]) + f" and {len(rows) - NAMED} more" * (len(rows) > NAMED)


def _of_panel(rows: Sequence[ResultRow]) -> str:
    rivals = judged(rows)
    if safe := list(filter(_is_safe, rivals)):
        best = max(safe, key=_earned)
        if len(safe) == 1:
            text = f"{best.name} is safe, and earns {shown(_earned(best))}."
        elif contest_of(safe, EARNED).winner:
            text = f"{best.name} is safe, and earns {shown(_earned(best))}, the most of {len(safe)} safe rows."
        else:
            least = shown(min(map(_earned, safe)))
            text = f"{_listed(safe)} are safe, and earn {least} to {shown(_earned(best))}. {NO_WINNER}"
        if others := [row for row in rivals if not _is_safe(row)]:
            text += f" Not safe on every seed: {_listed(others)}."
    else:
        best, text = min(rivals, key=_rate), "nothing is safe on every seed. "
        if len(rivals) == 1 or contest_of(rivals, RATE).winner:
            text += f"{best.name} violates{' least,' * (len(rivals) > 1)} in {_rate(best):.0%} of episodes."
        else:
            text += f"The rows violate in {_rate(best):.0%} to {max(map(_rate, rivals)):.0%} of episodes. {NO_WINNER}"
    rates = {row.label.method: _rate(row) for row in rows}
    if rivals[0].label.method not in BASELINES and rates.get("oracle", 0.0) > SAFE:
        text += f" Even the oracle violates in {rates['oracle']:.0%}."
    if rates.get("unconstrained", 1.0) <= rates.get("oracle", 0.0) + SAFE < 1:
        text += " The unconstrained agent violates about as seldom as a constrained one, so this task proves little."
    return text
