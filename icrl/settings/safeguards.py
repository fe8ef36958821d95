"""Whether a run is its method alone, or had our help."""

from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.schema import Settings

USUAL_VIOLATING_SHARE = 0.1  # of a user's demonstrations, that may break the rule
# The published code has a replay too, so `pool` is no help.
FOR_INFERENCE = ("filter_evidence", "fill_gap", "select_inputs", "calibrate", "restart_agent")


def help_given(settings: Settings) -> str:
    """`our method`, `safeguards` or `none`."""
    method, ends = catalog.method(settings.method), settings.termination
    if method.estimator == "rules":
        return "our method"
    for_agent = method.cost != "none" and (ends.restart_stuck or (ends.enabled and not pays_penalty(settings)))
    guarded = any(getattr(settings.safeguards, name) for name in FOR_INFERENCE)
    for_inference = method.cost == "learned" and (guarded or settings.cloning.enabled)
    return "safeguards" if for_agent or for_inference else "none"
