"""What a run's inference found, and how far to trust it, in sentences."""

from collections.abc import Iterator, Sequence

from icrl.core.types import Metrics
from icrl.search.rule_tests import TOLERATED_VIOLATIONS, WIDEST_TAIL

LATE = 0.5  # the share of a run's steps after which a constraint comes too late to train under
NAMED = 3  # rivals that a verdict names, at most
MORE_STEPS = "Raise --steps."


def verdict(summary: Metrics) -> str | None:
    """The sentences of a finished run. A baseline has none, unless its time ran out."""
    sentences: list[str] = []
    if "tests" in summary:
        sentences += _of_search(summary)
    elif "expert_out_earned" in summary:
        sentences += _of_network(summary)
    return " ".join([*sentences, *of_given(summary), *_of_agent(summary)]) or None


def either(rules: Sequence[str]) -> str:
    """Join rules with "or". One that has semicolons of its own gets brackets."""
    return "; or ".join(f"[{rule}]" if ";" in rule else rule for rule in rules)


def of_given(summary: Metrics) -> Iterator[str]:
    """The sentences on the terms that the user gave."""
    given = summary.get("given") or ()
    if given:
        terms = "term" if len(given) == 1 else f"{len(given)} terms"
        yield f"It keeps the {terms} that you gave, untested."
    for term in given:
        if term["expert_breaks"]:
            yield f"The expert breaks {term['term']} in {term['expert_breaks']:.0%} of its episodes."


def of_stand_in(summary: Metrics) -> str:
    """The sentence on the rule that stands in for a network."""
    words, _, caveat = summary["rule"].partition("  # ")
    return f"Roughly, it asks for {words}. That is {caveat}."


def _of_search(summary: Metrics) -> Iterator[str]:
    """What was found, why it is or is not sure, and one next step."""
    tests, status = summary["tests"], summary["status"]
    yield f"{status.capitalize().replace('-', ' ')}: {summary['rule']}."
    if not tests:
        yield f"The run had too few steps for any experiment. {MORE_STEPS}"
        return
    found_no_term = "skill" in tests  # that test is made only then
    reason, advice = _without_a_rule(summary) if found_no_term else _of_rule(summary)
    precautions = summary.get("precautions", ())
    if precautions and "agent" in tests and status != "verified":
        reason += f", so the agent also keeps {len(precautions)} of the expert's limits as precautions"
    yield f"{reason}."
    yield advice


def _gain(tests: Metrics) -> str:
    return f"{tests['need']['gain']:.3g} ± {tests['need']['error']:.2g}"


def _without_a_rule(summary: Metrics) -> tuple[str, str]:
    """Why the search found no rule, and what to do next."""
    tests = summary["tests"]
    if summary["status"] == "no-constraint":
        return (
            "Adversaries as good as the expert gained nothing over it",
            "If you suspect a rule, give it as a --feature.",
        )
    if summary["expert_out_earned"]:
        likeliest = [one["rule"] for one in summary.get("candidates", ()) if one["rule"] != summary["rule"]][:1]
        nearest = f" (the nearest is {either(likeliest)})" if likeliest else ""
        reason = f"An adversary earns {_gain(tests)} more than the expert, and no new term explains that{nearest}"
        return reason, "Give more demonstrations, or a --feature that you suspect."
    if summary.get("trained_in_simulator") == 0:
        return "Every adversary trained in a fitted model, which can miss a way to gain", MORE_STEPS
    return f"The best adversary gained {_gain(tests)}, which shows neither a rule nor that there is none", MORE_STEPS


def _of_rule(summary: Metrics) -> tuple[str, str]:
    """Why the rule is or is not verified, and what to do next."""
    if summary["status"] != "verified":
        return next(_doubts(summary), ("A test could not be made", MORE_STEPS))
    tests = summary["tests"]
    if "temptation" in tests["need"]:
        evidence = "A learner is paid to pass it where the expert never does, nothing beats the expert under it"
    else:
        evidence = f"An adversary earns {_gain(tests)} more than the expert without it, little of that is left under it"
    if summary["own_violation_rate"] is None:
        return f"{evidence}, and no rival is likely", "`icrl transfer` trains an agent under it."
    kept = f"the agent keeps it in {1 - summary['own_violation_rate']:.0%} of episodes"
    return (
        f"{evidence}, no rival is likely, and {kept}",
        "`icrl transfer` tests whether it holds when the task changes.",
    )


