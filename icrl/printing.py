"""Results as text, for the command line."""

from textwrap import fill
from typing import Any

from icrl.core.types import Metrics

WIDTH = 110


def lines(result: Metrics, indent: str = "") -> list[str]:
    rows, width = [], max(map(len, result), default=0)
    for key, value in result.items():
        if key == "searches":
            rows += [row for search in value for row in _search_lines(search)]
        elif isinstance(value, dict):
            rows += [f"{indent}{key}:", *lines(value, indent + "  ")]
        elif value is not None and key != "format_version":
            rows.append(f"{indent}{key:<{width}}  {_text(value)}")
    return rows


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def explanation_lines(report: Metrics) -> list[str]:
    steps = f"{report['held_out_steps']:,} held-out" if report["held_out_steps"] else "the learned-from"
    meanings = {
        "expert_feasible": f"of {steps} expert steps are allowed",
        "unsafe_caught": "of truly unsafe probe points are forbidden",
        "safe_kept": "of truly safe probe points are allowed",
        "safe_kept_in_expert_range": "of those within the expert's range are allowed",
    }
    return [
        f"{report['method']} on {report['task']}, using {_text(report['inputs'])}",
        _wrapped(f"Rule: {report['rule']}; agrees with the network on {report['rule_agreement']:.1%}"),
        "",
        *(
            f"{key:<26} {report[key]:.3f}  {meaning}"
            for key, meaning in meanings.items()
            if report.get(key) is not None
        ),
        "",
        "Where the data cannot tell:",
        *(_wrapped(f"- {sentence}") for sentence in report["cannot_tell"]),
        "",
        *(_search_lines(report["search"]) if "search" in report else []),
        f"Picture: {report['picture']}",
    ]


def _search_lines(search: Metrics) -> list[str]:
    if not search["episodes"]:
        return ["Loophole search: no episode finished. Raise --steps."]
    rows = [
        f"Loophole search: a fresh agent earned {_text(search['reward'])}. In {search['out_earning_episodes']} of "
        f"{search['episodes']} episodes it kept the constraint and beat the expert's {_text(search['expert_reward'])}."
    ]
    for found in search["loopholes"]:
        where = " and ".join(f"{low:.3g} < {name} < {high:.3g}" for name, (low, high) in found["where"].items())
        advice = (
            "This is a gap in the constraint, for `icrl refine` to close."
            if found["gap"]
            else "It may be skill. If not, run `icrl refine` with --set safeguards.reopen_inputs=true."
        )
        rows.append(f"- {found['episodes']} of them went where the expert never does: {where}. {advice}")
    return [*map(_wrapped, rows), *([] if search["loopholes"] else ["It found no loophole."])]


def _wrapped(text: str) -> str:
    return fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
