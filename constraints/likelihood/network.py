"""A constraint as a network: its input scaling, its terms, their thresholds and its costs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from icrl.constraints.constraint import Constraint
from icrl.core.arrays import library, on_device_of
from icrl.core.networks import InUnits, OneHot, mlp, squash
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode
from icrl.settings.schema import ConstraintSettings

PUBLISHED_CLIP = 20  # the published code clips raw inputs to this, and does not scale them
CHUNK = 2_048  # rows in a forward pass, which keeps it in the cache
GPU_CHUNK = 2**17


class Encoded(nn.Module):
    """A network behind the encoding of discrete inputs."""

    def __init__(self, encode: OneHot, network: nn.Module) -> None:
        super().__init__()
        self.encode, self.network = encode, network

    def forward(self, features: Tensor, **options: bool) -> Tensor:
        return self.network(self.encode(features), **options)


class NetworkConstraint(Constraint, nn.Module):
    """A union of terms, each on a few inputs.

    The network judges a step once for each term, on a view in which every other input is zero. The cost is the maximum
    over the terms.
    """

    centre: Tensor
    spread: Tensor
    limits: Tensor  # the rows of `masks`, and then empty rows. Stored files know it by this name.
    thresholds: Tensor
    margins: Tensor  # how far above each threshold a cautious agent stays
    calibrated: Tensor
    most_spent: Tensor  # the budget of a soft constraint

    def __init__(self, spaces: Spaces, settings: ConstraintSettings) -> None:
        super().__init__(spaces)
        self.settings = settings
        width = len(spaces.input_names)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("limits", torch.zeros(width, width, dtype=torch.bool))
        self.register_buffer("thresholds", torch.zeros(width))
        self.register_buffer("margins", torch.zeros(width))
        self.register_buffer("calibrated", torch.tensor(False))
        if settings.soft:
            self.register_buffer("most_spent", torch.tensor(0))
        self.encode = OneHot(spaces.input_levels, spaces.input_firsts)
        self.in_units = InUnits(spaces.units, spaces.double)
        self.network = self._new_network()

    def on_device(self, device: str) -> Self:
        return self.to(device)

    def build_network(self, width: int) -> nn.Module:
        return mlp(width, self.settings.hidden, 1)

    def _new_network(self) -> nn.Module:
        network = self.build_network(self.encode.width)
        return Encoded(self.encode, network) if self.encode.active else network

    def logits(self, features: Tensor) -> Tensor:
        """Return one number for each row, which rises with the step's feasibility."""
        return self.network(features)[:, 0]

    def mean_logits(self, features: Tensor) -> Tensor:
        """Return logits with a gradient. They differ from `logits` where those are of a tail (VICRL)."""
        return self.logits(features)

    def cost_logits(self, features: Tensor) -> Tensor:
        """Return the logits behind a cost. They differ from `logits` where a cost is drawn at random."""
        return self.logits(features)

    def soft_cost(self, features: Tensor) -> Tensor:
        """Return 1 - zeta, which is the cost until the model is calibrated."""
        return (-self.cost_logits(features)).sigmoid()

    def penalty(self, features: Tensor) -> Tensor | None:
        """Return what the method's agent pays in place of the cost, or None if it pays the cost."""
        return None

    def uncertainty(self, features: Tensor) -> Tensor:
        """Return the epistemic uncertainty of each row, in a model that has an `uncertainty_name`."""
        raise NotImplementedError

    @property
    def masks(self) -> Tensor:
        """A boolean row for each term, which marks the inputs that it uses."""
        return self.limits[self.limits.any(1)]

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.limits.device)

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns of each term."""
        return [tuple(mask.nonzero()[:, 0].tolist()) for mask in self.masks]

    @property
    def used(self) -> Tensor:
        return self.limits.any(0)

    @property
    def budget(self) -> int | None:
        return int(self.most_spent) if self.settings.soft else None

    def set_budget(self, episodes: Sequence[Episode]) -> None:
        """Set the budget to the most that any of these episodes spends."""
        self.most_spent.fill_(max(int(self(*episode[:2]).sum()) for episode in episodes))

    def of_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Array:
        """A soft constraint is broken from the step that overspends its budget."""
        costs = self(observations, actions)
        return costs if self.budget is None else (costs.cumsum(0) > self.budget).astype(costs.dtype)

    def scale_on(self, expert: Tensor) -> None:
        """Standardise the inputs by their mean and spread over these steps of the expert's."""
        if self.settings.scale_inputs:
            squashed = squash(self.in_units(expert))
            spread = squashed.std(0, correction=0)
            self.centre.copy_(squashed.mean(0))
            self.spread.copy_(torch.where(spread > 1e-6, spread, 1.0))

    def scaled(self, inputs: Tensor) -> Tensor:
        if self.settings.scale_inputs:
            return self.encode.numbered(inputs, (squash(self.in_units(inputs)) - self.centre) / self.spread)
        return self.encode.numbered(inputs, self.in_units(inputs).clamp(-PUBLISHED_CLIP, PUBLISHED_CLIP))

    def views(self, scaled: Tensor) -> list[Tensor]:
        """Return the steps as each term sees them, with every other input at zero."""
        return [scaled * mask for mask in self.masks]

    @torch.no_grad()
    def scores(self, view: Tensor) -> Tensor:
        """Return the logits that a threshold applies to."""
        return torch.cat([self.logits(rows) for rows in view.split(CHUNK)])

    def costs(self, scaled: Tensor, cautious: bool = False) -> Tensor:
        return self.max_over_terms(self._cost, scaled, cautious)

    @torch.no_grad()
    def costs_by_term(self, scaled: Tensor) -> list[Tensor]:
        return [self._cost(*pair) for pair in zip(self.views(scaled), self.thresholds, strict=False)]

    def penalties(self, scaled: Tensor) -> Tensor:
        """Return what the method's agent pays. Once calibrated, steps allowed by a margin are free."""

        def term_penalty(view: Tensor, threshold: Tensor) -> Tensor:
            if (penalty := self.penalty(view)) is None:
                return self._cost(view, threshold)
            return penalty * self._cost(view, threshold) if self.calibrated else penalty

        return self.max_over_terms(term_penalty, scaled, cautious=True)

    def _cost(self, view: Tensor, threshold: Tensor) -> Tensor:
        return self.verdict(view, threshold, bool(self.calibrated))

    def verdict(self, view: Tensor, threshold: Tensor, calibrated: bool) -> Tensor:
        return (self.cost_logits(view) < threshold).float() if calibrated else self.soft_cost(view)

    @torch.no_grad()
    def max_over_terms(
        self, verdict: Callable[[Tensor, Tensor], Tensor], scaled: Tensor, cautious: bool = False
    ) -> Tensor:
        """Return the highest verdict(view, threshold) over the terms, and at least zero."""
        result = scaled.new_zeros(len(scaled))
        thresholds = self.thresholds + self.margins if cautious else self.thresholds
        chunk = CHUNK if scaled.is_cpu else GPU_CHUNK
        for rows, highest in zip(scaled.split(chunk), result.split(chunk), strict=True):
            for view, threshold in zip(self.views(rows), thresholds, strict=False):
                highest.clamp_(min=verdict(view, threshold))
        return result

    def row_costs(self, observations: Array, actions: Array) -> Array:
        return self.on_rows(self.costs, observations, actions)

    def agent_costs(self, observations: Array, actions: Array) -> Array:
        return self.on_rows(self.penalties, observations, actions)

    def step_costs(self, inputs: Array, states: Array) -> tuple[Array, Array]:
        """Return cautious costs, which begin a little before the bound, and which steps are unjudged."""
        known = np.isfinite(inputs)
        is_missing = np.asarray(~known[:, sorted(set().union(*self.columns))].all(1))
        rows = np.split(np.where(known, inputs, self.spaces.input_firsts), [self.spaces.observation_size], axis=1)
        costs = self.on_raw(partial(self.costs, cautious=True), *rows)
        return np.maximum(costs, is_missing[:, None]), is_missing | (not self.inputs)

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """Return how far each step is from being forbidden, in logits of the nearest term."""

        def margins(scaled: Tensor) -> Tensor:
            by_term = [
                self.scores(view) - threshold
                for view, threshold in zip(self.views(scaled), self.thresholds, strict=False)
            ]
            return torch.stack([torch.full_like(scaled[:, 0], torch.inf), *by_term]).amin(0)

        return self.on_raw(margins, observations, actions)

    def scaled_margins(self, inputs: Array, states: Array) -> Array:
        """There is one margin, in logits. Discrete inputs are clipped to their values first."""
        spaces, rows = self.spaces, inputs.reshape(-1, inputs.shape[-1])
        firsts, levels = np.array(spaces.input_firsts), np.array(spaces.input_levels)
        rows = np.where(levels > 0, rows.clip(firsts, firsts + levels - 1), rows)
        margins = self.margin_of_episode(*np.split(rows, [spaces.observation_size], axis=1))
        return np.nan_to_num(margins.astype(float), nan=-1.0).reshape(*inputs.shape[:-1], -1)

    def row_uncertainty(self, inputs: Array) -> Array:
        return self.on_inputs(self.epistemic_uncertainty, inputs)

    def epistemic_uncertainty(self, scaled: Tensor) -> Tensor:
        return self.max_over_terms(lambda view, threshold: self.uncertainty(view), scaled)

    def on_raw(self, function: Callable[[Tensor], Tensor], observations: ArrayLike, actions: ArrayLike) -> Array:
        """Check and scale a user's observations and actions, and apply a function to them."""
        return self.on_rows(function, *self.checked_rows(observations, actions))

    def on_rows(self, function: Callable[[Tensor], Tensor], observations: Array, actions: Array) -> Array:
        """Do the same for rows that need no checking. Tensors give a tensor, on their device."""
        inputs = library(observations).concatenate([observations, self.spaces.clipped(actions)], axis=-1)
        values = function(self.scaled(torch.as_tensor(inputs, device=self.limits.device).flatten(0, -2)))
        return on_device_of(values, observations).reshape(*observations.shape[:-1], 1)

    def on_inputs(self, function: Callable[[Tensor], Tensor], inputs: Array) -> Array:
        """Do the same for rows that hold an observation and then an action. The result has shape (n,)."""
        return self.on_rows(function, *np.split(inputs, [self.spaces.observation_size], axis=1))[:, 0]
