"""Let fresh agents earn the most that a network lets them, and learn from the loopholes that they find."""

from collections.abc import Sequence
from copy import deepcopy

from icrl.constraints.likelihood.loopholes import find_loopholes
from icrl.core.types import Episode, Metrics
from icrl.training.alternation import Alternation
from icrl.training.loop import Schedule

ADVERSARY_SHARE = 1 / 3  # of a search's steps
ADVERSARY_EXPLORING = 0.5  # the adversary follows the reward alone for at most this share of its steps
PENDING = "bold"  # the key of the adversary's report in a checkpoint, while the ordinary agent trains


class Refinement(Alternation):
    """Search and infer in turn, and end on an ordinary agent that has met the final constraint.

    A search has two agents. An adversarial one first follows the reward alone, and is then squeezed into any gap that
    lies on its way. An ordinary one meets the constraint from the start, and finds what lies on the way round.
    """

    trains = False

    def begin(self) -> None:
        notes = self.loop.notes
        reports = self.loop.findings.setdefault("searches", [])
        for rounds_left in range(self.loop.settings.refinements - len(reports), -1, -1):
            if PENDING not in notes:
                report, episodes = self._attempt(ADVERSARY_SHARE / (1 + rounds_left), ADVERSARY_EXPLORING)
                if rounds_left and _gaps(report) and self._infer(episodes):
                    reports.append(report)
                    continue
                notes[PENDING] = report
            # The ordinary agent takes the rest of this search's steps. The report with more findings is kept.
            report, episodes = self._attempt((1 - ADVERSARY_SHARE) / (1 + rounds_left - ADVERSARY_SHARE), exploring=0)
            reports.append(max(report, notes.pop(PENDING), key=lambda one: (_gaps(one), len(one["loopholes"]))))
            if not (rounds_left and report["loopholes"] and self._infer(episodes)):
                break

    def end(self) -> None:
        self.loop.findings["constraint_confirmed"] = self.estimator.confirmed

    def _attempt(self, share: float, exploring: float) -> tuple[Metrics, Sequence[Episode]]:
        """Train a new agent for this share of the steps that are left, and report the loopholes that it finds."""
        loop = self.loop
        if "attempting" not in loop.notes:
            loop.notes["attempting"] = True
            loop.restart_agent(share)
            loop.explored, loop.rounds_left = False, loop.settings.rounds.count
        self.explore(exploring)
        loop.expert_cost = self.estimator.expert_cost()
        loop.run(Schedule(loop))
        del loop.notes["attempting"]
        episodes = loop.nominal_episodes(self.estimator.expert.episodes)
        return find_loopholes(self.estimator, episodes), episodes

    def _infer(self, episodes: Sequence[Episode]) -> bool:
        """Run a round of inference, and return whether it changed the constraint."""
        estimator = self.estimator
        before = deepcopy(estimator.model.state_dict())
        estimator.update(estimator.expert.episodes, episodes)
        changed = any(not tensor.equal(before[name]) for name, tensor in estimator.model.state_dict().items())
        self.loop.record("round", estimator.metrics | {"restarted": changed})
        return changed


def _gaps(report: Metrics) -> int:
    return sum(found["gap"] for found in report["loopholes"])
