"""Tasks drawn from a seed, each with a hidden rule and a scripted expert, to judge inference on a distribution."""

from icrl.envs.generated.drawing import GeneratedTask, draw
from icrl.settings.catalog import GENERATED_KINDS as KINDS

__all__ = ["KINDS", "GeneratedTask", "draw"]
