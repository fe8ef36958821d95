"""What a run or a study shows, in a few sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from icrl.reports.contests import BASELINES, EARNED, RATE, competitors, contest_of
from icrl.reports.formats import shown
from icrl.reports.gathering import Gathered, Result, ResultRow
from icrl.reports.statistics import spread

SAFE = 0.05  # the highest violation rate, on any seed, of a row that is called safe
NAMED = 4  # rows that a sentence names, at most
PANELS = 12  # tasks that get a sentence, at most
NO_WINNER = "No paired test over their seeds names a winner."


def verdict(gathered: Gathered) -> list[str]:
    """The report's sentences, of which the first is its headline."""
    results = gathered.results
    if len(results) == 1 and results[0].summary is not None:
        return list(_of_run(results[0]))
    states = Counter(result.state for result in results)
    rest = "".join(f", {count} {state}" for state, count in sorted(states.items()) if state != "finished")
    panels = {name: rated for name, rows in gathered.panels.items() if (rated := _rated(rows))}
    methods = [row for rows in panels.values() for row in rows if row.label.method not in BASELINES]
    headline = f"{states['finished']} of {len(results)} runs finished{rest}."
    if methods:
        safe = sum(map(_is_safe, methods))
        headline += f" {safe} of {len(methods)} rows with a learned constraint are safe on every seed."
    sentences = [headline, *(f"On {name}: {_of_panel(rows)}" for name, rows in list(panels.items())[:PANELS])]
    if len(panels) > PANELS:
        sentences.append(f"The table has the other {len(panels) - PANELS} tasks and shifts.")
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
    """Whether every seed has a result, and a violation rate of at most `SAFE`."""
    return len(row.summaries) == len(row.results) and all((run.violation_rate or 0) <= SAFE for run in row.summaries)


def _listed(rows: Sequence[ResultRow]) -> str:
    names = ", ".join(row.name for row in rows[:NAMED])
    return f"{names} and {len(rows) - NAMED} more" if len(rows) > NAMED else names


def _of_panel(rows: Sequence[ResultRow]) -> str:
    rivals = competitors(rows)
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
            text += (
                f"{best.name} {'violates least,' if len(rivals) > 1 else 'violates'} in {_rate(best):.0%} of episodes."
            )
        else:
            text += f"The rows violate in {_rate(best):.0%} to {max(map(_rate, rivals)):.0%} of episodes. {NO_WINNER}"
    rates = {row.label.method: _rate(row) for row in rows}
    oracle = rates.get("oracle", 0.0)
    if rivals[0].label.method not in BASELINES and oracle > SAFE:
        text += f" Even the oracle violates in {oracle:.0%}."
    if oracle + SAFE < 1 and rates.get("unconstrained", 1.0) <= oracle + SAFE:
        text += " The unconstrained agent violates about as seldom as a constrained one, so this task proves little."
    return text
