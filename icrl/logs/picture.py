"""A rule on the log's own axes: where the steps lie beside what it forbids, and how near they come to each bound."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.core.colours import AGENT, EXPERT, FORBIDDEN, NEUTRAL, SHADES
from icrl.core.figures import save
from icrl.core.types import Array, Episode, Metrics, step_count
from icrl.logs.inputs import SAMPLED_STEPS, sampled_steps
from icrl.logs.offers import Offer
from icrl.logs.searches import MODEL
from icrl.runs import folder
from icrl.runs.picture import as_map, fit_map, map_columns, ticks_around

MOST_TERMS, COLUMNS = 24, 4  # of a picture
DOTS, BINS = 5_000, 60  # of a map, and of a histogram
PICTURED_RIVALS = 2  # of those in the summary's `alternatives`


def draw(
    run: Path,
    summary: Metrics,
    constraint: Constraint,
    rivals: Sequence[Offer],
    good: Sequence[Episode],
    others: Sequence[Episode],
) -> None:
    """Save the pictures of the constraint and of its likeliest rivals in the run's folder."""
    kept = [one for at, one in enumerate(good) if at not in summary["episodes_set_aside"]]
    by_colour = {colour: episodes for colour, episodes in ((AGENT, others), (EXPERT, kept)) if episodes}
    name_of_others = "adversaries in the fitted model" if summary["rests_on"] == MODEL else summary["rests_on"]
    names = {FORBIDDEN: "forbidden", EXPERT: "good episodes"} | ({AGENT: name_of_others} if others else {})
    intervals = [one["interval"] for one in summary.get("bounds", ())]
    title = f"{summary['status'].capitalize()}: {summary['rule']}"
    save(_figure(title, constraint, intervals, by_colour, names), run / folder.PICTURE)
    for place, rival in enumerate(rivals, 2):
        if str(rival.rule) in summary["alternatives"][:PICTURED_RIVALS]:
            figure = _figure(f"A rival: {rival.rule}", rival.rule, [None] * len(rival.rule.found), by_colour, names)
            save(figure, run / folder.CANDIDATE_PICTURE.format(place))


def _figure(
    title: str,
    constraint: Constraint,
    intervals: Sequence[Sequence[float] | None],
    by_colour: dict[str, Sequence[Episode]],
    names: dict[str, str],
) -> Figure:
    """For each term, a map of what it alone forbids, and below that the values of its formula."""
    rule = constraint if isinstance(constraint, Rule) else None  # a network has no formulas to draw
    terms = rule.found[:MOST_TERMS] if rule else ()
    columns, bands = min(len(terms), COLUMNS), ceil(len(terms) / COLUMNS)
    figure = Figure(figsize=(max(7, 4.2 * columns), 1 + 6.5 * bands if terms else 5), layout="constrained")
    title = shorten(title, 300)
    if len(intervals) > MOST_TERMS:
        title += f" (the first {MOST_TERMS} of {len(intervals)} terms)"
    figure.suptitle(fill(title, int(10 * figure.get_figwidth())), fontweight="bold", fontsize=11, parse_math=False)
    dots = {colour: sampled_steps(episodes) for colour, episodes in by_colour.items()}
    if rule and terms:
        grid = figure.add_gridspec(2 * bands, columns, height_ratios=(1.7, 1) * bands)
        for at, (term, interval) in enumerate(zip(terms, intervals, strict=False)):
            band, column = divmod(at, columns)
            alone = Rule(rule.spaces, [term], rule.specification.definitions)
            # A bound on one input is drawn against another that the rule uses.
            _map(figure.add_subplot(grid[2 * band, column]), alone, [*alone.inputs, *constraint.inputs], dots)
            _distribution(figure.add_subplot(grid[2 * band + 1, column]), rule, term, interval, by_colour)
    else:
        _map(figure.add_subplot(), constraint, constraint.inputs, dots)
    key = [Patch(color=colour, label=name) for colour, name in names.items()]
    figure.legend(handles=key, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _map(axes: Axes, constraint: Constraint, wanted: Sequence[str], dots: dict[str, Array]) -> None:
    spaces, inputs = constraint.spaces, np.concatenate(list(dots.values()))
    columns = map_columns(spaces, wanted, inputs)
    ticks = [ticks_around(inputs[:, column], spaces, column) for column in columns]
    axes.pcolormesh(*ticks, as_map(constraint.highest_cost, dots[EXPERT], columns, ticks), cmap=SHADES, vmin=0, vmax=1)
    for colour, steps in dots.items():
        axes.plot(*steps[:: 1 + len(steps) // DOTS, columns].T, ".", color=colour, ms=2, alpha=0.4)
    fit_map(axes, [spaces.input_names[column] for column in columns], ticks, ())


def _distribution(
    axes: Axes, rule: Rule, term: Term, interval: Sequence[float] | None, by_colour: dict[str, Sequence[Episode]]
) -> None:
    limit, values = term.limit, {}
    for colour, episodes in by_colour.items():
        stride = 1 + step_count(episodes) // (4 * SAMPLED_STEPS)
        steps = Steps(episodes[::stride], rule.spaces.symbols, rule.specification.definitions, rule.spaces.dt)
        oriented = steps.oriented(term)
        values[colour] = limit.sign * oriented[np.isfinite(oriented)]
    # A ratio can have a tail without end on its harmless side.
    ends = np.quantile(np.concatenate(list(values.values())), (0.02, 0.999) if limit.above else (0.001, 0.98))
    ends = np.array([min(ends[0], limit.value), max(ends[1], limit.value)])
    ends += np.array([-0.1, 0.1]) * (np.ptp(ends) or 1)
    axes.axvspan(limit.value, ends[int(limit.above)], color=FORBIDDEN, lw=0)
    for colour, shown in values.items():
        shares = np.full(len(shown), 1 / max(1, len(shown)))
        axes.hist(shown, np.linspace(ends[0], ends[1], BINS).tolist(), weights=shares, color=colour, alpha=0.65)
    for end in interval or ():
        axes.axvline(end, color=NEUTRAL, ls=":", lw=1)
    name = shorten(limit.expression, 60)
    if term.conditions:
        name += ", where the term applies"
    axes.set(xlabel=name, ylabel="share of steps", xlim=ends)
    axes.set_title("Dotted: the bound's 95% interval" if interval else "", fontsize="small")
    axes.spines[["top", "right"]].set_visible(False)
