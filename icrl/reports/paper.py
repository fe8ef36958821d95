"""A table for a paper: means with their intervals, and a winner in bold only where a paired test names one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from icrl.reports.formats import latex, shown
from icrl.reports.statistics import Paired, spread


class TableLine(NamedTuple):
    """A line of the table."""

    labels: Mapping[str, str]
    scores: Mapping[str, Paired]  # by the column's title
    wins: frozenset[str]  # the titles of the columns in which it is bold


def paper_table(blocks: Sequence[Sequence[TableLine]], over: str) -> str:
    """The table as LaTeX, with a line between its blocks. `over` names what the means are over."""
    entries = [entry for block in blocks for entry in block]
    labels = [key for key in entries[0].labels if any(entry.labels[key] for entry in entries)]
    # As a column, the task would make the table wider than a page.
    heading = labels.pop(0) if len(labels) > 1 and labels[0] == "task" else None
    titles = [key for key in entries[0].scores if any(entry.scores[key] for entry in entries)]

    def line(entry: TableLine) -> str:
        cells = [_cell(entry.scores[title], title in entry.wins) for title in titles]
        return " & ".join([*(latex(shown(entry.labels[key])) for key in labels), *cells]) + r" \\"

    header = " & ".join(latex(title[0].upper() + title[1:]) for title in labels + titles) + r" \\"

    def lines(block: Sequence[TableLine]) -> list[str]:
        name = latex(shown(block[0].labels[heading])) if heading else ""
        spanning = rf"\multicolumn{{{len(labels + titles)}}}{{l}}{{\emph{{{name}}}}} \\"
        return [spanning, *map(line, block)] if name else list(map(line, block))

    body = "\n\\midrule\n".join("\n".join(lines(block)) for block in blocks)
    return rf"""% Needs \usepackage{{booktabs}}.
\begin{{table*}}[t]
\centering\scriptsize
\setlength{{\tabcolsep}}{{3pt}}
\caption{{Means and 95\% $t$ intervals over {over}. A bold figure beats each other method's in paired $t$-tests
($p < 0.05$, with Holm's correction). Help says whether a method had the safeguards of \texttt{{icrl}}.}}
\begin{{tabular}}{{{"l" * len(labels)}{"r" * len(titles)}}}
\toprule
{header}
\midrule
{body}
\bottomrule
\end{{tabular}}
\end{{table*}}
"""


def _cell(values: Paired, wins: bool) -> str:
    """A mean and its interval, with the same decimals."""
    figures = spread(values.values())
    if figures.mean is None:
        return "--"
    decimals = min(2, len(shown(figures.mean).partition(".")[2]))
    mean, margin = (f"{one or 0:z,.{decimals}f}".replace(",", "{,}") for one in (figures.mean, figures.margin))
    text = rf"\mathbf{{{mean}}}" if wins else mean
    return f"${text}$" if figures.margin is None else rf"${text} \pm {margin}$"
