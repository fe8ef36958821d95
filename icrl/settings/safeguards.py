"""Whether a run is its method alone, or had our help."""

from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.schema import Settings

# The published code has a replay too, so `pool` is no help.
FOR_INFERENCE = (
    *("explore", "filter_evidence", "fill_gap", "select_inputs", "calibrate", "restart_agent"),
    *("demand_proof", "classify_first", "imitate"),
)


def help_given(settings: Settings) -> str:
    """`our method`, `safeguards` or `none`."""
    method, guards = catalog.method(settings.method), settings.safeguards
    if method.estimator == "rules":
        return "our method"
    for_agent = method.cost != "none" and (guards.restart_stuck or (guards.survival and not pays_penalty(settings)))
    for_inference = method.cost == "learned" and any(getattr(guards, name) for name in FOR_INFERENCE)
    return "safeguards" if for_agent or for_inference else "none"
