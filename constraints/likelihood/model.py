"""A network constraint with its loss, its training and its file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from icrl.constraints.constraint import Wording
from icrl.constraints.likelihood.network import NetworkConstraint
from icrl.constraints.likelihood.stand_in import fit_stand_in
from icrl.core.digests import digest
from icrl.core.errors import DivergedError, InputError
from icrl.core.model_files import save_tensors
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Metrics

# A user's subclass that overrides only these gives the same costs as its base, so its file loads without it.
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
    """Nominal steps, which are the agent's own, with the index of the trajectory that each belongs to."""

    inputs: Tensor
    trajectories: Tensor

    @classmethod
    def apart(cls, steps: Tensor) -> "Nominal":
        """Count each of these steps as a trajectory of its own."""
        return cls(steps, torch.arange(len(steps), device=steps.device))

    def only(self, rows: Tensor) -> "Nominal":
        return Nominal(self.inputs[rows], self.trajectories[rows])


class ConstraintModel(NetworkConstraint):
    """`cost(observations, actions)` has shape (n, K): 0 is feasible and 1 forbidden. A method adds its `loss`."""

    remembered = ("optimizer_state",)
    optimizer: torch.optim.Optimizer | None = None

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        """Return the number to minimise, for a batch of scaled expert steps and one of nominal steps."""
        raise NotImplementedError

    def use_terms(self, terms: Sequence[Sequence[int]]) -> None:
        """Start again with a new network, and terms on these columns."""
        self.limits.zero_()
        for row, columns in enumerate(terms):
            self.limits[row, list(columns)] = True
        self.calibrated.fill_(False)
        seed = self.settings.weights_seed
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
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
        """Train on `settings.batches` batches. `expert` gives the steps that the next batch is drawn from."""
        assert self.optimizer is not None, "use_terms comes first"
        steps = 0
        for _ in range(self.settings.batches):
            metrics = self.fit_batch(*self._draw(expert(), nominal))
            steps += metrics["gradient_steps"]
        if not np.isfinite(metrics["loss"]):
            raise DivergedError("the constraint's loss is not finite. Try a lower learning rate")
        self.optimizer.param_groups[0]["lr"] *= self.settings.learning_rate_decay
        return metrics | {"gradient_steps": steps}

    def classify(self, expert: Callable[[], Tensor], nominal: Nominal) -> None:
        """Train by cross-entropy, whose gradient is largest on the steps that are judged most wrongly."""
        for _ in range(self.settings.batches):
            allowed, negatives = self._draw(expert(), nominal)
            for _ in range(self.settings.iterations):
                self.descend(self.cross_entropy(allowed, negatives.inputs))

    def cross_entropy(self, expert: Tensor, nominal: Tensor) -> Tensor:
        # -mean_E log zeta - mean_N log (1 - zeta)
        return -logsigmoid(self.mean_logits(expert)).mean() - logsigmoid(-self.mean_logits(nominal)).mean()

    def fit_batch(self, expert: Tensor, nominal: Nominal) -> Metrics:
        for _ in range(self.settings.iterations):
            loss = self.descend(self.loss(expert, nominal.inputs))
        return {"loss": loss.item(), "gradient_steps": self.settings.iterations}

    def descend(self, loss: Tensor) -> Tensor:
        """Take one gradient step."""
        assert self.optimizer is not None
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _draw(self, expert: Tensor, nominal: Nominal) -> tuple[Tensor, Nominal]:
        size, device = self.settings.batch_size, expert.device
        if size is None:
            return expert, nominal
        steps = nominal.inputs[torch.randint(len(nominal.inputs), (size,), device=device)]
        return expert[torch.randint(len(expert), (size,), device=device)], Nominal.apart(steps)

    def on(self, spaces: Spaces) -> "ConstraintModel":
        """A copy whose weights are moved to where the inputs stand in `spaces`."""
        if self.spaces.levels or spaces.levels:
            raise InputError(
                "a constraint with discrete inputs fits only a task with the same ones, "
                "such as a grid of the same size and moves. Choose another --task."
            )
        own_units = dict(zip(self.spaces.input_names, self.spaces.units, strict=False))
        units = tuple(own_units.get(name, (0.0, 1.0)) for name in spaces.input_names) if own_units else ()
        with torch.random.fork_rng(devices=[]):
            moved = type(self)(replace(spaces, double=self.spaces.double, units=units), self.settings)
        old_columns = [self.spaces.input_names.index(name) for name in self.inputs]
        new_columns = [spaces.input_names.index(name) for name in self.inputs]
        term_count, learned, state = len(self.columns), self.state_dict(), moved.state_dict()
        # A term hides every other input from the network, so only these parts depend on where an input stands.
        first_layer = next(f"{name}.weight" for name, part in self.named_modules() if isinstance(part, torch.nn.Linear))
        for name in ("centre", "spread", first_layer):
            state[name][..., new_columns] = learned.pop(name)[..., old_columns]
        state["limits"][:term_count, new_columns] = learned.pop("limits")[:term_count, old_columns]
        for name in ("thresholds", "margins"):
            state[name][:term_count] = learned.pop(name)[:term_count]
        moved.load_state_dict(state | learned)
        return moved

    def wording(self, steps: Array, rng: np.random.Generator) -> Wording:
        stand_in = fit_stand_in(self, steps, rng)
        return Wording(stand_in.text(self.spaces.symbols), stand_in.agreement)

    @property
    def fingerprint(self) -> str:
        weights = (tensor.numpy() for _, tensor in sorted(self.state_dict().items()))
        return f"{self.kind} {digest(weights)}"

    def save(self, path: str | Path) -> None:
        about = {"model": self.kind, "spaces": asdict(self.spaces), "settings": self.settings.model_dump()}
        save_tensors(Path(path), "constraint", self.state_dict(), about | {"like": self._judges_like()})

    def _judges_like(self) -> str | None:
        """Name the built-in model that gives the same costs, if a user's class changes only how it is trained."""
        classes = type(self).__mro__
        built_in = next(kind for kind in classes if kind.__module__.startswith("icrl.constraints."))
        own_classes = classes[: classes.index(built_in)]
        overridden = {name for kind in own_classes for name in vars(kind) if hasattr(built_in, name)}
        return getattr(built_in, "kind", "plain") if overridden <= TRAINING_ONLY else None