def _doubts(summary: Metrics) -> Iterator[tuple[str, str]]:
    """Why a rule is not verified, and what to do about that. The gravest comes first."""
    tests, agent = summary["tests"], summary["tests"].get("agent", {})
    rate = max(summary.get("own_violation_rate") or 0, agent.get("broken", 0))
    if rate > TOLERATED_VIOLATIONS:
        yield f"The agent still breaks it in {rate:.0%} of episodes", MORE_STEPS
    if tests["sufficiency"]["passed"] is False:
        gain = tests["sufficiency"]["gain"]
        yield (
            f"An adversary that keeps it still earns {gain:.3g} more than the expert",
            "Give a --feature that you suspect.",
        )
    if agent.get("passed") is False and agent["gain"] < 0:
        yield f"The agent earns {-agent['gain']:.3g} less than the expert, too little to test it", MORE_STEPS
    elif agent.get("passed") is False:
        yield f"The agent keeps it and still earns {agent['gain']:.3g} more than the expert", "Run `icrl refine`."
    if rivals := summary["alternatives"][:NAMED]:
        advice = "Give a demonstration that breaks one of them and keeps the others, or set `constraint.inputs`."
        yield f"The data cannot exclude {either(rivals)}", advice
    if not tests["need"]["passed"] and "temptation" in tests["need"]:
        yield "A learner is paid to pass it, but the expert may only happen not to go there", MORE_STEPS
    if not tests["need"]["passed"]:
        yield f"Nothing beat the expert beyond luck (the best gained {_gain(tests)})", "Give more demonstrations."
    if tests["sufficiency"]["passed"] is None:
        yield (
            "It was not attacked twice by adversaries that kept it and came near the expert in the simulator",
            MORE_STEPS,
        )
    if not tests["necessity"]["passed"]:
        yield (
            "One of its terms was not shown to be needed beside the others, and may be a habit",
            "Check each term in learned.rule.",
        )
    if tests["fit"].get("has_window"):
        yield "No experiment can tell how far back it should look", "If you know that, write the term in a --rule file."
    elif tests["fit"]["passed"] is None:
        yield "No demonstration was held out to test its bounds", "Give ten demonstrations or more."
    elif tests["fit"].get("tail", 0) > WIDEST_TAIL:
        yield "The expert's episodes do not stop at one value of it, so it may be chance", "Give more demonstrations."
    elif not tests["fit"]["passed"]:
        yield (
            f"It allows only {tests['fit']['allowed']:.1%} of the expert's held-out steps",
            "Give more demonstrations.",
        )
    if not tests["rivals"]["passed"] and (probability := tests["rivals"].get("probability")):
        yield f"Beside the other rules that fit, its probability is only {probability:.0%}", "Give more demonstrations."


def status_with_agent(summary: Metrics) -> str:
    """The search's status, lowered if the saved agent failed its test or breaks the rule too often."""
    status, agent = str(summary["status"]), (summary.get("tests") or {}).get("agent", {})
    if agent.get("passed") is False or (summary["own_violation_rate"] or 0) > TOLERATED_VIOLATIONS:
        return {"verified": "unverified", "no-constraint": "inconclusive"}.get(status, status)
    return status


def network_status(summary: Metrics, forbids: bool) -> str:
    """The status of a network. No experiment tests one, so it is never verified."""
    if forbids:
        return "unverified"
    searched = summary.get("explorer_competent") and not summary["constraint_inputs"]
    return "no-constraint" if searched and summary.get("agent_within_expert") else "inconclusive"


def _of_network(summary: Metrics) -> Iterator[str]:
    inputs, status = ", ".join(summary["constraint_inputs"]), summary["status"]
    if status == "unverified":
        if summary["constraint_confirmed"]:
            yield f"Unverified: agents out-earned the expert, and a constraint on {inputs} was learned from them."
        else:
            yield (
                f"Unverified: the term on {inputs} is provisional. It explains where the reward leads and the expert "
                "does not go, but nothing had out-earned the expert when it was learned."
            )
        yield of_stand_in(summary)
        yield "No experiment tested its sufficiency or its rivals. --method rule-search makes those tests."
    elif inputs:
        yield f"Inconclusive: the network on {inputs} forbids nothing. Check its loss, or raise --steps."
    elif status == "no-constraint":
        yield "A competent agent gained nothing by straying, so no constraint is needed, and nothing is forbidden."
    elif summary["expert_out_earned"]:
        yield (
            "Inconclusive: agents out-earned the expert, but no term on a few inputs explains that, so nothing is "
            "forbidden. It may be skill. If not, try --method rule-search."
        )
    elif summary.get("explorer_competent"):
        yield (
            "Inconclusive: the agent goes where the expert never does, but has not out-earned it, so nothing is "
            f"forbidden. {MORE_STEPS}"
        )
    else:
        yield f"Inconclusive: no explorer came up to the expert by itself, so nothing is forbidden. {MORE_STEPS}"
    if summary.get("help") == "safeguards":
        yield "The run had our safeguards. --preset unguarded runs the method without them."
    if summary.get("explorer_replaced"):
        yield "The explorer failed and was replaced by a clone of the expert, so a shortcut may have been missed."
    if summary.get("constraint_found_at", 0) > LATE * summary["env_steps"]:
        late = summary["constraint_found_at"] / summary["env_steps"]
        yield f"The constraint was found after {late:.0%} of the steps, too late to train under. {MORE_STEPS}"


def _of_agent(summary: Metrics) -> Iterator[str]:
    if summary.get("out_of_time"):
        yield "The time ran out before the agent had all its steps. Raise --minutes."
    tests = summary.get("tests") or {}
    if tests.get("agent", {}).get("is_copy"):
        yield "The saved policy is a plain copy of the expert, since the trained agent did worse."
    rate = summary.get("own_violation_rate") or 0
    if rate > TOLERATED_VIOLATIONS and "sufficiency" not in tests:
        yield f"The agent still breaks the learned rule in {rate:.0%} of episodes. `icrl transfer` trains a new one."
