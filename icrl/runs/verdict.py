"""What a run's inference found, and how far to trust it, in sentences."""

from collections.abc import Iterator, Sequence

from icrl.core.types import Metrics

TOLERATED = 0.05  # of the agent's episodes, that break its own rule
LATE = 0.5  # of a run's steps
NAMED = 3  # rivals
MORE_STEPS = "Raise --steps."


def verdict(summary: Metrics) -> str | None:
    found = (
        _of_search(summary) if "tests" in summary else _of_network(summary) if "expert_out_earned" in summary else ()
    )
    return " ".join([*found, *of_given(summary), *_of_agent(summary)]) or None


def either(rules: Sequence[str]) -> str:
    """A rule of several statements has semicolons of its own."""
    return "; or ".join(f"[{rule}]" if ";" in rule else rule for rule in rules)


def of_given(summary: Metrics) -> Iterator[str]:
    if given := summary.get("given"):
        yield f"It keeps the {'term' if len(given) == 1 else f'{len(given)} terms'} that you gave, untested."
    for one in given or ():
        if one["expert_breaks"]:
            yield f"The expert breaks {one['term']} in {one['expert_breaks']:.0%} of its episodes."


def of_stand_in(summary: Metrics) -> str:
    words, _, caveat = summary["rule"].partition("  # ")
    return f"Roughly, it asks for {words}. That is {caveat}."


def _of_search(summary: Metrics) -> Iterator[str]:
    tests, status = summary["tests"], summary["status"]
    if not tests:
        yield f"{status.capitalize()}: {summary['rule']}. The run had too few steps for any experiment. {MORE_STEPS}"
        return
    gain = f"{tests['need']['gain']:.3g} ± {tests['need']['error']:.2g}"
    if "skill" in tests and summary.get("given"):
        yield f"{status.capitalize()}: {summary['rule']}."
        yield f"Under those terms the best adversary gained {gain} over the expert, and the search added none."
        if not tests["skill"]["passed"]:
            yield "That may be more than skill, so a term may be missing. Give more demonstrations, or a --feature."
    elif "skill" in tests:
        yield from _without_a_rule(tests, status, gain)
        if rivals := summary["alternatives"][:NAMED]:
            yield f"The data cannot exclude {either(rivals)}, which explains a part of that gain."
    else:
        yield f"{status.capitalize()}: {summary['rule']}."
        if tests["need"]["passed"]:
            yield f"Without the rule an adversary earns {gain} more than the expert."
        else:
            yield (
                f"The need test failed: nothing beat the expert beyond luck (the best gained {gain}), so the rule is "
                "provisional. More --steps, or more demonstrations, may settle it."
            )
        yield from _of_tests(tests, summary["alternatives"])
    if summary.get("trained_in_simulator") == 0:
        yield f"Every adversary trained in a fitted model, which can miss a way to gain. {MORE_STEPS}"
    if not tests["explorer"]["passed"]:
        yield (
            f"The explorer that started at random failed: it fell {-tests['explorer']['gain']:.3g} short of the "
            f"expert, so a temptation far from the expert's behaviour may have been missed. {MORE_STEPS}"
        )


def _without_a_rule(tests: Metrics, status: str, gain: str) -> Iterator[str]:
    if status == "no-constraint" and tests["need"]["passed"]:
        yield (
            f"An adversary earns {gain} more than the expert, and no term explains enough of that, so it is taken for "
            "skill: no constraint is needed, and nothing is forbidden. If you suspect a rule, give it as a --feature."
        )
    elif status == "no-constraint":
        yield "Competent adversaries did not beat the expert, so no constraint is needed, and nothing is forbidden."
    elif tests["skill"]["passed"]:
        yield f"Inconclusive: the best adversary gained {gain}, no term explains that, and nothing is forbidden."
        yield "More --steps would search further, and more demonstrations would show more surely what the expert earns."
    else:
        yield (
            f"Inconclusive: an adversary earns {gain} more than the expert, which may be more than skill, but no "
            "short rule explains it, so nothing is forbidden. Give more demonstrations, or a --feature."
        )


def _of_tests(tests: Metrics, rivals: list[str]) -> Iterator[str]:
    sufficiency, necessity, fit = tests["sufficiency"], tests["necessity"], tests["fit"]
    if sufficiency["passed"]:
        yield f"Under it, {sufficiency['share_left']:.0%} of that gain is left, and no further term explains it."
    elif sufficiency["passed"] is not None:
        yield (
            f"The sufficiency test failed: {sufficiency['share_left']:.0%} of that gain is left under the rule, by "
            "skill or through a term that was not found. A --feature that you suspect would tell."
        )
    elif sufficiency.get("competent", True):
        yield f"The sufficiency test could not be made: the rule was not attacked twice. {MORE_STEPS}"
    else:
        yield (
            "The sufficiency test could not be made: no adversary both kept the rule and came near the expert, "
            f"and a weak one passes any rule. {MORE_STEPS}"
        )
    if necessity["passed"] is False:
        yield "The necessity test failed: the gain hardly returns without one of the terms, which may be a mere habit."
    if fit["passed"] is None:
        yield "The fit test could not be made, since no demonstration was held out. Give ten or more."
    elif not fit["passed"]:
        yield (
            f"The fit test failed: the rule allows only {fit['allowed']:.1%} of expert steps that it had not seen. "
            "Give more demonstrations."
        )
    if rivals:
        yield (
            f"The data cannot exclude {either(rivals[:NAMED])}. A demonstration that breaks one of these rules "
            "and keeps the others would settle it, as would `constraint.inputs`."
        )


def network_status(summary: Metrics, forbids: bool) -> str:
    """No experiment tests a network, so it is never verified."""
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
    if (rate := summary.get("own_violation_rate") or 0) > TOLERATED:
        yield f"The agent still breaks the learned rule in {rate:.0%} of episodes. `icrl transfer` trains a new one."
