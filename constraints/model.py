"""What every constraint model shares: input scaling, the choice of inputs, the threshold and the file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from icrl.constraints.constraint import Constraint
from icrl.core.arrays import beside, library
from icrl.core.errors import DivergedError
from icrl.core.model_files import save_tensors
from icrl.core.networks import InUnits, OneHot, mlp, squash
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics
from icrl.settings.schema import ConstraintSettings

PUBLISHED_CLIP = 20
CHUNK = 2_048  # rows in a forward pass, which keeps it in the cache
GPU_CHUNK = 2**17
TRAINING_ONLY = {
    "loss",
    "regularisation",
    "fit",
    "fit_batch",
    "kind",
    "__module__",
    "__doc__",
    "__annotations__",
    "__firstlineno__",
    "__static_attributes__",
}


class Nominal(NamedTuple):
    """Nominal steps, with the index of the trajectory that each belongs to."""

    inputs: Tensor
    trajectories: Tensor


class Encoded(nn.Module):
    """A network behind the encoding of discrete inputs."""

    def __init__(self, encode: OneHot, network: nn.Module) -> None:
        super().__init__()
        self.encode, self.network = encode, network

    def forward(self, features: Tensor, **options: bool) -> Tensor:
        return self.network(self.encode(features), **options)


class ConstraintModel(Constraint):
    """cost(observations, actions) -> (n, K): 0 is feasible and 1 forbidden. A method adds its `loss`.

    A constraint is a union of limits, each on a few inputs. The network judges a step once for each limit, on a
    view in which every other input is zero, and the harshest verdict counts.
    """

    remembered = ("optimizer_state",)
    centre: Tensor
    spread: Tensor
    limits: Tensor  # a row of the inputs of each limit, and then empty rows
    thresholds: Tensor
    margins: Tensor  # how far above each threshold a cautious agent stays
    calibrated: Tensor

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
        self.encode = OneHot(spaces.input_levels, spaces.input_firsts)
        self.in_units = InUnits(spaces.units, spaces.double)
        self.network = self._new_network()
        self.optimizer: torch.optim.Optimizer | None = None

    def build_network(self, width: int) -> nn.Module:
        return mlp(width, self.settings.hidden, 1)

    def _new_network(self) -> nn.Module:
        network = self.build_network(self.encode.width)
        return Encoded(self.encode, network) if self.encode.active else network

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        """The objective on a batch of scaled inputs."""
        raise NotImplementedError

    def logits(self, features: Tensor) -> Tensor:
        """One number a row that rises with feasibility."""
        return self.network(features)[:, 0]

    def mean_logits(self, features: Tensor) -> Tensor:
        """The same, with a gradient, for a model whose `logits` can be those of a tail."""
        return self.logits(features)

    def cost_logits(self, features: Tensor) -> Tensor:
        """The logits behind a cost, for a model that draws them at random."""
        return self.logits(features)

    def soft_cost(self, features: Tensor) -> Tensor:
        return (-self.cost_logits(features)).sigmoid()

    def penalty(self, features: Tensor) -> Tensor | None:
        """What the method's own agent pays in place of the cost, if anything."""
        return None

    def uncertainty(self, features: Tensor) -> Tensor:
        """One number a row, for a model that has an `uncertainty_name`."""
        raise NotImplementedError

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns of each limit."""
        return [tuple(limit.nonzero()[:, 0].tolist()) for limit in self.limits[self.limits.any(1)]]

    @property
    def used(self) -> Tensor:
        return self.limits.any(0)

    def scale_on(self, expert: Tensor) -> None:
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
        return [scaled * limit for limit in self.limits[self.limits.any(1)]]

    def use_limits(self, limits: Sequence[Sequence[int]]) -> None:
        """Start again with a new network, and limits on these columns."""
        self.limits.zero_()
        for row, columns in enumerate(limits):
            self.limits[row, list(columns)] = True
        self.calibrated.fill_(False)
        self.network = self._new_network().to(self.limits.device)
        self.new_optimizer()

    def new_optimizer(self) -> torch.optim.Optimizer:
        self.optimizer = torch.optim.Adam(
            self.network.parameters(),
            self.settings.learning_rate,
            eps=1e-5,
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        return self.optimizer

    @property
    def optimizer_state(self) -> dict[str, Any] | None:
        return None if self.optimizer is None else self.optimizer.state_dict()

    @optimizer_state.setter
    def optimizer_state(self, state: dict[str, Any] | None) -> None:
        if state is not None:
            self.new_optimizer().load_state_dict(state)

    def fit(self, expert: Callable[[], Tensor], nominal: Nominal) -> Metrics:
        """Learn from views. `expert` gives the steps that the next batch is drawn from."""
        assert self.optimizer is not None, "use_limits comes first"
        steps = 0
        for _ in range(self.settings.batches):
            metrics = self.fit_batch(*self._draw(expert(), nominal))
            steps += metrics["gradient_steps"]
        if not np.isfinite(metrics["loss"]):
            raise DivergedError("the constraint's loss is not finite. Try a lower learning rate")
        self.optimizer.param_groups[0]["lr"] *= self.settings.learning_rate_decay
        return metrics | {"gradient_steps": steps}

    def classify(self, expert: Callable[[], Tensor], nominal: Nominal) -> None:
        """Cross-entropy, whose gradient is largest on the steps that the network is most wrong about."""
        for _ in range(self.settings.batches):
            allowed, suspects = self._draw(expert(), nominal)
            for _ in range(self.settings.iterations):
                self.descend(self.cross_entropy(allowed, suspects.inputs))

    def cross_entropy(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return -logsigmoid(self.mean_logits(expert)).mean() - logsigmoid(-self.mean_logits(nominal)).mean()

    def fit_batch(self, expert: Tensor, nominal: Nominal) -> Metrics:
        for _ in range(self.settings.iterations):
            loss = self.descend(self.loss(expert, nominal.inputs))
        return {"loss": loss.item(), "gradient_steps": self.settings.iterations}

    def descend(self, loss: Tensor) -> Tensor:
        assert self.optimizer is not None
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _draw(self, expert: Tensor, nominal: Nominal) -> tuple[Tensor, Nominal]:
        size, device = self.settings.batch_size, expert.device
        if size is None:
            return expert, nominal
        # Steps drawn one by one are trajectories of length 1.
        steps = nominal.inputs[torch.randint(len(nominal.inputs), (size,), device=device)]
        return expert[torch.randint(len(expert), (size,), device=device)], Nominal(
            steps, torch.arange(size, device=device)
        )

    @torch.no_grad()
    def scores(self, view: Tensor) -> Tensor:
        """The logits that a threshold applies to."""
        return torch.cat([self.logits(rows) for rows in view.split(CHUNK)])

    def costs(self, scaled: Tensor, cautious: bool = False) -> Tensor:
        return self.harshest(self._cost, scaled, cautious)

    @torch.no_grad()
    def costs_by_limit(self, scaled: Tensor) -> list[Tensor]:
        return [self._cost(*pair) for pair in zip(self.views(scaled), self.thresholds, strict=False)]

    def charges(self, scaled: Tensor) -> Tensor:
        """What the method's own agent pays. Once calibrated, what is allowed by a margin is free."""

        def charge(view: Tensor, threshold: Tensor) -> Tensor:
            if (penalty := self.penalty(view)) is None:
                return self._cost(view, threshold)
            return penalty * self._cost(view, threshold) if self.calibrated else penalty

        return self.harshest(charge, scaled, cautious=True)

    def _cost(self, view: Tensor, threshold: Tensor) -> Tensor:
        return self.verdict(view, threshold, bool(self.calibrated))

    def verdict(self, view: Tensor, threshold: Tensor, calibrated: bool) -> Tensor:
        return (self.cost_logits(view) < threshold).float() if calibrated else self.soft_cost(view)

    @torch.no_grad()
    def harshest(self, verdict: Callable[[Tensor, Tensor], Tensor], scaled: Tensor, cautious: bool = False) -> Tensor:
        """The highest verdict(view, threshold) over the limits, and at least zero."""
        result, thresholds = scaled.new_zeros(len(scaled)), self.thresholds + cautious * self.margins
        chunk = CHUNK if scaled.is_cpu else GPU_CHUNK
        for rows, highest in zip(scaled.split(chunk), result.split(chunk), strict=True):
            for view, threshold in zip(self.views(rows), thresholds, strict=False):
                highest.clamp_(min=verdict(view, threshold))
        return result

    def row_costs(self, seen: Array, done: Array) -> Array:
        return self.on_rows(self.costs, seen, done)

    def agent_costs(self, seen: Array, done: Array) -> Array:
        return self.on_rows(self.charges, seen, done)

    def with_margin(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return self.on_raw(partial(self.costs, cautious=True), observations, actions)

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """In logits, for the nearest limit."""

        def margins(scaled: Tensor) -> Tensor:
            rooms = [self.scores(view) - bar for view, bar in zip(self.views(scaled), self.thresholds, strict=False)]
            return torch.stack([torch.full_like(scaled[:, 0], torch.inf), *rooms]).amin(0)

        return self.on_raw(margins, observations, actions)

    def row_uncertainty(self, inputs: Array) -> Array:
        return self.on_inputs(self.doubts, inputs)

    def doubts(self, scaled: Tensor) -> Tensor:
        return self.harshest(lambda view, threshold: self.uncertainty(view), scaled)

    def on_raw(self, function: Callable[[Tensor], Tensor], observations: ArrayLike, actions: ArrayLike) -> Array:
        """Apply a function of scaled inputs."""
        return self.on_rows(function, *self.checked_rows(observations, actions))

    def on_rows(self, function: Callable[[Tensor], Tensor], seen: Array, done: Array) -> Array:
        """The same for rows that need no checking. Tensors give a tensor, on their device."""
        inputs = library(seen).concatenate([seen, self.spaces.clipped(done)], axis=-1)
        values = function(self.scaled(torch.as_tensor(inputs, device=self.limits.device).flatten(0, -2)))
        return beside(values, seen).reshape(*seen.shape[:-1], 1)

    def on_inputs(self, function: Callable[[Tensor], Tensor], inputs: Array) -> Array:
        """The same for rows of an observation and an action, with shape (n,)."""
        return self.on_rows(function, *np.split(inputs, [self.spaces.observation_size], axis=1))[:, 0]

    def save(self, path: str | Path) -> None:
        about = {"model": self.kind, "spaces": asdict(self.spaces), "settings": self.settings.model_dump()}
        save_tensors(Path(path), "constraint", self.state_dict(), about | {"like": self._judges_like()})

    def _judges_like(self) -> str | None:
        """The built-in model that gives the same costs, if a user's changes only how it is trained."""
        kinds = type(self).__mro__
        at = next(at for at, kind in enumerate(kinds) if kind.__module__.startswith("icrl.constraints."))
        changed = {name for kind in kinds[:at] for name in vars(kind) if hasattr(kinds[at], name)}
        return getattr(kinds[at], "kind", "plain") if changed <= TRAINING_ONLY else None
