"""Risk measures of a cost's upper tail. A distribution is given by N sorted quantiles, at the levels (i + 1/2) / N."""

import torch
from torch import Tensor


def midpoints(count: int, device: torch.device | None = None) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


class Expectation:
    """The mean, which is neutral to risk. The other measures share its interface."""

    def __init__(self, level: float) -> None:
        self.level = level

    def value(self, quantiles: Tensor) -> Tensor:
        return quantiles.mean(-1)

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        """Return how far an action raises its state's risk. `outcomes` are samples of the discounted cost after it.

        Times the gradient of log pi, this is the gradient of the risk. `room` is the VaR of whole episodes minus this
        episode's cost so far. If it is given, the risk is that of the whole episode.
        """
        return outcomes.mean(-1) - quantiles.mean(-1)


class VaR(Expectation):
    """Value at risk: the quantile at `level`."""

    def value(self, quantiles: Tensor) -> Tensor:
        last = quantiles.shape[-1] - 1
        place = min(max(self.level * (last + 1) - 0.5, 0), last)
        below = int(place)
        return quantiles[..., below].lerp(quantiles[..., min(below + 1, last)], place - below)

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        # A = (P(z > VaR | s, a) - P(z > VaR | s)) / density at the VaR
        # Most costs are exactly 0, where 1 / density vanishes. So the spread of the quantiles takes its place.
        spread = quantiles[..., -1] - quantiles[..., 0]
        if room is None:
            return spread * ((outcomes > self.value(quantiles)[..., None]).float().mean(-1) - (1 - self.level))
        after = (outcomes > room[..., None]).float().mean(-1)
        before = (quantiles > room[..., None]).float().mean(-1)
        return spread * (after - before)


class CVaR(Expectation):
    """Conditional value at risk: the mean of the costliest share 1 - `level` of the outcomes."""

    def value(self, quantiles: Tensor) -> Tensor:
        count = quantiles.shape[-1]
        in_tail = (torch.arange(1, count + 1, device=quantiles.device) - self.level * count).clamp(0, 1)
        return quantiles @ (in_tail / in_tail.sum())

    def advantage(self, quantiles: Tensor, outcomes: Tensor, room: Tensor | None = None) -> Tensor:
        # CVaR = VaR + E[(Z - VaR)+] / (1 - level) (Rockafellar and Uryasev, 2000), so
        # A = (E[(z - VaR)+ | s, a] - E[(z - VaR)+ | s]) / (1 - level)
        threshold = (VaR(self.level).value(quantiles) if room is None else room)[..., None]
        return ((outcomes - threshold).relu().mean(-1) - (quantiles - threshold).relu().mean(-1)) / (1 - self.level)


RISKS = {"mean": Expectation, "var": VaR, "cvar": CVaR}
