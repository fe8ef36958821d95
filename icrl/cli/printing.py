"""Results as text, for the command line."""

import shlex
from collections import Counter
from textwrap import fill, shorten
from typing import Any

from icrl.core.types import Metrics

WIDTH, MOST_EVENTS, WIDEST_CELL = 110, 200, 100
MAP_KEY = (
    "Cost counts deliberate moves into unsafe cells (#). Digits up to 9 show the penalty for aiming at a cell. "
    "The policy's likeliest route is o, and X where it is unsafe."
)


def lines(result: Metrics, indent: str = "") -> list[str]:
    rows, width = [], max(map(len, result), default=0)
    for key, value in result.items():
        if key == "searches":
            rows += [row for search in value for row in _search_lines(search)]
        elif key == "candidates":
            rows += [_wrapped(f"Candidate: {one['rule']}, with a chance of {one['probability']:.0%}") for one in value]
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
    agreement = f"; only a stand-in, which agrees with the network on {report['rule_agreement']:.1%}" * (
        report["rule_agreement"] < 1
    )
    return [
        f"{report['method']} on {report['task']}, using {_text(report['inputs'])}",
        _wrapped(f"Rule: {report['rule']}{agreement}"),
        *([_wrapped(report["verdict"])] if report.get("verdict") else []),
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
        *([f"Picture: {report['picture']}"] if report["picture"] else []),
    ]


def gpu_lines(report: Metrics) -> list[str]:
    checks = [
        f"{one['result']:<7} {name}: {one['detail']} ({one['seconds']:.0f} s)" for name, one in report["checks"].items()
    ]
    return [", ".join(f"{name} {value}" for name, value in report["machine"].items()), *checks]


def comparison_lines(result: Metrics) -> list[str]:
    def figure(line: Metrics, title: str) -> str:
        mean, margin = line[title], line[f"{title} ±"]
        return "" if mean is None else f"{mean:.3f}" + (f" ± {margin:.3f}" if margin is not None else "")

    titles = list(result["winners"])
    rows = [[one["method"], one["help"], *(figure(one, title) for title in titles)] for one in result["ranking"]]
    rows.insert(0, ["method", "help", *titles])
    return [*_table(rows), "", _wrapped(result["verdict"]), *([f"Tables: {result['out']}"] if result["out"] else [])]


def benchmark_lines(result: Metrics) -> list[str]:
    """A column for each split, and then the first failure in full."""
    splits = result["summary"]
    keys = [key for key in splits[0] if key != "method" and any(line[key] is not None for line in splits)]
    rows = [[key, *("" if line[key] is None else _text(_short(line[key])) for line in splits)] for key in keys]
    failed = [
        f"It failed on {result['failed']} tasks. On {name}:\n{cause}" for name, cause in result["failures"].items()
    ]
    return [splits[0]["method"], "", *_table(rows), "", *failed[:1], f"A row for each task: {result['out']}"]


def _short(value: Any) -> Any:
    return round(value, 2) if isinstance(value, float) else value


def inference_lines(result: Metrics) -> list[str]:
    def interval(line: Metrics) -> str:
        return " to ".join(f"{end:.6g}" for end in line["interval"] or ())

    rows = [_wrapped(result["verdict"])]
    if result.get("bounds"):
        rows += ["", *_table([["term", "95% interval"], *([one["term"], interval(one)] for one in result["bounds"])])]
    if len(candidates := result.get("candidates") or []) > 1:
        rows += ["", *_candidate_lines(candidates, result["none_of_these"])]
    if result.get("by"):
        groups = [[str(one["group"]), one["term"], interval(one), str(one["episodes"])] for one in result["by"]]
        rows += ["", *_table([["group", "its own bound", "95% interval", "episodes"], *groups])]
    files = {"Rule, to read or correct": result["learned_rule"], "Picture": result["picture"]}
    return [*rows, "", *(f"{title}: {file}" for title, file in files.items() if file)]


def _candidate_lines(candidates: list[Metrics], none_of_these: float) -> list[str]:
    def shares(one: Metrics) -> list[str]:
        keys = "probability", "good_flagged", "bad_flagged"
        return ["" if one.get(key) is None else f"{one[key]:.0%}" for key in keys]

    answers = [*candidates, {"rule": "none of these", "probability": none_of_these}]
    rows = [[*shares(one), shorten(one["rule"], 2 * WIDEST_CELL, placeholder=" ...")] for one in answers]
    return _table([["probability", "good flagged", "bad flagged", "rule"], *rows])


def expert_lines(result: Metrics) -> list[str]:
    rows = [
        [one["file"], str(len(one["episodes"])), f"{_text(one['least'])} to {_text(one['greatest'])}"]
        for one in result["experts"]
    ]
    return [*_table([["file", "episodes", result["sorted_by"]], *rows]), *lines({"warnings": result["warnings"]})]


def event_lines(result: Metrics) -> list[str]:
    events, unjudged, place = (
        result["events"],
        result["unjudged"],
        {"episode": 15, "start": 15, "end": 15, "duration": 6},
    )
    rows = _stretch_lines(events, place | {"term": 0, "value": 6, "excess": 4})
    stretches = [one | {"not judged, since": one["reason"]} for one in unjudged if one["first_step"] is not None]
    rows += _stretch_lines(stretches, place | {"not judged, since": 0})
    unread = [f"Not judged: {one['reason']}" for one in unjudged if one["first_step"] is None]
    rows += unread[:MOST_EVENTS]
    counts = f"{len(events):,} events in {result['episodes_with_events']:,} of {result['episodes']:,} episodes."
    counts += f" {len(unread):,} files could not be read." * bool(unread)
    if stretches:
        counts += f" {result['steps_unjudged']:,} of {result['steps']:,} steps could not be judged."
    rule = f"The rule is {result['rule']}" + f", and it is {result['status']}" * bool(result["status"])
    return [*rows, _wrapped(f"{counts} {rule}.")]


def _stretch_lines(stretches: list[Metrics], digits: dict[str, int]) -> list[str]:
    def cell(value: Any, count: int) -> str:
        text = "infinite" if value is None else f"{value:.{count}g}" if isinstance(value, float) else str(value)
        printable = "".join(filter(str.isprintable, text))  # a label must not steer the terminal
        return printable if len(printable) <= WIDEST_CELL else f"{printable[: WIDEST_CELL - 3]}..."

    rows = [[cell(one[key], count) for key, count in digits.items()] for one in stretches[:MOST_EVENTS]]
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
    if (scale := report.get("least_unsafe_scale")) is not None:
        rows.append(f"The correction is unsafe in the target from a reward scale of {scale:.3g}.")
    return [
        *rows,
        f"Picture: {report['picture']}" if report["picture"] else "--picture FILE draws policies and curves.",
    ]


def _map_lines(maps: dict[str, list[str]]) -> list[str]:
    """Side by side, as many as fit."""
    blocks = [[name, *rows] for name, rows in maps.items()]
    width = 4 + max(len(row) for block in blocks for row in block)
    abreast = max(1, WIDTH // width)
    groups = [blocks[first : first + abreast] for first in range(0, len(blocks), abreast)]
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
    return [*map(_wrapped, rows), *([] if search["loopholes"] else ["It found no loophole."])]


def _wrapped(text: str) -> str:
    return fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
