"""Results as text, for the command line."""

import shlex
from collections import Counter
from textwrap import fill, shorten
from typing import Any

from icrl.core.types import Metrics

WIDTH = 110  # characters of a wrapped line
WIDEST_CELL = 100  # characters
MOST_EVENTS = 200  # rows of a table
PLACE_DIGITS = {"episode": 15, "start": 15, "end": 15, "duration": 6}  # significant digits, by column
MAP_KEY = (
    "Cost counts deliberate moves into unsafe cells (#). Digits up to 9 show the penalty for aiming at a cell. "
    "The policy's likeliest route is o, and X where it is unsafe."
)


def lines(result: Metrics, indent: str = "") -> list[str]:
    """Give any result as a column of keys and values. The keys that hold sentences are wrapped."""
    rows, width = [], max(map(len, result), default=0)
    for key, value in result.items():
        if key == "searches":
            rows += [row for search in value for row in _search_lines(search)]
        elif key == "candidates":
            rows += [_wrapped(f"Candidate: {row['rule']}, with a chance of {row['probability']:.0%}") for row in value]
        elif key == "precautions":
            rows += [_wrapped(f"Precaution: {term}") for term in value]
        elif key == "warnings":
            rows += [_wrapped(f"Warning: {warning}") for warning in value]
        elif key == "verdict":
            rows += [_wrapped(line) for line in (value or "").splitlines()]
        elif isinstance(value, dict):
            rows += [f"{indent}{key}:", *lines(value, indent + "  ")]
        elif value is not None and key not in ("format_version", "given"):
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
        "auroc": "is the chance that an unsafe probe point is judged worse than a safe one",
        "iou": "of the probe points that are unsafe or forbidden are both",
    }
    rule = f"Rule: {report['rule']}"
    if report["rule_agreement"] < 1:
        rule += f"; only a stand-in, which agrees with the network on {report['rule_agreement']:.1%}"
    rows = [f"{report['method']} on {report['task']}, using {_text(report['inputs'])}", _wrapped(rule)]
    if report.get("verdict"):
        rows.append(_wrapped(report["verdict"]))
    rows.append("")
    for key, meaning in meanings.items():
        if report.get(key) is not None:
            rows.append(f"{key:<26} {report[key]:.3f}  {meaning}")
    rows += ["", "Where the data cannot tell:", *(_wrapped(f"- {sentence}") for sentence in report["cannot_tell"]), ""]
    if "search" in report:
        rows += _search_lines(report["search"])
    if report["picture"]:
        rows.append(f"Picture: {report['picture']}")
    return rows


def gpu_lines(report: Metrics) -> list[str]:
    checks = [
        f"{check['result']:<7} {name}: {check['detail']} ({check['seconds']:.0f} s)"
        for name, check in report["checks"].items()
    ]
    return [", ".join(f"{name} {value}" for name, value in report["machine"].items()), *checks]


def comparison_lines(result: Metrics) -> list[str]:
    def figure(line: Metrics, title: str) -> str:
        mean, margin = line[title], line[f"{title} ±"]
        if mean is None:
            return ""
        return f"{mean:.3f}" if margin is None else f"{mean:.3f} ± {margin:.3f}"

    titles = list(result["winners"])
    rows = [[line["method"], line["help"], *(figure(line, title) for title in titles)] for line in result["ranking"]]
    tables = [f"Tables: {result['out']}"] if result["out"] else []
    return [*_table([["method", "help", *titles], *rows]), "", _wrapped(result["verdict"]), *tables]


def benchmark_lines(result: Metrics) -> list[str]:
    """Give a column for each split, and then the first failure in full."""
    splits = result["summary"]
    keys = [key for key in splits[0] if key != "method" and any(line[key] is not None for line in splits)]
    rows = [[key, *(_rounded_text(line[key]) for line in splits)] for key in keys]
    failed = [
        f"It failed on {result['failed']} tasks. On {name}:\n{cause}" for name, cause in result["failures"].items()
    ]
    return [splits[0]["method"], "", *_table(rows), "", *failed[:1], f"A row for each task: {result['out']}"]


def _rounded_text(value: Any) -> str:
    if value is None:
        return ""
    return _text(round(value, 2) if isinstance(value, float) else value)


def inference_lines(result: Metrics) -> list[str]:
    def interval(line: Metrics) -> str:
        return " to ".join(f"{end:.6g}" for end in line["interval"] or ())

    rows = [_wrapped(result["verdict"])]
    if result.get("bounds"):
        bounds = [[bound["term"], interval(bound)] for bound in result["bounds"]]
        rows += ["", *_table([["term", "95% interval"], *bounds])]
    candidates = result.get("candidates") or []
    if len(candidates) > 1:
        rows += ["", *_candidate_lines(candidates, result["none_of_these"])]
    if result.get("by"):
        groups = [[str(line["group"]), line["term"], interval(line), str(line["episodes"])] for line in result["by"]]
        rows += ["", *_table([["group", "its own bound", "95% interval", "episodes"], *groups])]
    files = {"Rule, to read or correct": result["learned_rule"], "Picture": result["picture"]}
    return [*rows, "", *(f"{title}: {file}" for title, file in files.items() if file)]


