"""Choose the inference from logs that a method calls for."""

from collections.abc import Callable

from icrl.core.types import Metrics
from icrl.logs.inference import LogInference
from icrl.logs.inputs import Logs
from icrl.settings import catalog
from icrl.settings.schema import Settings


def inference_for(
    logs: Logs,
    settings: Settings,
    record: Callable[[Metrics, float], None],
    advance: Callable[[], None] = lambda: None,
) -> LogInference:
    """The arguments are those of `LogInference`."""
    if catalog.method(settings.method).estimator == "rules":
        return LogInference(logs, settings, record, advance)
    from icrl.logs.networks import NetworkInference  # which loads torch

    return NetworkInference(logs, settings, record, advance)
