"""Let fresh agents earn the most that a constraint lets them, and learn from the loopholes that they find."""

from collections.abc import Sequence
from copy import deepcopy

from icrl.constraints.inference import Inference
from icrl.constraints.loopholes import find_loopholes
from icrl.core.types import Episode, Metrics
from icrl.training.loop import Loop

BOLD_SHARE = 1 / 3  # of a search's steps
BOLD_EXPLORING = 0.5  # of those, at most


def search(loop: Loop, inference: Inference) -> None:
    """Search and mend in turn, and end on an ordinary agent that has met the final constraint.

    A search has two agents. A bold one first follows the reward alone, and is then squeezed into any gap that lies
    on its way. An ordinary one meets the constraint from the start, and finds what lies on the way round.
    """
    reports = loop.findings.setdefault("searches", [])
    for mends_left in range(loop.settings.mends - len(reports), -1, -1):
        if "bold" not in loop.notes:
            report, episodes = _attempt(loop, inference, BOLD_SHARE / (1 + mends_left), BOLD_EXPLORING)
            if mends_left and _gaps(report) and _mend(loop, inference, episodes):
                reports.append(report)
                continue
            loop.notes["bold"] = report
        report, episodes = _attempt(loop, inference, (1 - BOLD_SHARE) / (1 + mends_left - BOLD_SHARE), 0)
        reports.append(max(report, loop.notes.pop("bold"), key=lambda one: (_gaps(one), len(one["loopholes"]))))
        if not (mends_left and report["loopholes"] and _mend(loop, inference, episodes)):
            break
    loop.findings["constraint_confirmed"] = inference.confirmed


def _gaps(report: Metrics) -> int:
    return sum(found["gap"] for found in report["loopholes"])


def _attempt(loop: Loop, inference: Inference, share: float, exploring: float) -> tuple[Metrics, Sequence[Episode]]:
    if "attempting" not in loop.notes:
        loop.notes["attempting"] = True
        loop.begin_again(share)
    loop.explore(inference, exploring)
    loop.train_under(inference.model, inference.expert_cost())
    del loop.notes["attempting"]
    episodes = loop.nominal_episodes()
    return find_loopholes(inference, episodes), episodes


def _mend(loop: Loop, inference: Inference, episodes: Sequence[Episode]) -> bool:
    """One more round of inference. Whether it changed the constraint."""
    before = deepcopy(inference.model.state_dict())
    inference.update(inference.expert.episodes, episodes)
    changed = any(not tensor.equal(before[name]) for name, tensor in inference.model.state_dict().items())
    loop.record("round", inference.metrics | {"restarted": changed})
    return changed
