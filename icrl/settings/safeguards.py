"""Whether a run is a published method alone, or has the safeguards that this package adds to it."""

from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.schema import Settings

USUAL_VIOLATING_SHARE = 0.1  # the share of a user's demonstrations that may break the rule
# `pool` is not among them, since the published code keeps a replay too.
INFERENCE_SAFEGUARDS = ("filter_evidence", "fill_gap", "select_inputs", "calibrate", "restart_agent")


def help_given(settings: Settings) -> str:
    """Give the summary's `help`: `our method` for the rule search, and otherwise `safeguards` or `none`."""
    method = catalog.method(settings.method)
    if method.estimator == "rules":
        return "our method"
    terminates = settings.termination.enabled and not pays_penalty(settings)
    helps_agent = method.cost != "none" and (terminates or settings.termination.restart_stuck)
    guarded = any(getattr(settings.safeguards, name) for name in INFERENCE_SAFEGUARDS)
    helps_inference = method.cost == "learned" and (guarded or settings.cloning.enabled)
    return "safeguards" if helps_agent or helps_inference else "none"
