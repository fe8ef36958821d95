"""The names under which a run's numbers and pictures stand in W&B and TensorBoard."""

from collections.abc import Iterator
from typing import Any

STEPS, ROUNDS = "env_steps", "round"
# The keys of an update, by their group.
GROUPS = {
    "reward": ("reward", "feasible_reward", "episode_length"),
    "safety": ("violation_rate", "cost", "multiplier"),
    "agent": ("loss", "kl", "action_std", "seconds"),
}
INFERENCE, FINAL = "inference", "final"
PICTURES = {
    "learned": "constraint/learned",
    "true": "constraint/true",
    "result": "constraint/result",
    "risk": "cost/predicted",
}
VIDEO, AUDIT = "episode/video", "audit/table"
EPISODE_COSTS = {"agent": "cost/agent_episodes", "expert": "cost/expert_episodes"}

_GROUP_OF = {key: group for group, keys in GROUPS.items() for key in keys}


def grouped(row: dict[str, Any]) -> dict[str, Any]:
    """A line of `metrics.jsonl` under these names, with its step and its round."""
    values = {key: value for key, value in row.items() if key not in ("format_version", "kind", STEPS, ROUNDS)}
    named = {STEPS: row[STEPS], ROUNDS: row[ROUNDS]}
    for key, value in values.items():
        group = _GROUP_OF.get(key, "agent") if row["kind"] == "update" else INFERENCE
        named.update(scalars(f"{group}/{key}", value))
    return named


def scalars(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Flatten a value into named scalars. The first of a list keeps the plain name, so one dashboard fits every run."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from scalars(f"{name}_{key}", inner)
    elif isinstance(value, list) and all(isinstance(one, str) for one in value):
        yield name, ", ".join(value)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from scalars(f"{name}_{index + 1}" if index else name, inner)
    elif value is not None:
        yield name, int(value) if isinstance(value, bool) else value
