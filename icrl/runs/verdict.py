"""One sentence on what a run's inference found."""

from icrl.core.types import Metrics


def verdict(summary: Metrics) -> str | None:
    if "expert_out_earned" not in summary:
        return None
    inputs = ", ".join(summary["constraint_inputs"])
    if summary["constraint_confirmed"]:
        return f"Agents out-earned the expert, and a constraint on {inputs} explains why it did not follow them."
    if inputs:
        return (
            f"The limit on {inputs} is provisional. It explains where the reward leads and the expert does not go, "
            "but nothing had out-earned the expert when it was learned, so the data did not yet need a constraint."
        )
    if summary["expert_out_earned"]:
        return (
            "Agents out-earned the expert, but no limit on a few inputs explains that, so nothing is forbidden. "
            "It may be skill. If not, lower safeguards.input_share and safeguards.joint_share."
        )
    return (
        "Nothing out-earned the expert, so no constraint is needed to explain the data, and nothing is forbidden. "
        "If `reward` is far below `expert_reward`, the agent may only need more --steps."
    )
