"""Risk measures of the upper tail. A distribution is its N sorted quantiles at the midpoints (i + 1/2) / N."""

import torch
from torch import Tensor


def midpoints(count: int, device: torch.device | None = None) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


class Expectation:
    def __init__(self, level: float) -> None:
        self.level = level

    def value(self, quantiles: Tensor) -> Tensor:
        return quantiles.mean(-1)

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        """How far an action raises its state's risk, from samples of the discounted cost that followed it.

        Weighted by the policy's score, it is the gradient of the risk. With `room`, the episode's VaR less what
        it has cost so far, that is the risk from the start state.
        """
        return outcomes.mean(-1) - quantiles.mean(-1)


class VaR(Expectation):
    def value(self, quantiles: Tensor) -> Tensor:
        last = quantiles.shape[-1] - 1
        place = min(max(self.level * (last + 1) - 0.5, 0), last)
        below = int(place)
        return quantiles[..., below].lerp(quantiles[..., min(below + 1, last)], place - below)

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        # The exact factor is 1 / density at the VaR, which is zero on the atom that costs mostly are.
        spread = quantiles[..., -1] - quantiles[..., 0]
        if room is None:
            return spread * ((outcomes > self.value(quantiles)[..., None]).float().mean(-1) - (1 - self.level))
        after, before = ((one > room[..., None]).float().mean(-1) for one in (outcomes, quantiles))
        return spread * (after - before)


class CVaR(Expectation):
    def value(self, quantiles: Tensor) -> Tensor:
        count = quantiles.shape[-1]
        in_tail = (torch.arange(1, count + 1, device=quantiles.device) - self.level * count).clamp(0, 1)
        return quantiles @ (in_tail / in_tail.sum())

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        """From CVaR = VaR + E[(Z - VaR)+] / (1 - level) (Rockafellar and Uryasev, 2000)."""
        threshold = (VaR(self.level).value(quantiles) if room is None else room)[..., None]
        return ((outcomes - threshold).relu().mean(-1) - (quantiles - threshold).relu().mean(-1)) / (1 - self.level)


RISKS = {"mean": Expectation, "var": VaR, "cvar": CVaR}