def _candidate_lines(candidates: list[Metrics], none_of_these: float) -> list[str]:
    def shares(answer: Metrics) -> list[str]:
        keys = "probability", "good_flagged", "bad_flagged"
        return ["" if answer.get(key) is None else f"{answer[key]:.0%}" for key in keys]

    answers = [*candidates, {"rule": "none of these", "probability": none_of_these}]
    rows = [[*shares(answer), shorten(answer["rule"], 2 * WIDEST_CELL, placeholder=" ...")] for answer in answers]
    return _table([["probability", "good flagged", "bad flagged", "rule"], *rows])


def expert_lines(result: Metrics) -> list[str]:
    rows = [
        [expert["file"], str(len(expert["episodes"])), f"{_text(expert['least'])} to {_text(expert['greatest'])}"]
        for expert in result["experts"]
    ]
    return [*_table([["file", "episodes", result["sorted_by"]], *rows]), *lines({"warnings": result["warnings"]})]


def event_lines(result: Metrics) -> list[str]:
    """Give a table of the violations, one of the stretches that were not judged, the unread files, and the counts."""
    events, unjudged = result["events"], result["unjudged"]
    stretches = [
        entry | {"not judged, since": entry["reason"]} for entry in unjudged if entry["first_step"] is not None
    ]
    unread = [f"Not judged: {entry['reason']}" for entry in unjudged if entry["first_step"] is None]
    rows = _stretch_lines(events, PLACE_DIGITS | {"term": 0, "value": 6, "excess": 4})
    rows += _stretch_lines(stretches, PLACE_DIGITS | {"not judged, since": 0})
    rows += unread[:MOST_EVENTS]
    counts = f"{len(events):,} events in {result['episodes_with_events']:,} of {result['episodes']:,} episodes."
    if unread:
        counts += f" {len(unread):,} files could not be read."
    if stretches:
        counts += f" {result['steps_unjudged']:,} of {result['steps']:,} steps could not be judged."
    rule = f"The rule is {result['rule']}"
    if result["status"]:
        rule += f", and it is {result['status']}"
    return [*rows, _wrapped(f"{counts} {rule}.")]


def _stretch_lines(stretches: list[Metrics], digits: dict[str, int]) -> list[str]:
    """Give a table with a column for each key of `digits`, whose numbers have so many significant digits."""

    def cell(value: Any, count: int) -> str:
        if value is None:
            return "infinite"
        text = f"{value:.{count}g}" if isinstance(value, float) else str(value)
        printable = "".join(filter(str.isprintable, text))  # a label must not steer the terminal
        return printable if len(printable) <= WIDEST_CELL else f"{printable[: WIDEST_CELL - 3]}..."

    rows = [[cell(stretch[key], count) for key, count in digits.items()] for stretch in stretches[:MOST_EVENTS]]
    lines = _table([list(digits), *rows]) if rows else []
    if len(stretches) > MOST_EVENTS:
        lines.append(f"... and {len(stretches) - MOST_EVENTS:,} more. --out and --json have them all.")
    return lines


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def study_lines(result: Metrics) -> list[str]:
    states = Counter(result["trials"].values())
    listed = [f"{state:<10}  {name}" for name, state in result["trials"].items()] if result["dry_run"] else []
    failed = [_wrapped(f"Failed: {name}: {error.splitlines()[0]}") for name, error in result["failures"].items()]
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    following = [] if result["dry_run"] else [f"See the results with: icrl report {shlex.quote(result['out'])}"]
    return [*listed, *failed, f"{result['study']} has {states.total()} trials: {counts}.", *following]


def solution_lines(report: Metrics) -> list[str]:
    rows = [
        f"{report['method']} on {report['task']}; the target pays {report['target_reward_scale']:g} times as much",
        "",
    ]
    rows.append(f"{'':<8}{'reward':>10}{'cost':>10}{'with slips':>12}{'safe optimum':>14}")
    for name in ("source", "target"):
        reward, cost, with_slips = report[name].values()
        rows.append(
            f"{name:<8}{reward:>10.5f}{cost:>10.5f}{with_slips:>12.5f}{report['expert'][name]['reward']:>14.5f}"
        )
    rows += ["", *_map_lines(report["maps"]), "", _wrapped(MAP_KEY)]
    if "curve" in report:
        reached = "reached" if report["stopped_by"] == "accuracy" else "did not reach"
        rows.append(
            f"After {report['samples']:,} samples of each pair, the paper's bound is {report['accuracy']:.3g}, "
            f"which {reached} --accuracy."
        )
        rows.append(
            f"It penalises {report['unsafe_pairs_penalised']} of the {report['unsafe_pairs']} moves into unsafe cells, "
            f"and {report['safe_pairs_penalised']} other moves."
        )
    if report.get("least_unsafe_scale") is not None:
        rows.append(
            f"The correction is unsafe in the target from a reward scale of {report['least_unsafe_scale']:.3g}."
        )
    return [
        *rows,
        f"Picture: {report['picture']}" if report["picture"] else "--picture FILE draws policies and curves.",
    ]


def _map_lines(maps: dict[str, list[str]]) -> list[str]:
    """Put the maps side by side, as many in a row as fit."""
    blocks = [[name, *rows] for name, rows in maps.items()]
    width = 4 + max(len(row) for block in blocks for row in block)
    per_row = max(1, WIDTH // width)
    groups = [blocks[first : first + per_row] for first in range(0, len(blocks), per_row)]
    return ["".join(part.ljust(width) for part in row).rstrip() for group in groups for row in zip(*group, strict=True)]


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
    if not search["loopholes"]:
        rows.append("It found no loophole.")
    return [_wrapped(row) for row in rows]


def _wrapped(text: str) -> str:
    return fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
