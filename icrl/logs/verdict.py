"""What a rule from logs rests on, or what to record where there is none, in sentences."""

from collections.abc import Iterator

from icrl.core.types import Metrics
from icrl.language.specification import NOTHING
from icrl.logs.searches import BAD, BETTER_PAID, ENVELOPE, MODEL
from icrl.runs.verdict import NAMED, either, of_given, of_stand_in
from icrl.search.rule_tests import HELD_OUT_COVERAGE

WELL_FITTED = 0.8  # the share of the reward's variance that a model must explain, to need no caution
# What to say where there is no rule, by the summary's `lacks`.
LACKS = {
    "short": "The log has only {good_steps} good steps. Record at least 100, and better ten episodes or more.",
    "brief": "The episodes are too brief to show what the actions do. Record longer ones, or check --episode.",
    "uniform": "The log's rows are all alike. Record episodes from different starts and under different conditions.",
    "few bad": "Too few episodes are bad: {other_episodes}. Record at least three, and better twenty.",
    "unexplained": (
        "No short rule tells the {other_episodes} other episodes from the {good_episodes} good ones. Check the labels, "
        "record more good episodes and any input that shows what went wrong, or give a --feature that you suspect."
    ),
    "no edge": "No input's values stop short anywhere. Record some bad episodes for --bad, or give a --reward.",
    "no effect": (
        "The log does not show that any action changes the reward. Record actions that vary from one episode to the "
        "next, check --action, or give some bad episodes with --bad."
    ),
    "unfitted": (
        "The inputs explain only {model[reward_explained]:.0%} of the reward, too little to tell where it leads. "
        "Give it as a formula, record what else it depends on, or give some bad episodes with --bad."
    ),
    "no gain": (
        "In a model fitted to the log, nothing earned more than the expert, so the reward may tempt it nowhere. "
        "Record more varied episodes, or some bad ones for --bad."
    ),
    "skill": (
        "In a model fitted to the log, adversaries earned more than the expert, but no short rule explains that. It "
        "may be skill. Record some bad episodes for --bad, or give a --feature that you suspect."
    ),
}


def verdict(summary: Metrics) -> str:
    if summary["lacks"]:
        sentences = ["Inconclusive: nothing is forbidden.", LACKS[summary["lacks"]].format(**summary["evidence"])]
    else:
        sentences = [f"Unverified: {_named(summary)}.", *of_given(summary), *_grounds(summary)]
        sentences += [*_of_probability(summary), *_cautions(summary)]
    if rivals := summary["alternatives"][:NAMED]:
        sentences.append(f"The data cannot exclude {either(rivals)}.")
    if not summary["lacks"]:
        sentences.append("No experiment has tested it. With a simulator, `icrl train --start-from` this run does.")
    return " ".join(sentences)


def _named(summary: Metrics) -> str:
    if "held_out" in summary:
        return summary["rule"]
    return f"a network on {', '.join(summary['constraint_inputs'])}. {of_stand_in(summary)}".removesuffix(".")


def _grounds(summary: Metrics) -> Iterator[str]:
    evidence, rests_on = summary["evidence"], summary["rests_on"]
    if rests_on == ENVELOPE:
        yield (
            "This is only an envelope: the data stop short at these edges, and nothing shows them to be rules. "
            "They may be habits, or the limits of the machine or a sensor. --bad or --reward would tell."
        )
    elif rests_on in (BAD, BETTER_PAID):
        forbidden = evidence["other_episodes_forbidden"]
        yield f"It rests on {evidence['other_episodes']:,} {rests_on}, of which it forbids {forbidden:,}."
    elif rests_on == MODEL and not (summary.get("given") and not summary["bounds"]):
        yield (
            "It rests on a model fitted to the log, in which the reward leads past it. "
            "The model only guesses what happens where the expert never went."
        )
        if (explained := evidence["model"]["reward_explained"] or 1) < WELL_FITTED:
            yield f"The inputs explain only {explained:.0%} of the reward. Give it as a formula, if you have one."
        if evidence["model"]["failed"]:
            yield f"Even in the model, it did not pass these tests: {', '.join(evidence['model']['failed'])}."


def _of_probability(summary: Metrics) -> Iterator[str]:
    likeliest = next((one for one in summary.get("candidates", ()) if one["rule"] != NOTHING), None)
    if likeliest is None or not summary["bounds"] or summary["rests_on"] == ENVELOPE:
        return
    chance = f"about {min(likeliest['probability'], 0.99):.0%}" if likeliest["probability"] >= 0.01 else "under 1%"
    if likeliest["rule"] == summary["rule"]:
        yield f"The chance that it is the right rule is {chance}."
    else:
        yield f"The likeliest rule is {likeliest['rule']}, with a chance of {chance}."
        yield "The other limits explain the same episodes nearly as well, so they are kept too."


def _cautions(summary: Metrics) -> Iterator[str]:
    if aside := summary["labels_set_aside"]:
        listed = ", ".join(map(str, aside[:10])) + (", ..." if len(aside) > 10 else "")
        yield f"These episodes lie far beyond the others, and are not counted as good: {listed}."
    if "held_out" not in summary:
        had = "none of our safeguards" if summary["help"] == "none" else "our safeguards"
        budget = summary.get("budget")
        allowed = f"{summary['good_steps_allowed']:.1%} of good steps"
        if budget is not None:
            allowed = f"{budget} costly steps an episode"
        yield f"The network had {had}, and allows {allowed}."
    elif not summary["bounds"]:
        yield "The search added no term."
    elif (check := summary["held_out"]) is None:
        yield "The log is too short to hold any of it out, so the bounds are unchecked. Record more episodes."
    else:
        yield f"With {check['of']} held out in turn, the bounds allow {check['allowed']:.1%} of their steps."
        if check["allowed"] < HELD_OUT_COVERAGE * check["asked"]:
            yield "That falls short of the coverage, so expect new logs to pass the bounds. Record more of them."
